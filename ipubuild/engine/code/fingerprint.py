"""Code fingerprints: everything that a module's behaviour depends on, file by file and library by library.

Imports inside functions count. Of the engine only the encoding counts. `support/wording.py` does not count either: it
only words errors, and a failure is never cached.
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import xxhash

from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT, adopt, doubtful
from ipubuild.engine.code.syntax import syntax_of
from ipubuild.support.errors import InputError

Fingerprint = dict[str, str]
"""Syntax digests by relative path, and versions by library name."""

_ROOT_INIT = f"{PACKAGE}/__init__.py"
_WORDING = f"{PACKAGE}/support/wording.py"
_ENGINE = f"{PACKAGE}/engine/"
_COMPILERS = ("numba", "llvmlite")


class _File(NamedTuple):
    """A source file, as text: with `Path`, walking the imports would take a quarter of a cached build."""

    root: str
    name: str


_ENCODING = _File(str(PACKAGE_ROOT), _ENGINE + "encoding.py")


def fingerprint_of_module(name: str, without: Iterable[str] = ()) -> Fingerprint:
    """The fingerprint of a module that is loaded, or is part of the package.

    Imports of the package's modules in `without` are not followed.
    """
    if name.startswith(PACKAGE + "."):
        return _closure(_own_file(name), frozenset(map(_own_file, without)))
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if not file or not Path(file).is_file():
        raise InputError(f"{name} has no source file to fingerprint; define cached functions in a .py file")
    path = Path(file).absolute()
    package = getattr(module, "__package__", None)
    root = path.parents[len(package.split(".")) if package else 0]
    return _closure(_File(str(root), path.relative_to(root).as_posix()))


def digest_of(fingerprint: Fingerprint) -> str:
    return xxhash.xxh3_128_hexdigest(repr(sorted(fingerprint.items())).encode())


def _own_file(module: str) -> _File:
    return _files(str(PACKAGE_ROOT), module)[-1]


@functools.cache
def _closure(start: _File, without: frozenset[_File] = frozenset()) -> Fingerprint:
    parts = {"python": "{}.{}".format(*sys.version_info)}
    pending, seen = {start, _ENCODING} - without, set(without)
    while pending:
        seen.add(file := pending.pop())
        own_parts, imported = _contribution(file)
        parts |= own_parts
        pending |= imported - seen
    return dict(sorted(parts.items()))


@functools.cache
def _contribution(file: _File) -> tuple[Fingerprint, set[_File]]:
    """A file's digest with the versions of the libraries that it imports, and the first-party files that it does."""
    if file.name == _ENGINE + "jit.py":
        return {library: _version(library) for library in _COMPILERS}, set()
    if file.name in (_ROOT_INIT, _WORDING) or (file.name.startswith(_ENGINE) and file != _ENCODING):
        return {}, set()
    path, here = Path(*file), file.name.split("/")
    if here[0] != PACKAGE:
        adopt(path)
    code = os.urandom(16).hex() if path in doubtful else syntax_of(path).digest
    parts, files = {file.name: code}, set[_File]()
    for name in (home for imported in syntax_of(path).imports for home in _behind(imported)):
        level = len(name) - len(name.lstrip("."))
        dotted = ".".join([*(here[:-level] if level else ()), name[level:]])
        top_level = dotted.partition(".")[0]
        found = _files(str(PACKAGE_ROOT) if top_level == PACKAGE else file.root, dotted)
        if not found and top_level not in sys.stdlib_module_names:
            elsewhere = _working_copies(top_level) if here[0] != PACKAGE else []
            found = tuple(it for root in elsewhere for it in _files(root, dotted))
            parts |= {} if found else {top_level: _version(top_level)}
        files.update(found)
    return parts, files


def _behind(name: str) -> list[str]:
    """An import, with the public names of the root `__init__.py` traced to the modules that define them."""
    package, _, public = name.partition(".")
    if package != PACKAGE or "." in public:
        return [name]
    homes = [it for it in syntax_of(PACKAGE_ROOT / _ROOT_INIT).imports if it.startswith(PACKAGE + ".")]
    return [it for it in homes if public in ("", "*", it.rpartition(".")[2])] or [name]


def _working_copies(top_level: str) -> list[str]:
    """The folders from which a name is imported, unless it was installed: no version tracks edits to those."""
    try:
        spec = importlib.util.find_spec(top_level)
    except (ImportError, ValueError):
        return []
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    folders = [Path(place).absolute().parent for place in places if place]
    return [str(it) for it in folders if not {"site-packages", "dist-packages"} & set(it.parts)]


@functools.cache
def _files(root: str, dotted: str) -> tuple[_File, ...]:
    """The files that importing a dotted name executes, outermost first."""
    outer = _files(root, dotted.rpartition(".")[0]) if "." in dotted else ()
    if outer and not outer[-1].name.endswith("/__init__.py"):
        return outer
    stem = dotted.replace(".", "/")
    names = [name for name in (f"{stem}/__init__.py", f"{stem}.py") if os.access(f"{root}/{name}", os.F_OK)]
    return (*outer, *(_File(root, name) for name in names[:1]))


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
