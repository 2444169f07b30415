import sys

import pytest

from ipubuild.tools.device.runner import Runner
from tests.tools.device.runner import host_run


@pytest.fixture
def emulated(monkeypatch):
    """The options for a runner that is our emulator. It runs in this process, where the emulator is loaded already."""
    monkeypatch.setattr(Runner, "run", lambda self, arguments, transcript: host_run(arguments))
    return "--amp-flags", "stand-in", "--runner", sys.executable
