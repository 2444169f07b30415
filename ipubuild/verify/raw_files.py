"""The raw files that a loader moves: every port's slices, with their bytes just as they lie in the tiles.

A raw file has no header, and includes padding. An output file ends with each tile's two cycle samples, which the peer's
`profile-extract` also reads.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.ir.host_transfers import SAMPLE_BYTES, HostTransfers, Slices
from ipubuild.ir.package.contents import Host, Port
from ipubuild.support.arrays import Array, Ints, boundaries
from ipubuild.target.topology import MAX_TILES
from ipubuild.verify.simulate.host import read_port, write_port
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.tensors import Tensors


class Answer(NamedTuple):
    """What one call gave."""

    outputs: tuple[Array, ...]
    cycles: int
    """From the latest first sample of any tile to the latest last one."""


class _PortBytes(Sram):
    """One port's part of a file, addressed as the tiles address it."""

    def __init__(self, slices: Slices, data: Array) -> None:
        super().__init__(0)
        self.bytes, self._origin = data, np.zeros(MAX_TILES, np.int64)
        self._origin[slices.tile] = boundaries(slices.size_bytes)[:-1] - slices.address

    def position(self, tile: Ints, address: Ints) -> Ints:
        return self._origin[tile] + address


def weights_file(host: Host, tensors: Tensors) -> bytes:
    return b"".join(_packed(port, tensors, varies=False) for port in host.weights)


def inputs_file(host: Host, tensors: Tensors) -> bytes:
    return b"".join(_packed(port, tensors, varies=True) for port in host.inputs)


def read_answer(host: Host, outputs_file: bytes) -> Answer:
    stream = HostTransfers.of(host).outputs
    *parts, samples = np.split(np.frombuffer(outputs_file, np.uint8), stream.file_offsets[1:-1])
    outputs = tuple(
        read_port(_PortBytes(Slices.of(port), part), port) for port, part in zip(host.outputs, parts, strict=True)
    )
    counts = samples.view("<u4").reshape(-1, SAMPLE_BYTES // 4)
    # The counter wraps at 32 bits, so each column's latest sample is found relative to one of its own.
    first, last = (int(column[0]) + int((column - column[0]).view("<i4").max()) for column in counts.T)
    return Answer(outputs, (last - first) % (1 << 32))


def _packed(port: Port, tensors: Tensors, *, varies: bool) -> bytes:
    slices = Slices.of(port)
    part = _PortBytes(slices, np.zeros(slices.size_bytes.sum(), np.uint8))
    for iteration in range(port.iterations) if port.iterations else [None]:
        write_port(part, port, tensors.values(port.index, port.tensor, iteration, varies=varies), iteration)
    return part.bytes.tobytes()
