"""The manifest, which lists an archive's files with their SHA-256 digests, and has a checksum of its own."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ipubuild.support.errors import InputError

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_inside(name: str) -> bool:
    """Whether a relative path stays in its folder."""
    return "\0" not in name and all(part not in ("", ".", "..") for part in name.split("/"))


def seal(folder: Path) -> None:
    files = {name: file_digest(folder / name) for name in names_in(folder)}
    (folder / MANIFEST_NAME).write_bytes(_sealed({"format": FORMAT_VERSION, "files": files}))


def faults(folder: Path) -> dict[str, str]:
    """What is wrong, by file. Nothing, if the folder is as it was sealed."""
    if not (folder / MANIFEST_NAME).is_file():
        return {MANIFEST_NAME: "is missing"}
    listed = _listed(folder / MANIFEST_NAME)
    if listed is None:
        return {MANIFEST_NAME: "has changed"}
    found = {name: "is no part of the archive" for name in names_in(folder) if name not in listed}
    for name, digest in listed.items():
        if not (folder / name).is_file():
            found[name] = "is missing"
        elif file_digest(folder / name) != digest:
            found[name] = "has changed"
    return dict(sorted(found.items()))


def names_in(folder: Path) -> list[str]:
    """Of every file but the manifest."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted({path.relative_to(folder).as_posix() for path in paths} - {MANIFEST_NAME})


def _sealed(fields: dict[str, Any]) -> bytes:
    """Every format must keep this, so that damage is never mistaken for a newer one."""
    checksum = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
    return json.dumps(fields | {"checksum": checksum}, indent=2, sort_keys=True).encode() + b"\n"


def _listed(path: Path) -> dict[str, str] | None:
    data = path.read_bytes()
    try:
        fields = {key: value for key, value in json.loads(data).items() if key != "checksum"}
        if data != _sealed(fields):
            return None
        if fields["format"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: this archive has format {fields['format']}, and this ipubuild reads up to "
                f"{FORMAT_VERSION}; upgrade ipubuild"
            )
        return dict(fields["files"]) if all(map(is_inside, fields["files"])) else None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None
