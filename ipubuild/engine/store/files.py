"""Writing files so that a crash leaves either the old content or the new."""

import os
import re
from pathlib import Path

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{16}\.partial")


def partial_name() -> str:
    """A new name for a file that is still being written."""
    return f".{os.urandom(8).hex()}.partial"


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Publish `data` at `path` in one rename, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file() and not path.is_dir():
        path.write_bytes(data)  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    partial = path.with_name(partial_name())
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
