"""Steps: pure functions whose results a `Run` caches by content."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

from ipubuild.engine.code import sources
from ipubuild.engine.code.fingerprint import Fingerprint, digest_of, fingerprint_of_module
from ipubuild.engine.encoding import Ref, refer

P = ParamSpec("P")
R = TypeVar("R")


class Step(Generic[P, R]):
    """A function with its identity. Calling it computes the result, with no cache."""

    def __init__(self, function: Callable[P, R], layer: str, local: bool = False) -> None:
        if not inspect.isfunction(function) or function.__closure__ or function.__name__ == "<lambda>":
            raise TypeError(
                f"{getattr(function, '__qualname__', function)} is a closure, a lambda or an object, which its key "
                "could not tell from another; define a function at module level and pass what it needs as arguments"
            )
        self.function: Callable[P, R] = function
        self.layer, self.local = layer, local
        self.signature = inspect.signature(function)
        self.fingerprint = fingerprint_of_module(function.__module__)
        self.code_digest = digest_of(self.fingerprint)
        path = Path(sys.modules[function.__module__].__file__ or "").absolute()
        self.name = f"{_importable(function.__module__, path)}.{function.__qualname__}{_ordinal(function, path)}"
        functools.update_wrapper(self, function)

    @functools.cached_property
    def code(self) -> Ref[Fingerprint]:
        """The fingerprint as an object, which all of this step's action records share."""
        return refer(self.fingerprint)

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self.function(*arguments, **named)


def step(*, layer: str, local: bool = False) -> Callable[[Callable[P, R]], Step[P, R]]:
    """Mark a function as a step of `layer`. Its result may depend on its arguments and its code alone.

    A `local` step never goes to a cluster: it reads files, which its arguments name by digest.
    """
    return lambda function: Step(function, layer, local)


def find_step(name: str, *, trusted: bool = False) -> Step[..., Any] | None:
    """A step of this package, or of a module that is loaded. Only a `trusted` name imports anything else."""
    module, _, function = name.partition("#")[0].rpartition(".")
    try:
        if trusted or (module.startswith(sources.PACKAGE + ".") and "__" not in module):
            importlib.import_module(module)
        found = vars(sys.modules[module])[function]
    except (ImportError, KeyError, ValueError):
        return None
    return found if isinstance(found, Step) and found.name == name else None


def _importable(module: str, path: Path) -> str:
    """A script's steps have the names that they have when it is imported."""
    if module != "__main__":
        return module
    spec = sys.modules[module].__spec__
    return spec.name if spec else path.stem


def _ordinal(function: Any, path: Path) -> str:
    """Tells apart the functions that one file defines under one name: nothing for the first, then `#2`."""
    before = b"\n".join(sources.read(path).splitlines()[: function.__code__.co_firstlineno - 1])
    earlier = len(re.findall(rb"(?m)^[ \t]*def +%s *\(" % function.__name__.encode(), before))
    return f"#{earlier + 1}" if earlier else ""
