"""One reading of each source file per process, shared by the importer and the fingerprints.

Code that is saved during a build therefore never runs under the key of another version. Python trusts
bytecode whose source has the same size and the same time in whole seconds; here it goes by content.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

PACKAGE = "ipubuild"
PACKAGE_ROOT = Path(__file__).parents[2]
"""The folder that holds the package."""

_pinned: dict[Path, bytes] = {}


def read(path: Path) -> bytes:
    """The file's bytes as this process first saw them."""
    if path not in _pinned:
        _pinned.setdefault(path, path.read_bytes())
    return _pinned[path]


def edited_since_read() -> list[Path]:
    """The files that no longer hold what this process read."""
    return [path for path, data in list(_pinned.items()) if not path.exists() or path.read_bytes() != data]


class _PinnedLoader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return read(Path(path)) if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Mapping[str, Any]:
        if not os.access(Path(path).parent, os.W_OK):
            return super().path_stats(path)  # A read-only installation keeps its installer's bytecode.
        source = read(Path(path))
        return {"mtime": xxhash.xxh32_intdigest(source), "size": len(source)}


class _PinnedFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(PACKAGE + "."):
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PinnedLoader(name, spec.origin)
        return spec


def pin_imports() -> None:
    """Import the package's modules from pinned bytes from now on."""
    sys.meta_path.insert(0, _PinnedFinder)
