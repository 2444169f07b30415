"""The host's side of a call: packing tensors into tiles, and unpacking results.

It orders elements by reshaping and transposing, and so shares no index arithmetic with the compiler.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ipubuild.ir.layout.order import Digit
from ipubuild.ir.package.contents import Port
from ipubuild.ir.views import View, ViewKind
from ipubuild.support.arrays import Array
from ipubuild.verify.simulate.host_functions import taken
from ipubuild.verify.simulate.numbers import decoded, encoded
from ipubuild.verify.simulate.sram import Sram

_Box = tuple[slice, ...]


def write_port(sram: Sram, port: Port, values: Array, iteration: int | None = None) -> None:
    codes, too_large = encoded(values, port.precision, port.scale)
    sram.count_too_large(too_large, port.precision)
    tensor, raw = _viewed(codes, port.view), _shard_bytes(sram, port, iteration or 0)
    for box, extent, shards in _blocks(port):
        block = np.zeros(extent, tensor.dtype)
        block[_corner(box)] = tensor[box]
        stored = _in_stored_order(block, port).ravel()
        for shard, elements in shards:
            raw[shard][:] = stored[elements].view(np.uint8)


def read_port(sram: Sram, port: Port) -> Array:
    """The tensor, as F32. Elements that no shard holds are NaN."""
    if port.iterations:
        return np.stack([_read_part(sram, port, iteration) for iteration in range(port.iterations)])
    return _read_part(sram, port, 0)


def _read_part(sram: Sram, port: Port, iteration: int) -> Array:
    raw, codes = _shard_bytes(sram, port, iteration), f"<u{port.precision.size_bytes}"
    return _assembled(port, lambda shard: decoded(raw[shard].view(codes), port.precision, port.scale))


def tiles_of(port: Port) -> Array:
    """The tile that holds each element of the tensor."""
    return _assembled(port, lambda shard: port.tile[shard])


def _assembled(port: Port, elements_of: Callable[[int], Array]) -> Array:
    tensor = np.full(port.view.base, np.nan, np.float32)
    for box, extent, shards in _blocks(port):
        block = np.full(extent, np.nan, np.float32)
        stored = block.ravel().copy()
        for shard, elements in shards:
            stored[elements] = elements_of(shard)
        ordered = _in_stored_order(block, port)
        ordered[...] = stored.reshape(ordered.shape)
        tensor[box] = block[_corner(box)]
    return np.array(_viewed(tensor, port.view), order="C")


def _shard_bytes(sram: Sram, port: Port, iteration: int) -> list[Array]:
    start = sram.position(port.tile, port.address + iteration * port.stride_bytes)
    stop = start + port.size * port.precision.size_bytes
    return [sram.bytes[low:high] for low, high in zip(start.tolist(), stop.tolist(), strict=True)]


def _blocks(port: Port) -> Iterator[tuple[_Box, list[int], list[tuple[int, slice]]]]:
    """Each block's box and padded extent, and which elements of its storage each of its shards holds."""
    shards: list[list[tuple[int, slice]]] = [[] for _ in port.start]
    for shard, (block, first, size) in enumerate(np.column_stack((port.block, port.first, port.size)).tolist()):
        shards[block].append((shard, slice(first, first + size)))
    for start, stop, extent, held in zip(
        port.start.tolist(), port.stop.tolist(), port.extent.tolist(), shards, strict=True
    ):
        yield tuple(map(slice, start, stop)), extent, held


def _corner(box: _Box) -> _Box:
    return tuple(slice(part.stop - part.start) for part in box)


def _in_stored_order(block: Array, port: Port) -> Array:
    """A view of the block with one axis for each digit, outermost first."""
    shape, axes = _digit_axes(block.shape, port.digits)
    return block.reshape(shape).transpose(axes)


@functools.lru_cache(64)
def _digit_axes(extent: tuple[int, ...], digits: tuple[Digit, ...]) -> tuple[list[int], list[int]]:
    """A block's shape with one axis for each digit, and where each stored digit is among those."""
    natural = sorted(digits, key=lambda digit: (digit.axis, -digit.unit, digit.radix > 0))
    return [digit.radix or extent[digit.axis] // digit.unit for digit in natural], list(map(natural.index, digits))


def _viewed(tensor: Array, view: View) -> Array:
    for kind, shape, arguments in view.moves:
        match kind:
            case ViewKind.RESHAPE:
                tensor = tensor.reshape(shape)
            case ViewKind.TRANSPOSE:
                tensor = tensor.transpose(arguments)
            case ViewKind.BROADCAST:
                tensor = np.broadcast_to(tensor, shape)
            case ViewKind.SLICE:
                tensor = tensor[tuple(map(slice, arguments, np.add(arguments, shape)))]
            case ViewKind.PAD:
                tensor = np.pad(tensor, np.column_stack((arguments, np.subtract(shape, tensor.shape) - arguments)))
            case ViewKind.TAKE:
                tensor = taken(tensor, arguments[0], arguments[1:])
    return tensor
