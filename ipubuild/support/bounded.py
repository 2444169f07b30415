"""Reading a file that a user named, which may be of quite another kind than was meant."""

from pathlib import Path

from ipubuild.support.errors import InputError


def read_bounded(path: Path, most_bytes: int, remedy: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {remedy}") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: the file has more than {most_bytes >> 20} MiB; {remedy}")
    return data
