"""An imported model's front: its own inputs and outputs, and what the host computes before each call."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.views import Shape, show_shape
from ipubuild.support.arrays import Array

INPUT, CONSTANT = "input", "constant"
"""The two kinds of step that are no host function."""
INTEGER_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = ("bool", "float16", "float32", "float64", *INTEGER_TYPES)


class HostStep(NamedTuple):
    """One value. Steps refer to earlier steps by index."""

    name: str
    function: str
    operands: tuple[int, ...]
    shape: Shape
    dtype: str
    arguments: tuple[int, ...] = ()

    @property
    def type(self) -> str:
        return f"{self.dtype}[{show_shape(self.shape)}]"


@dataclass(frozen=True)
class Front:
    steps: tuple[HostStep, ...]
    constants: dict[int, Array]
    """By step."""
    feeds: tuple[int, ...]
    """For each input of the graph, in order: the step that gives its values."""
    output_dtypes: tuple[str, ...]
    source: str
    """The joint digest of the files that the model was imported from."""

    @property
    def inputs(self) -> dict[str, int]:
        return {it.name: index for index, it in enumerate(self.steps) if it.function == INPUT}
