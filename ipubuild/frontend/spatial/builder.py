"""The part of `GraphBuilder` that works on pictures and signals, which are [batch, *lengths, channels]."""

import numbers
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ipubuild.frontend import operations
from ipubuild.frontend.draft import Origin, Tensor, UnsupportedError
from ipubuild.frontend.operations import add, move_axis, multiply, require
from ipubuild.frontend.scope import Scope, Value
from ipubuild.frontend.spatial.convolution import convolved, convolved_back
from ipubuild.frontend.spatial.norms import standardized
from ipubuild.frontend.spatial.pooling import average_pooled, max_pooled
from ipubuild.frontend.spatial.resampling import interpolated, padded
from ipubuild.frontend.spatial.windows import Window, stored, windows_of
from ipubuild.ir.graph import Op
from ipubuild.ir.rules import RuleError
from ipubuild.target.precision import Precision

ByAxis = int | Sequence[int]
"""One number for all the lengths, or one for each."""


class SpatialBuilder:
    _scope: Scope

    def conv(
        self,
        value: Value,
        weights: Value,
        name: str | None = None,
        *,
        stride: ByAxis = 1,
        padding: ByAxis = 0,
        dilation: ByAxis = 1,
        groups: int = 1,
    ) -> Value:
        """A convolution. The weights are [*window, channels of a group, output channels]."""

        def convolve(x: Tensor, kernel: Tensor) -> Tensor:
            axes = _axes(x, kernel.shape[:-2], stride, padding, dilation)
            return convolved(x, kernel, [window.over(n, pad, pad) for window, n, pad in axes], _whole(groups))

        return self._compose("conv", name, convolve, value, weights)

    def conv_transpose(
        self,
        value: Value,
        weights: Value,
        name: str | None = None,
        *,
        stride: ByAxis = 1,
        padding: ByAxis = 0,
        dilation: ByAxis = 1,
        groups: int = 1,
    ) -> Value:
        """A transposed convolution, with weights laid out as for `conv`. `padding` is cut off each end."""

        def convolve(x: Tensor, kernel: Tensor) -> Tensor:
            windows = [
                window._replace(before=pad, positions=(n - 1) * window.stride + window.span - 2 * pad)
                for window, n, pad in _axes(x, kernel.shape[:-2], stride, padding, dilation)
            ]
            require(all(window.positions > 0 for window in windows), "the padding leaves nothing of the result")
            return convolved_back(x, kernel, windows, _whole(groups))

        return self._compose("conv_transpose", name, convolve, value, weights)

    def pool(
        self,
        function: str,
        value: Value,
        size: ByAxis,
        name: str | None = None,
        *,
        stride: ByAxis | None = None,
        padding: ByAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Value:
        """The `max` or `mean` of each window. The stride is the size unless given."""

        def pooled(x: Tensor) -> Tensor:
            require(function in ("max", "mean"), f"there is no pool {function!r}; choose max or mean")
            axes = _axes(x, size, size if stride is None else stride, padding, 1)
            windows = [window.over(n, pad, pad, ceil=ceil_mode) for window, n, pad in axes]
            if function == "max":
                return max_pooled(x, windows)
            return average_pooled(x, windows, [n + pad for _, n, pad in axes] if count_include_pad else None)

        return self._compose("pool", name, pooled, value)

    def resize(self, value: Value, lengths: ByAxis, name: str | None = None, *, mode: str = "nearest") -> Value:
        """To new lengths, by the `nearest` pixel or `linear` interpolation. A pixel stands for its centre."""

        def resized(x: Tensor) -> Tensor:
            require(mode in ("nearest", "linear"), f"there is no mode {mode!r}; choose nearest or linear")
            wanted, x = _by_axis(x, lengths), stored(x) if mode == "linear" else x
            require(min(wanted) > 0, "each length must be at least 1")
            for axis, new in enumerate(wanted, 1):
                at = (np.arange(new) + 0.5) * x.shape[axis] / new
                x = interpolated(x, axis, at - 0.5) if mode == "linear" else operations.take(x, axis, at.astype(int))
            return x

        return self._compose("resize", name, resized, value)

    def group_norm(
        self, value: Value, scale: Value, bias: Value, groups: int, epsilon: float = 1e-5, name: str | None = None
    ) -> Value:
        """Normalize each group of channels over all its pixels, then apply two vectors by channel."""

        def normed(x: Tensor, factor: Tensor, shift: Tensor) -> Tensor:
            require(x.rank > 1, "it needs a batch and channels")
            require(factor.shape == shift.shape == x.shape[-1:], "the scale and bias must be as long as the last axis")
            require(isinstance(epsilon, numbers.Real), f"epsilon is {epsilon!r}; give a number from 0 up")
            rows = standardized(move_axis(x, x.rank - 1, 1), _whole(groups), float(epsilon))
            return add(multiply(move_axis(rows, 1, x.rank - 1), factor), shift)

        return self._compose("group_norm", name, normed, value, scale, bias)

    def pad(
        self, value: Value, axis: int, before: int, after: int, name: str | None = None, *, fill: float | str = 0
    ) -> Value:
        """Lengthen one axis. `fill` is a number, "edge", "reflect" or "wrap"."""

        def lengthened(x: Tensor) -> Tensor:
            where = _axis(x, axis), _whole(before), _whole(after)
            if isinstance(fill, numbers.Real):
                return padded(x, *where, fill=self._scope.number(fill, value)._tensor)
            return padded(x, *where, str(fill))

        return self._compose("pad", name, lengthened, value, is_view=True)

    def take(self, value: Value, axis: int, indices: Iterable[int], name: str | None = None) -> Value:
        """A view of one axis's elements in any order, such as a `range` with a step. -1 is the last element."""

        def taken(x: Tensor) -> Tensor:
            require(isinstance(indices, Iterable), "give the indices as a list or a range")
            along, listed = _axis(x, axis), list(map(_whole, indices))
            length = x.shape[along]
            require(all(-length <= index < length for index in listed), f"an index is out of range for {length}")
            return operations.take(x, along, [index % length for index in listed])

        return self._compose("take", name, taken, value, is_view=True)

    def _compose(
        self, kind: str, name: str | None, compose: Callable[..., Tensor], *operands: Value, is_view: bool = False
    ) -> Value:
        """Add the nodes that `compose` makes. The name goes to its GEMM, or else to its result."""
        tensors = self._scope.draft.tensors
        with self._scope.adding(kind, name, *operands) as name:
            first, precisions = len(tensors), {value.precision for value in operands}
            try:
                require(is_view or Precision.FP8 not in precisions, "it does not compute in fp8; cast to f16 first")
                require(len(precisions) == 1, "the precisions differ; cast one operand")
                result = compose(*(value._tensor for value in operands))
            except UnsupportedError as reason:
                del tensors[first:]
                raise RuleError(str(reason)) from None
            self._scope.claim(name)
        named = next((tensor for tensor in tensors[first:] if tensor.op == Op.GEMM), result)
        for tensor in tensors[first:]:
            tensor.origin = Origin(kind, name if tensor is named else f"{name}/{tensor.op}")
        return Value(result.shape, result.type.precision, result.type.scale, result)


def _whole(number: int) -> int:
    require(isinstance(number, numbers.Integral), f"{number!r} is not a whole number")
    return operator.index(number)


def _axis(x: Tensor, axis: int) -> int:
    require(-x.rank <= _whole(axis) < x.rank, f"there is no axis {axis}")
    return axis % x.rank


def _by_axis(x: Tensor, given: ByAxis) -> list[int]:
    require(x.rank > 2, "the value must be [batch, *lengths, channels]")
    listed = list(map(_whole, given if isinstance(given, Iterable) else [given] * (x.rank - 2)))
    require(len(listed) == x.rank - 2, f"{given} does not give one number for each of the {x.rank - 2} lengths")
    return listed


def _axes(x: Tensor, size: ByAxis, stride: ByAxis, padding: ByAxis, dilation: ByAxis) -> list[tuple[Window, int, int]]:
    """Each with its window, its length and its padding."""
    windows, pads = windows_of(*(_by_axis(x, given) for given in (size, stride, dilation))), _by_axis(x, padding)
    require(min(pads) >= 0, "the padding must be from 0 up")
    return list(zip(windows, x.shape[1:-1], pads, strict=True))
