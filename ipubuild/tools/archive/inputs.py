"""The files that measurements read. An archive has only their digests, by which they are found again."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ipubuild.driver.settings import project
from ipubuild.support.errors import InputError
from ipubuild.tools.archive.contents import SNAPSHOTS_NAME, InputFile
from ipubuild.tools.archive.manifest import file_digest, names_in

Inputs = dict[str, tuple[Path, InputFile]]
"""By their path in the scratch project: where they are here, and what they hold."""


def described(paths: Mapping[str, Path]) -> Inputs:
    return {name: (it, InputFile(sha256=file_digest(it), size_bytes=it.stat().st_size)) for name, it in paths.items()}


def snapshots_in(folder: Path | None) -> dict[str, Path]:
    if folder is None:
        return {}
    if not (found := sorted([*folder.glob("*.json"), *folder.glob("*.json.xz")])):
        raise InputError(f"{folder}: there is no .json or .json.xz file here; give --snapshots a folder of snapshots")
    return {f"{SNAPSHOTS_NAME}/{it.name}": it for it in found}


def is_snapshot(name: str) -> bool:
    return name.startswith(f"{SNAPSHOTS_NAME}/")


def find_again(wanted: Mapping[str, InputFile], snapshots: Path | None) -> Inputs:
    """Model files may have moved within the project's models/. Without their folder, snapshots are left out."""
    models, found = project.root() / project.MODELS_NAME, Inputs()
    for name, file in wanted.items():
        if not is_snapshot(name):
            place, others = project.root() / name, [models / it for it in names_in(models)]
            remedy = f"put it in {models}, perhaps with `dvc pull`"
        elif snapshots:
            place, others = snapshots / Path(name).name, list(snapshots_in(snapshots).values())
            remedy = "give --snapshots the folder that has it"
        else:
            continue
        if not (path := _with_content(file, [place, *others])):
            state = "is not the file that the archive was made from" if place.exists() else "is missing"
            raise InputError(f"{place} {state} ({file.size_bytes:,} bytes, SHA-256 {file.sha256!a}); {remedy}")
        found[name] = path, file
    return found


def _with_content(file: InputFile, candidates: Iterable[Path]) -> Path | None:
    sized = (it for it in candidates if it.is_file() and it.stat().st_size == file.size_bytes)
    return next((it for it in sized if file_digest(it) == file.sha256), None)
