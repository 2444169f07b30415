from pathlib import Path

import pytest

from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError
from ipubuild.tools.hardware.measurement import read_measurement
from ipubuild.tools.reports.evidence import Status, read_evidence


@pytest.mark.parametrize("mark", [b",", b"[", b"{", b"\n"])
def test_values_and_lines_are_limited_as_well_as_bytes(tmp_path, mark):
    path = tmp_path / "file"
    path.write_bytes(mark * 1000)
    assert read_bounded(path, 8000, "mend it") == mark * 1000
    path.write_bytes(mark * 1001)
    with pytest.raises(InputError, match="file: the file has more than 1,000 values and lines; mend it"):
        read_bounded(path, 8000, "mend it")


def test_a_file_of_tiny_values_is_refused_before_it_is_parsed(workspace):
    path = Path("tiny.json")
    path.write_bytes(b"[" + b"[]," * (4 << 20) + b"[]]")
    with pytest.raises(InputError, match="more than 8,388,608 values"):
        read_measurement(path)
    (evidence,) = read_evidence([path], "")
    assert evidence.status == Status.UNREADABLE
    assert "more than 8,388,608 values" in evidence.detail
    path.write_bytes(b"models: [" + b"[]," * (1 << 20) + b"]")
    assert "more than 1,048,576 values" in workspace.run("build", "mlp", "--params", path).refusal
