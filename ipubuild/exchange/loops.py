"""What the scheduler's and the encoder's compiled loops are written with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ipubuild.engine.jit import compiled

F = TypeVar("F", bound=Callable[..., Any])

Record = Any
"""One entry of a structured array. Compiled code reads and writes its fields as attributes."""

wide = cast(Callable[[Any], int], np.int64)
"""Makes a narrow field a 64-bit argument, so that a function is compiled for one signature only."""


def tight(function: F) -> F:
    """Compile without counting references to arrays, which takes half the time of small functions.

    The function cannot create an array. numba says so when it compiles one that tries.
    """
    loop = compiled(function)
    cast(Any, loop).targetoptions["_nrt"] = False
    return loop
