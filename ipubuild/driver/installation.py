"""The compiler that is running: its files, its version, where it came from, and whether dvc.lock records it."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import xxhash

from ipubuild.engine.code import sources
from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT

RECORD_NAME = "compiler"
"""Of the fingerprint stage's output that holds `record()`, in a project that `init` made."""
_LEFTOVER = re.compile(r"\..*|__pycache__|.*(\.pyc|\.orig|\.rej|~|#)")


def source_files() -> dict[str, bytes]:
    """The package's files by relative path, as this process first saw them."""
    found = []
    for folder, folders, names in os.walk(PACKAGE_ROOT / PACKAGE):
        folders[:] = [it for it in folders if not _LEFTOVER.fullmatch(it)]
        found += [f"{folder}/{it}" for it in names if not _LEFTOVER.fullmatch(it)]
    prefix = len(str(PACKAGE_ROOT / PACKAGE)) - len(PACKAGE)
    return {path[prefix:]: sources.read(Path(path)) for path in sorted(found)}


def source_digest() -> str:
    digest = xxhash.xxh3_128()
    for name, data in source_files().items():
        digest.update(f"{name}\0{len(data)}\0".encode() + data)
    return digest.hexdigest()


def version() -> str:
    from importlib import metadata

    return next((it.version for it in metadata.distributions(name=PACKAGE)), "unknown")


def libraries() -> dict[str, str]:
    """Versions, by distribution, of the installed libraries that the compiler imports."""
    from importlib import metadata

    from ipubuild.engine.code.fingerprint import fingerprint_of_module

    commands = (f"{PACKAGE}.cli.{name}" for name in ("app", "build", "stages"))
    imported = {name for module in commands for name in fingerprint_of_module(module)}
    owners = metadata.packages_distributions()
    return {name: metadata.version(name) for name in sorted({it for top in imported for it in owners.get(top, ())})}


def origin() -> str | None:
    """The URL from which pip installed the compiler, without any user or password."""
    found = _direct_url()
    if "url" not in found:
        return None
    url, vcs = re.sub(r"(?<=://)(?!git@)[^/]*@", "", found["url"]), found.get("vcs_info")
    if not vcs:
        return url
    url = url.replace("file:///", "file://localhost/")  # pip 23.2 refuses a repository's URL that names no host.
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"


def installed_commit() -> str | None:
    """If pip installed the compiler from a repository."""
    return _direct_url().get("vcs_info", {}).get("commit_id") or None


def record() -> bytes:
    return json.dumps({"source": source_digest()}).encode() + b"\n"


def differs_from(lock: Path) -> bool:
    """Whether a dvc.lock records another compiler. DVC names each output by its MD5, so nothing needs parsing."""
    try:
        text = lock.read_bytes()
    except OSError:
        return False
    recorded = f"_fingerprints/{RECORD_NAME}.json".encode() in text
    return recorded and hashlib.md5(record(), usedforsecurity=False).hexdigest().encode() not in text


def _direct_url() -> Any:
    from importlib import metadata

    texts = (it.read_text("direct_url.json") for it in metadata.distributions(name=PACKAGE))
    return json.loads(next(filter(None, texts), "{}"))
