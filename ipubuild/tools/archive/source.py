"""The compiler's source as one file. It holds no owner, time or absolute path, so equal sources give equal bytes."""

import io
import lzma
import tarfile
from collections.abc import Mapping
from pathlib import Path

from ipubuild.engine.code.sources import PACKAGE
from ipubuild.support.errors import InputError
from ipubuild.tools.archive.manifest import is_inside

_MAX_BYTES = 256 << 20


def pack(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def unpack(path: Path) -> dict[str, bytes]:
    def refusal(reason: str) -> InputError:
        return InputError(f"{path}: {reason}; make the archive again with `archive create`")

    files, room = {}, _MAX_BYTES
    try:
        with tarfile.open(path, "r:xz") as tar:
            for member in tar:
                ours = member.isreg() and is_inside(member.name) and member.name.startswith(f"{PACKAGE}/")
                if (room := room - member.size) < 0 or not (file := ours and tar.extractfile(member)):
                    raise refusal(f"{member.name!a} is no file of the compiler")
                files[member.name] = file.read()
    except (tarfile.TarError, lzma.LZMAError, EOFError):
        raise refusal("this is no compressed tar file") from None
    if f"{PACKAGE}/__init__.py" not in files:  # Or Python would run the installed compiler in its place.
        raise refusal("it holds no compiler")
    return files
