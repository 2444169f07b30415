"""One reading of each source file per process, shared by the importer and the fingerprints.

Code that is saved during a build therefore never runs under the key of another version. Python trusts
bytecode whose source has the same size and the same time in whole seconds; here it goes by content.
"""

import inspect
import marshal
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import xxhash

from ipubuild.engine.code import memo
from ipubuild.engine.code.process import started_at
from ipubuild.support.errors import InputError

PACKAGE = "ipubuild"
PACKAGE_ROOT = Path(__file__).parents[3]
"""The folder that holds the package."""

_pinned: dict[Path, bytes] = {}
_adopted_names: set[str] = set()
"""The last word of the module name of each pinned file outside the package."""
_imported_at: dict[str, float] = {}
_WATCHING_SINCE = time.time()
doubtful: set[Path] = set()
"""Files that Python imported before this module could note when, and that were saved since the process started."""


def read(path: Path) -> bytes:
    """The file's bytes as this process first saw them."""
    if path not in _pinned:
        _pinned.setdefault(path, path.read_bytes())
    return _pinned[path]


def adopt(path: Path) -> None:
    """Pin a file from outside the package. If Python has imported it already, it must hold what Python read."""
    if path in _pinned:
        return
    source = path.read_bytes()
    saved_at = max(path.stat().st_ctime, path.lstat().st_ctime)
    for name, module in _modules_from(path):
        if _imported_at.get(name, _WATCHING_SINCE) < saved_at <= time.time():
            raise InputError(f"{path} was saved after this process imported it; start the process again")
        _require_fresh_bytecode(module, source)
        if name not in _imported_at and started_at() < saved_at <= time.time() and not _is_executing(module, source):
            _doubt(path)
    _pinned[path] = source
    _adopted_names.add(path.parent.name if path.stem == "__init__" else path.stem)


def _modules_from(path: Path) -> Iterator[tuple[str, ModuleType]]:
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if isinstance(file, str) and file.endswith(path.name) and Path(file).absolute() == path:
            yield name, module


def _is_executing(module: ModuleType, source: bytes) -> bool:
    """Whether the module's body is under way, as a script's is, and was compiled from `source`."""
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is vars(module) and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    try:
        return frame is not None and frame.f_code == compile(source, module.__name__, "exec", dont_inherit=True)
    except SyntaxError:
        return False


def _doubt(path: Path) -> None:
    """Refusing would be wrong: a shell that saves a file and then becomes Python looks just the same."""
    doubtful.add(path)
    print(
        f"warning: {path} may have been saved after this process imported it, so no other process will reuse the "
        "steps that depend on it; import ipubuild first, or start the process again",
        file=sys.stderr,
    )


def _require_fresh_bytecode(module: ModuleType, source: bytes) -> None:
    spec = module.__spec__
    if not (spec and spec.cached and type(loader := spec.loader) is SourceFileLoader):
        return
    if loader.get_code(spec.name) != loader.source_to_code(source, loader.path):
        Path(spec.cached).unlink(missing_ok=True)
        raise InputError(f"{loader.path}: Python ran the bytecode of an earlier version; start the process again")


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

    def source_to_code(self, data: Any, path: Any, **options: Any) -> CodeType:  # type: ignore[override]
        """Where Python may not write `.pyc` files, compiling the package would double a cached build's time."""
        if not sys.dont_write_bytecode:
            return super().source_to_code(data, path, **options)
        name = f"bytecode/{MAGIC_NUMBER.hex()}-{sys.flags.optimize}-{xxhash.xxh3_128_hexdigest(data)}"
        if remembered := memo.recall(name):
            return _relocated(marshal.loads(remembered), path)
        code = super().source_to_code(data, path, **options)
        memo.remember(name, marshal.dumps(code))
        return code


def _relocated(code: CodeType, path: str) -> CodeType:
    """Checkouts share what is remembered, and tracebacks must name the right one."""
    if code.co_filename == path:
        return code
    constants = tuple(_relocated(it, path) if isinstance(it, CodeType) else it for it in code.co_consts)
    return code.replace(co_filename=path, co_consts=constants)


class _PinnedFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in sys.modules:
            _imported_at[name] = time.time()
        ours = name.startswith(PACKAGE + ".")
        if not ours and name.rpartition(".")[2] not in _adopted_names:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader) and (ours or Path(spec.loader.path) in _pinned):
            spec.loader = _PinnedLoader(name, spec.loader.path)
            return spec
        return None


def pin_imports() -> None:
    """From now on, import the package's modules, and any others that were fingerprinted, from pinned bytes."""
    sys.meta_path.insert(0, _PinnedFinder)
