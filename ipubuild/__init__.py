"""A compiler for the Graphcore IPU21 that never does the same work twice.

The names in `__all__` are the public API. They load on first use, so that importing one layer loads no other.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ipubuild.engine.code.sources import pin_imports

if TYPE_CHECKING:  # Fingerprints read these too, to find the code behind a name.
    from ipubuild.driver.api import Package, Simulator, compile, load
    from ipubuild.engine.encoding import Ref
    from ipubuild.engine.run import Run
    from ipubuild.engine.step import step
    from ipubuild.frontend.builder import GraphBuilder
    from ipubuild.frontend.scope import Value
    from ipubuild.ir.data import Random
    from ipubuild.ir.model import Model, Tolerance
    from ipubuild.support.errors import CheckError, InputError

__all__ = [
    "CheckError",
    "GraphBuilder",
    "InputError",
    "Model",
    "Package",
    "Random",
    "Ref",
    "Run",
    "Simulator",
    "Tolerance",
    "Value",
    "compile",
    "load",
    "step",
]

_HOMES = ("support.errors", "engine.step", "engine.run", "frontend.builder", "driver.api")

pin_imports()


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
