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
from ipubuild.ir.model import Source
from ipubuild.support.errors import InputError


def remember_place(files: tuple[HashedFile, ...]) -> None:
    """A package holds no path, so this user's own folder does."""
    name, place = f"places/{joint_digest(files)}", os.fsencode(Path(files[0].path).absolute())
    if memo.recall(name) != place:
        memo.remember(name, place)


def original_files(
    source: Source | None, chosen: Path | None, models: Iterable[ModelSettings]
) -> tuple[HashedFile, ...]:
    """`chosen`, else one in the parameters, else the one that was last built; with the digest that `source` has."""
    if source is None:
        raise InputError(f"{chosen}: the package was not imported from an ONNX file; validate it without one")
    require_extra("validating an imported model", "onnx", "onnxruntime")
    wanted = source.digest
    if chosen:
        if (found := joint_digest(files := onnx_files(chosen))) != wanted:
            raise InputError(
                f"{chosen}: its digest is {found[:12]}, and the package was built from a file with {wanted[:12]}; "
                "give that file, or build this one"
            )
        return files
    places = [model.file for model in models if isinstance(model, OnnxSettings)]
    for place in filter(None, [*places, os.fsdecode(memo.recall(f"places/{wanted}") or b"")]):
        with contextlib.suppress(InputError):
            if joint_digest(files := onnx_files(Path(place))) == wanted:
                return files
    raise InputError(
        f"the package was built from an ONNX file with the digest {wanted[:12]}, which no file under `models` in the "
        "parameters has; give the original with --model FILE, or build again if it has changed"
    )
