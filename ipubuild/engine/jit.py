"""`@compiled`: a loop that numba compiles on first use, with its machine code cached by code fingerprint."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numpy as np

from ipubuild.engine.code.fingerprint import fingerprint_of_module

F = TypeVar("F", bound=Callable[..., Any])

Record = Any
"""One entry of a structured array. Compiled code reads and writes its fields as attributes."""

wide = cast(Callable[[Any], int], np.int64)
"""Makes a narrow field a 64-bit argument, so that a function is compiled for one signature only."""

INTERPRETING = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

_STANDARD_ERROR = 2
_loading = threading.RLock()


class _Compiled:
    """Stands in for a numba dispatcher, so that defining a compiled function does not import numba."""

    def __init__(self, function: Callable[..., Any], inline: bool, allocates: bool, fuses: bool) -> None:
        if function.__closure__:
            raise TypeError(f"{function.__qualname__} captures variables; define it at module level")
        functools.update_wrapper(self, function)
        # numba's inliner looks for these two attributes on whatever is called.
        self.py_func = function
        self.targetoptions: dict[str, Any] = {
            "nogil": True,
            "inline": "always" if inline else "never",
            "_nrt": allocates,
        }
        self.targetoptions["fastmath"] = {"contract"} if fuses else False
        self._fingerprint = fingerprint_of_module(function.__module__)
        self._dispatchers: dict[bool, Any] = {}

    @property
    def dispatcher(self) -> Any:
        """What Python calls."""
        return self._dispatcher(from_python=True)

    @property
    def _numba_type_(self) -> Any:
        """What another compiled function calls. Code that converts Python's values would double its compile time."""
        return self._dispatcher(from_python=False)._numba_type_

    def _dispatcher(self, *, from_python: bool) -> Any:
        if from_python not in self._dispatchers:
            with _loading:
                import faulthandler

                from ipubuild.engine.code.numba_cache import cached_dispatcher

                if not faulthandler.is_enabled():  # An index out of range then leaves a traceback.
                    faulthandler.enable(_STANDARD_ERROR)
                dispatcher = cached_dispatcher(self.py_func, self.targetoptions, self._fingerprint, from_python)
                self._dispatchers.setdefault(from_python, dispatcher)
        return self._dispatchers[from_python]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if INTERPRETING:
            from ipubuild.engine.interpreted import interpret

            return interpret(self.py_func, arguments, named)
        return self.dispatcher(*arguments, **named)


@overload
def compiled(function: F, /) -> F: ...
@overload
def compiled(*, inline: bool = False, allocates: bool = True, fuses: bool = False) -> Callable[[F], F]: ...
def compiled(
    function: F | None = None, /, *, inline: bool = False, allocates: bool = True, fuses: bool = False
) -> F | Callable[[F], F]:
    """Compile a module-level function with numba. It runs without the GIL and checks no index.

    Without `allocates` it counts no references to arrays, which halves the time of small functions. It then
    cannot create an array, and numba says so if it tries. With `fuses`, some machines add a product without
    rounding it first, so use that only where products are exact.
    """

    def decorate(target: F) -> F:
        return cast(F, _Compiled(target, inline, allocates, fuses))

    return decorate(function) if function else decorate


def tight(function: F) -> F:
    """Compile a function that creates no array, and so need not count references to any."""
    return compiled(allocates=False)(function)
