"""Reading a file that a user named, which may be of quite another kind than was meant."""

from pathlib import Path

from ipubuild.support.errors import InputError

VALUE_MARKS = ",[{"
"""One of these comes before each value inside a JSON document, so counting them bounds what a parser builds."""

_BYTES_PER_VALUE = 8
"""A parsed value or line takes 20 times the bytes of a short one's text, so size alone does not bound memory."""


def read_bounded(path: Path, most_bytes: int, remedy: str) -> bytes:
    """The bytes of a text file. It may have one value or line for every 8 of `most_bytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {remedy}") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: the file has more than {most_bytes >> 20} MiB; {remedy}")
    most_values = most_bytes // _BYTES_PER_VALUE
    if sum(map(data.count, f"{VALUE_MARKS}\n".encode())) > most_values:
        raise InputError(f"{path}: the file has more than {most_values:,} values and lines; {remedy}")
    return data
