"""A cache for numba that cannot serve stale code.

numba's own cache watches one file's time, so it misses edits to callees and constants elsewhere. Here each
compiled signature is one checksummed entry, named by the fingerprint of all the code that it can reach.
This uses numba's private interface, which is why pyproject.toml pins numba's version.
"""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core import caching, compiler, config, serialize

from ipubuild.engine.code import memo
from ipubuild.engine.code.fingerprint import Fingerprint, digest_of
from ipubuild.engine.code.syntax import syntax_of

KEPT_VERSIONS = 16
"""Of each module's machine code, so that going back to an earlier edit compiles nothing."""


class _FingerprintCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, prefix: str, options: dict[str, Any]) -> None:
        self._prefix = prefix
        self._settings = (options, config.BOUNDSCHECK, str(config.OPT), syntax_of(Path(__file__)).digest)

    def _entry(self, signature: Any, codegen: Any) -> str:
        variant = repr((signature, codegen.magic_tuple(), self._settings))
        return f"{self._prefix}-{xxhash.xxh3_64_hexdigest(variant.encode())}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        entry = memo.recall(self._entry(signature, target_context.codegen()))
        return entry and compiler.CompileResult._rebuild(target_context, *pickle.loads(entry))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Those are addresses in this process.
            memo.remember(self._entry(signature, result.codegen), serialize.dumps(result._reduce()))


def cached_dispatcher(function: Callable[..., Any], options: dict[str, Any], fingerprint: Fingerprint) -> Any:
    dispatcher = numba.njit(**options)(function)
    prefix = f"{_folder(function.__module__, digest_of(fingerprint))}/{function.__qualname__}"
    dispatcher._cache = _FingerprintCache(prefix, options)
    return dispatcher


@functools.cache
def _folder(module: str, digest: str) -> str:
    name = f"compiled/{module}-{digest}"
    memo.retire_all_but(f"compiled/{module}-*", name, KEPT_VERSIONS)
    return name
