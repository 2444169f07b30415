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
    """Compile a function that creates no array, and so need not count references to any."""
    return compiled(allocates=False)(function)
