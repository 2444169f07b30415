"""Code fingerprints: everything that a module's behaviour depends on, file by file and library by library."""

import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash

from ipubuild.engine.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.engine.syntax import syntax_of
from ipubuild.errors import InputError

Fingerprint = dict[str, str]
"""Syntax digests by relative path, and versions by library name."""

_ENGINE = PACKAGE_ROOT / PACKAGE / "engine"
_ROOT_INIT = PACKAGE_ROOT / PACKAGE / "__init__.py"
_COMPILERS = ("numba", "llvmlite")


def fingerprint_of_module(name: str, without: Iterable[str] = ()) -> Fingerprint:
    """The fingerprint of a module that is loaded, or is part of the package.

    Imports of the package's modules in `without` are not followed.
    """
    if name.startswith(PACKAGE + "."):
        return _closure(PACKAGE_ROOT, _own_file(name), frozenset(map(_own_file, without)))
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if not file or not Path(file).is_file():
        raise InputError(f"{name} has no source file to fingerprint; define cached functions in a .py file")
    path = Path(file).absolute()
    package = getattr(module, "__package__", None)
    return _closure(path.parents[len(package.split(".")) if package else 0], path)


def digest_of(fingerprint: Fingerprint) -> str:
    return xxhash.xxh3_128_hexdigest(repr(sorted(fingerprint.items())).encode())


def _own_file(module: str) -> Path:
    return list(_files(PACKAGE_ROOT, module.split(".")))[-1]


@functools.cache
def _closure(root: Path, start: Path, without: frozenset[Path] = frozenset()) -> Fingerprint:
    parts = {"python": "{}.{}".format(*sys.version_info)}
    pending = [(root, start), (PACKAGE_ROOT, _ENGINE / "encoding.py")]
    while pending:
        base, path = pending.pop()
        name = path.relative_to(base).as_posix()
        if path == _ENGINE / "jit.py":
            parts.update({library: _version(library) for library in _COMPILERS})
        exempt = path == _ROOT_INIT or (path.parent == _ENGINE and path.stem != "encoding")
        if name in parts or exempt or path in without:
            continue
        parts[name] = syntax_of(path).digest
        files, libraries = _imports(base, path)
        pending.extend(files)
        parts.update({library: _version(library) for library in libraries})
    return dict(sorted(parts.items()))


@functools.cache
def _imports(root: Path, path: Path) -> tuple[list[tuple[Path, Path]], set[str]]:
    """The first-party files, each with its root, and the libraries that a file imports directly."""
    files: list[tuple[Path, Path]] = []
    libraries: set[str] = set()
    here = path.relative_to(root).parts
    for name in syntax_of(path).imports:
        level = len(name) - len(name.lstrip("."))
        words = [*(here[:-level] if level else ()), *name[level:].split(".")]
        base = PACKAGE_ROOT if words[0] == PACKAGE else root
        found = [(base, file) for file in _files(base, words)]
        files += found
        if not found and words[0] not in sys.stdlib_module_names:
            libraries.add(words[0])
    return files, libraries


def _files(root: Path, words: list[str]) -> Iterator[Path]:
    """The files that importing a dotted name executes, outermost first."""
    for word in words:
        root = root / word
        if _is_file(root / "__init__.py"):
            yield root / "__init__.py"
        elif _is_file(root.with_suffix(".py")):
            yield root.with_suffix(".py")
            return


_is_file = functools.cache(Path.is_file)


@functools.cache
def _installed() -> dict[str, str]:
    """Versions by distribution, from folder names: importlib.metadata would double a no-op build's time."""
    found: dict[str, str] = {}
    for entry in sys.path:
        for info in sorted(Path(entry).glob("*.dist-info")):
            name, _, version = info.name.removesuffix(".dist-info").partition("-")
            found.setdefault(name.lower(), version)
    return found


@functools.cache
def _version(library: str) -> str:
    if version := _installed().get(library.lower()):
        return version
    from importlib import metadata

    names = sorted(set(metadata.packages_distributions().get(library, ())))
    return " ".join(metadata.version(name) for name in names) or "not installed"
