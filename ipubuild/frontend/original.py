"""Finding the file that a package was imported from, to validate against it."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from ipubuild.driver.settings.schema import ModelSettings, OnnxSettings
from ipubuild.engine.code import memo
from ipubuild.frontend.digests import HashedFile, joint_digest
from ipubuild.frontend.extra import require_extra
from ipubuild.frontend.files import onnx_files
from ipubuild.ir.front import Front
from ipubuild.support.errors import InputError


def remember_place(files: tuple[HashedFile, ...]) -> None:
    """A package holds no path, so this user's own folder does."""
    name, place = f"places/{joint_digest(files)}", os.fsencode(Path(files[0].path).absolute())
    if memo.recall(name) != place:
        memo.remember(name, place)


def original_files(front: Front | None, chosen: Path | None, models: Iterable[ModelSettings]) -> tuple[HashedFile, ...]:
    """`chosen`, else one in the parameters, else the one that was last built; with the digest that `front` has."""
    if front is None:
        raise InputError(f"{chosen}: the package was not imported from an ONNX file; validate it without one")
    require_extra("validating an imported model", "onnx", "onnxruntime")
    source = front.source
    if chosen:
        if (found := joint_digest(files := onnx_files(chosen))) != source:
            raise InputError(
                f"{chosen}: its digest is {found[:12]}, and the package was built from a file with {source[:12]}; "
                "give that file, or build this one"
            )
        return files
    places = [it.file for it in models if isinstance(it, OnnxSettings)]
    for place in filter(None, [*places, os.fsdecode(memo.recall(f"places/{source}") or b"")]):
        with contextlib.suppress(InputError):
            if joint_digest(files := onnx_files(Path(place))) == source:
                return files
    raise InputError(
        f"the package was built from an ONNX file with the digest {source[:12]}, which no file under `models` in the "
        "parameters has; give the original with --model FILE, or build again if it has changed"
    )
