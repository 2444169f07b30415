"""The files that commands on packages read and write."""

from pathlib import Path
from typing import TYPE_CHECKING

from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.ir.package.contents import Contents
    from ipubuild.verify.simulate.call_tensors import NamedArrays


def open_package(path: Path) -> tuple["Contents", str]:
    """Its contents and its digest."""
    from ipubuild.engine.encoding import digest
    from ipubuild.ir.package.container import read_package, unpack

    data = read_package(path)
    return unpack(data, str(path)), digest(data)


def given_in(path: Path | None) -> "NamedArrays | None":
    from ipubuild.verify.simulate.call_tensors import NamedArrays
    from ipubuild.verify.simulate.npz import read_npz

    return NamedArrays(read_npz(path), str(path)) if path else None


def refuse_overwriting(read: tuple[Path | None, ...], written: tuple[Path | None, ...]) -> None:
    taken = {path.resolve() for path in read if path}
    for path in filter(None, written):
        if path.resolve() in taken:
            raise InputError(f"{path}: this command would overwrite one of its own files; choose another name")
        taken.add(path.resolve())
