"""A cache for numba that cannot serve stale code.

numba's own cache watches one file's time, so it misses edits to callees and constants elsewhere. Here each
compiled signature is one checksummed entry, named by the fingerprint of all the code that it can reach.
A function that Python calls is stored as machine code. One that compiled code calls is stored as LLVM bitcode,
so that it is optimized once, inside its caller. This uses numba's private interface, which is why
pyproject.toml pins numba's version.
"""

import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import xxhash
from numba.core import caching, codegen, compiler, config, serialize

from ipubuild.engine.code import memo
from ipubuild.engine.code.fingerprint import Fingerprint, digest_of
from ipubuild.engine.code.syntax import syntax_of

KEPT_VERSIONS = 16
"""Of each module's machine code, so that going back to an earlier edit compiles nothing."""


class _FingerprintCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, prefix: str, options: dict[str, Any]) -> None:
        self._prefix = prefix
        self._settings = (options, config.BOUNDSCHECK, str(config.OPT), syntax_of(Path(__file__)).digest)

    def _entry(self, signature: Any, generator: Any) -> str:
        variant = repr((signature, generator.magic_tuple(), self._settings))
        return f"{self._prefix}-{xxhash.xxh3_64_hexdigest(variant.encode())}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        entry = memo.recall(self._entry(signature, target_context.codegen()))
        return entry and self._restore(target_context, pickle.loads(entry))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Those are addresses in this process.
            memo.remember(self._entry(signature, result.codegen), serialize.dumps(self._dump(result)))

    def _dump(self, result: Any) -> Any:
        return result._reduce()

    def _restore(self, context: Any, entry: Any) -> Any:
        return compiler.CompileResult._rebuild(context, *entry)


class _CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that only gets linked into its callers, which optimize it and make the machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        return _linkable(super().compile_extra(function))


def _linkable(result: Any) -> Any:
    """numba finds a callee's code by its entry point, which any unique built-in method can stand for."""
    result = result._replace(entry_point=object().__sizeof__)
    result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
    return result


class _CalleeCache(_FingerprintCache):
    def _dump(self, result: Any) -> Any:
        result.fndesc.typemap = result.fndesc.calltypes = None
        return result.library._get_module_for_linking().as_bitcode(), result.fndesc, result.signature

    def _restore(self, context: Any, entry: Any) -> Any:
        bitcode, descriptor, signature = entry
        library = _CalleeLibrary(context.codegen(), descriptor.qualname)
        library._final_module, library._finalized = llvm.parse_bitcode(bitcode), True
        return _linkable(
            compiler.compile_result(
                target_context=context, library=library, fndesc=descriptor, signature=signature, objectmode=False
            )
        )


def cached_dispatcher(
    function: Callable[..., Any], options: dict[str, Any], fingerprint: Fingerprint, from_python: bool
) -> Any:
    options = options | {"no_cpython_wrapper": not from_python, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options, pipeline_class=compiler.Compiler if from_python else _CalleeCompiler)(function)
    prefix = f"{_folder(function.__module__, digest_of(fingerprint))}/{function.__qualname__}"
    dispatcher._cache = (_FingerprintCache if from_python else _CalleeCache)(prefix, options)
    return dispatcher


@functools.cache
def _folder(module: str, digest: str) -> str:
    name = f"compiled/{module}-{digest}"
    memo.retire_all_but(f"compiled/{module}-*", name, KEPT_VERSIONS)
    return name
