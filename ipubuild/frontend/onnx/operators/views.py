"""Operators that only rearrange elements, or tell a shape."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table, axes_of, axis_of, integers
from ipubuild.frontend.operations import broadcast, common_shape, concat, part, require, reshape, transpose

OPERATORS = Table()


OPERATORS |= {
    "Shape": lambda site, x, *, start=0, end=None: x.draft.constant(np.array(x.shape[start:end], np.int64)),
    "Size": lambda site, x: x.draft.constant(np.array(x.size, np.int64)),
    "Expand": lambda site, x, shape: broadcast(x, common_shape(x.shape, (*integers(shape, "shape"),))),
    "Transpose": lambda site, x, *, perm=None: transpose(x, range(x.rank)[::-1] if perm is None else perm),
    "Concat": lambda site, *parts, axis: concat(parts, axis_of(axis, parts[0].rank)),
}


@OPERATORS.add("Reshape")
def _reshape(site: Site, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    wanted = [n if n or allowzero else x.shape[axis] for axis, n in enumerate(integers(shape, "shape"))]
    given = math.prod(n for n in wanted if n != -1)
    return reshape(x, [x.size // given if n == -1 and given else n for n in wanted])


@OPERATORS.add("Flatten")
def _flatten(site: Site, x: Tensor, *, axis: int = 1) -> Tensor:
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@OPERATORS.add("Squeeze")
def _squeeze(site: Site, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None) -> Tensor:
    dropped = axes_of(given, axes, x.rank)
    return reshape(x, [n for axis, n in enumerate(x.shape) if (axis not in dropped if dropped else n != 1)])


@OPERATORS.add("Unsqueeze")
def _unsqueeze(site: Site, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    shape = list(x.shape)
    for axis in axes_of(given, axes, x.rank + (len(axes) if given is None else given.size)):
        shape.insert(axis, 1)
    return reshape(x, shape)


@OPERATORS.add("Slice")
def _slice(
    site: Site, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    numbers = (
        range(starts.size) if axes is None else integers(axes, "axes"),
        integers(starts, "start"),
        integers(ends, "end"),
        [1] * starts.size if steps is None else integers(steps, "step"),
    )
    for given, start, end, step in zip(*numbers, strict=True):
        length = x.shape[axis := axis_of(given, x.rank)]
        x = part(x, axis, range(length)[max(start, -length) : end : step])
    return x


@OPERATORS.add("Split")
def _split(
    site: Site,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] = (),
    num_outputs: int = 0,
) -> list[Tensor]:
    length = x.shape[axis := axis_of(axis, x.rank)]
    sizes = split if given is None else integers(given, "sizes")
    require(not sizes or sum(sizes) == length, f"an axis of {length} cannot be split into {list(sizes)}")
    stops = itertools.accumulate(sizes or [-(-length // site.output_count)] * site.output_count, initial=0)
    return [part(x, axis, range(length)[start:stop]) for start, stop in itertools.pairwise(stops)]


@OPERATORS.add("Tile")
def _tile(site: Site, x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(integers(repeats, "repeats"), x.shape, strict=True))
    apart = reshape(x, [length for _, n in pairs for length in (1, n)])
    return reshape(broadcast(apart, tuple(itertools.chain(*pairs))), [count * n for count, n in pairs])


@OPERATORS.add("DepthToSpace")
def _depth_to_space(site: Site, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), block = x.shape, (blocksize, blocksize)
    depth = channels // blocksize**2
    apart = reshape(x, (batch, *((*block, depth) if mode == "DCR" else (depth, *block)), height, width))
    blocks = transpose(apart, (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3))
    return reshape(blocks, (batch, depth, height * blocksize, width * blocksize))


@OPERATORS.add("SpaceToDepth")
def _space_to_depth(site: Site, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels), (height, width) = x.shape[:2], (length // blocksize for length in x.shape[2:])
    blocks = reshape(x, (batch, channels, height, blocksize, width, blocksize))
    apart = transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return reshape(apart, (batch, channels * blocksize**2, height, width))
