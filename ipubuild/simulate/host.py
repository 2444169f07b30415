"""The host's side of a call: packing tensors into tiles, and unpacking results.

It orders elements by reshaping and transposing, and so shares no index arithmetic with the compiler.
"""

from collections.abc import Iterator

import numpy as np

from ipubuild.arrays import Array
from ipubuild.graph.views import Motion, View
from ipubuild.package.contents import Port
from ipubuild.simulate.numbers import DTYPES
from ipubuild.simulate.sram import Sram


def write_port(sram: Sram, port: Port, values: Array) -> None:
    tensor = _viewed(values.astype(DTYPES[port.precision]), port.view)
    for box, extent, shards in _blocks(sram, port):
        block = np.zeros(extent, tensor.dtype)
        block[_corner(box)] = tensor[box]
        stored = _in_stored_order(block, port).ravel()
        for elements, raw in shards:
            raw[:] = stored[elements].view(np.uint8)


def read_port(sram: Sram, port: Port) -> Array:
    """The output, as F32. Elements that no shard holds are NaN."""
    tensor = np.full(port.view.base, np.nan, DTYPES[port.precision])
    for box, extent, shards in _blocks(sram, port):
        block = np.full(extent, np.nan, tensor.dtype)
        stored = block.ravel().copy()
        for elements, raw in shards:
            stored[elements] = raw.view(tensor.dtype)
        ordered = _in_stored_order(block, port)
        ordered[...] = stored.reshape(ordered.shape)
        tensor[box] = block[_corner(box)]
    return np.array(_viewed(tensor, port.view), np.float32, order="C")


def _blocks(sram: Sram, port: Port) -> Iterator[tuple[tuple[slice, ...], list[int], list[tuple[slice, Array]]]]:
    """Each block's box and padded extent, and for each shard of it, which elements lie in which bytes."""
    shards: list[list[tuple[slice, Array]]] = [[] for _ in port.start]
    columns = port.block, port.first, port.size, sram.position(port.tile, port.address)
    for block, first, size, at in zip(*(column.tolist() for column in columns), strict=True):
        shards[block].append((slice(first, first + size), sram.bytes[at : at + size * port.precision.size_bytes]))
    for start, stop, extent, held in zip(
        port.start.tolist(), port.stop.tolist(), port.extent.tolist(), shards, strict=True
    ):
        yield tuple(map(slice, start, stop)), extent, held


def _corner(box: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(slice(part.stop - part.start) for part in box)


def _in_stored_order(block: Array, port: Port) -> Array:
    """A view of the block with one axis for each digit, outermost first."""
    natural = sorted(port.digits, key=lambda digit: (digit.axis, -digit.unit, digit.radix > 0))
    shape = [digit.radix or block.shape[digit.axis] // digit.unit for digit in natural]
    return block.reshape(shape).transpose([natural.index(digit) for digit in port.digits])


def _viewed(tensor: Array, view: View) -> Array:
    for motion, shape, arguments in view.moves:
        match motion:
            case Motion.RESHAPE:
                tensor = tensor.reshape(shape)
            case Motion.TRANSPOSE:
                tensor = tensor.transpose(arguments)
            case Motion.BROADCAST:
                tensor = np.broadcast_to(tensor, shape)
            case Motion.SLICE:
                tensor = tensor[tuple(map(slice, arguments, np.add(arguments, shape)))]
    return tensor
