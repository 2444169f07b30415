import os
import signal

import pytest

from tests.harness import Checkout, Workspace

# A suite that was started in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test sees the real project's parameters or cache."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("IPUBUILD_", "DVC_", "GIT_"))]:
        if name != "IPUBUILD_CODE_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a checkout")
