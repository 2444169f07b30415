import pytest

from ipubuild.support.units import parse_size, size_text


@pytest.mark.parametrize(
    ("text", "size_bytes"), [("0", 0), ("10b", 10), ("500k", 500_000), ("1.5 MB", 1_500_000), ("2GiB", 2 << 30)]
)
def test_a_size_is_read(text, size_bytes):
    assert parse_size(text, "--max-size") == size_bytes


def test_a_size_is_written_in_decimal_units():
    assert [size_text(512), size_text(1_500_000)] == ["512 B", "1.5 MB"]
