"""Windows that slide along an axis, and the two places that a tensor's channels can have."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.operations import elementwise, move_axis, require, reshape, swap_last_two
from ipubuild.ir.graph import Op
from ipubuild.ir.index_runs import ZERO
from ipubuild.support.arrays import Ints, ceil_div


class Window(NamedTuple):
    """Along one axis. A *tap* is one of its `size` elements."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    """How far before the axis the first window starts."""
    positions: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def places(self) -> Ints:
        """By tap and position. Those in the padding are outside the axis."""
        return np.arange(self.size)[:, None] * self.dilation + np.arange(self.positions) * self.stride - self.before

    def over(self, length: int, before: int, after: int, *, ceil: bool = False) -> "Window":
        """At every position on a padded axis. With `ceil` the last may overhang, if it starts before the padding."""
        room = before + length + after - self.span
        positions = 1 + (ceil_div(room, self.stride) if ceil else room // self.stride)
        positions -= ceil and (positions - 1) * self.stride >= before + length
        require(positions > 0, f"its window spans {self.span}, and the padded axis is only {room + self.span} long")
        return self._replace(before=before, positions=positions)


def windows_of(sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> list[Window]:
    """Strides and dilations that are left out are 1."""
    given = sizes, strides or [1] * len(sizes), dilations or [1] * len(sizes)
    require(all(len(numbers) == len(sizes) for numbers in given), f"give {len(sizes)} strides and as many dilations")
    require(all(n > 0 for numbers in given for n in numbers), "sizes, strides and dilations must be at least 1")
    return list(map(Window, *given))


def within(places: Ints, length: int) -> Ints:
    """Indices that take zeros outside the axis."""
    return np.where((places >= 0) & (places < length), places, ZERO)


def stored(x: Tensor) -> Tensor:
    """Windows read each element several times, so a view is better put together once. See `decomposition.py`."""
    return elementwise(Op.COPY, x)


def channels_last(x: Tensor) -> Tensor:
    """From [batch, channels, ...] to [batch, ..., channels]. It cancels `channels_first`."""
    if x.op == Op.TRANSPOSE:
        return move_axis(x, 1, x.rank - 1)
    batch, channels, *lengths = x.shape
    return reshape(swap_last_two(reshape(x, (batch, channels, math.prod(lengths)))), (batch, *lengths, channels))


def channels_first(x: Tensor, lengths: Sequence[int] | None = None) -> Tensor:
    """`lengths` are the result's other axes, if `x` has them joined."""
    batch, *own, channels = x.shape
    return reshape(swap_last_two(as_pixels(x)), (batch, channels, *(own if lengths is None else lengths)))


def as_pixels(x: Tensor) -> Tensor:
    """[batch, pixels, channels]."""
    return reshape(x, (x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1]))
