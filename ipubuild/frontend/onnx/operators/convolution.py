"""Convolutions."""

import itertools
import math
from collections.abc import Sequence

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import add, matmul, part, require, reshape, swap_last_two, transpose
from ipubuild.ir.views import show_shape

OPERATORS = Table()


@OPERATORS.add("Conv")
def _patch_convolution(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    (batch, channels, *sizes), (width, _, *patch) = x.shape, weights.shape
    axes = list(zip(sizes, patch, strides or [1] * len(patch), strict=True))
    padded = any(pads) or (auto_pad.startswith("SAME") and any(n % p or p != stride for n, p, stride in axes))
    require(
        group == 1 and not padded and set(dilations) <= {1} and all(p in (stride, n) for n, p, stride in axes),
        "only patch convolutions are supported: a stride equal to the kernel, and no padding, dilation or groups",
    )
    counts, rank = [n // p for n, p, _ in axes], len(patch)
    require(all(counts), f"the kernel {show_shape(tuple(patch))} is larger than the image")
    for axis, (count, length) in enumerate(zip(counts, patch, strict=True)):
        x = part(x, 2 + axis, range(count * length))
    x = reshape(x, (batch, channels, *itertools.chain(*zip(counts, patch, strict=True))))
    x = transpose(x, (0, *range(2, 2 + 2 * rank, 2), *range(1, 2 + 2 * rank, 2)))
    patches = reshape(x, (batch, math.prod(counts), channels * math.prod(patch)))
    rows = matmul(patches, swap_last_two(reshape(weights, (width, weights.size // width))))
    return reshape(swap_last_two(rows if bias is None else add(rows, bias)), (batch, width, *counts))
