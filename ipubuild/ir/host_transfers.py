"""What moves between the host and the tiles, and in which batches. All of it follows from a package's ports.

A *slice* is all that one tile holds of one port. It is cut into *pieces* of at most 4,096 bytes. A *batch* moves at
most one piece for each tile, between two host barriers, through that tile's *slot* in the host's memory. The scheme is
the peer's (ipu-stack). A package's host code is made for it, so a change here changes the package format.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.ir.package.contents import Host, Port
from ipubuild.support.arrays import Bools, Ints, boundaries, ceil_div, ragged, round_up
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES, physical

PAGE_BYTES = 4096
"""The size of the command page, which comes first in the host's memory, and of each slot after it."""
SAMPLE_BYTES = 8
"""A tile's first and last cycle sample."""


class Slices(NamedTuple):
    """One port's slices, by logical tile. They lie one after another in the raw file."""

    tile: Ints
    address: Ints
    size_bytes: Ints

    @staticmethod
    def of(port: Port) -> "Slices":
        """A slice includes the padding between the parts of a Repeat's iterations, and up to a whole word."""
        held = port.size > 0
        tiles, owner = np.unique(port.tile[held], return_inverse=True)
        last_part = port.address + max(port.iterations - 1, 0) * port.stride_bytes
        start, end = np.full(len(tiles), memory.SRAM_END), np.zeros(len(tiles), np.int64)
        np.minimum.at(start, owner, port.address[held])
        np.maximum.at(end, owner, (last_part + port.size * port.precision.size_bytes)[held])
        return Slices(tiles.astype(np.int64), start, round_up(end - start, 4))


class Pieces(NamedTuple):
    """By batch, and within a batch by physical tile."""

    batch: Ints
    tile: Ints
    address: Ints
    size_bytes: Ints
    file_offset: Ints
    starts_slice: Bools


class Stream(NamedTuple):
    """The weights, the inputs or the outputs: one raw file, in which the ports follow one another."""

    ports: tuple[Slices, ...]

    @property
    def file_offsets(self) -> Ints:
        """Where each port starts in the file, and then where the file ends."""
        return boundaries(np.array([port.size_bytes.sum() for port in self.ports], np.int64))

    @property
    def size_bytes(self) -> int:
        return int(self.file_offsets[-1])

    @property
    def batch_count(self) -> int:
        slices = _joined(self.ports)
        return int(np.bincount(slices.tile, ceil_div(slices.size_bytes, PAGE_BYTES)).max(initial=0))

    def pieces(self) -> Pieces:
        """Batch `k` takes every tile's `k`-th piece."""
        slices = _joined(self.ports)
        owner, number = ragged(ceil_div(slices.size_bytes, PAGE_BYTES))
        tile, offset = slices.tile[owner], number * PAGE_BYTES
        batch = np.empty_like(tile)
        _, batch[np.argsort(tile, kind="stable")] = ragged(np.bincount(tile))
        size_bytes = np.minimum(slices.size_bytes[owner] - offset, PAGE_BYTES)
        file_offset = boundaries(slices.size_bytes)[owner] + offset
        columns = batch, tile, slices.address[owner] + offset, size_bytes, file_offset, number == 0
        order = np.argsort(batch * MAX_TILES + physical(tile))
        return Pieces._make(column[order] for column in columns)


class HostTransfers(NamedTuple):
    weights: Stream
    inputs: Stream
    outputs: Stream
    """Its last port holds the cycle samples of every tile that the model uses."""

    @staticmethod
    def of(host: Host) -> "HostTransfers":
        tiles = np.arange(host.tile_count)
        samples = Slices(tiles, np.full_like(tiles, memory.FIRST_SAMPLE), np.full_like(tiles, SAMPLE_BYTES))
        weights, inputs, outputs = (tuple(map(Slices.of, ports)) for ports in (host.weights, host.inputs, host.outputs))
        return HostTransfers(Stream(weights), Stream(inputs), Stream((*outputs, samples)))

    @property
    def host_addresses(self) -> Ints:
        """By logical tile: where its slot starts, or 0 if it has no host data. Slots are in physical order."""
        tiles = np.unique(_joined([port for stream in self for port in stream.ports]).tile)
        addresses = np.zeros(MAX_TILES, np.int64)
        addresses[tiles[np.argsort(physical(tiles))]] = PAGE_BYTES * (1 + np.arange(len(tiles)))
        return addresses

    @property
    def host_memory_bytes(self) -> int:
        return int(self.host_addresses.max()) + PAGE_BYTES


def _joined(ports: Sequence[Slices]) -> Slices:
    nothing = Slices(*np.zeros((len(Slices._fields), 0), np.int64))
    return Slices(*map(np.concatenate, zip(nothing, *ports, strict=True)))
