"""Each tile's memory image: what a loader writes before the tile starts. Weights and inputs are not part of it.

Every tile starts at `memory.ENTRY`, and does this:

1. Start-up, with its exchange barrier and its host barrier. Then the host batches of the weights.
2. For each call: the input batches; in the first call only, the phases that only that call runs; one exchange barrier
   whose row only returns, so that all tiles start together; a cycle sample; the other phases; a cycle sample; and the
   output batches. So the samples span the same work in every call.
3. Completion.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ipubuild.ir.machine_code import CALLS, Block, MachineCode, Routine
from ipubuild.ir.package.contents import Contents
from ipubuild.support.errors import InputError
from ipubuild.target.topology import MAX_TILES


class Segment(NamedTuple):
    address: int
    data: bytes
    name: str
    """A kernel's label, or what else it holds, such as `control` or `row 3`."""
    executable: bool


Image = tuple[Segment, ...]
"""In order of address."""


def images(contents: Contents, amp_flags: Mapping[str, int], calls: int = 1) -> list[Image]:
    """By logical tile, for the whole chip. `amp_flags` is from `amp_symbols`, and `calls` counts inferences."""
    code = machine_code_of(contents)
    segments: list[list[Segment]] = [[] for _ in range(MAX_TILES)]
    parts = [_routine(routine, {**amp_flags, CALLS: calls}) for routine in code.routines]
    parts += map(_block, (code.control, *code.blocks))
    for part in parts:
        for tile, segment in part:
            segments[tile].append(segment)
    return [tuple(sorted(own)) for own in segments]


def machine_code_of(contents: Contents) -> MachineCode:
    if contents.code is None:
        raise InputError("the package is of version 1, which holds no machine code; build it again")
    return contents.code


def _routine(routine: Routine, symbols: Mapping[str, int]) -> Iterator[tuple[int, Segment]]:
    for address in np.unique(routine.address[routine.address > 0]).tolist():
        segment = Segment(address, routine.code.linked(address, symbols).tobytes(), routine.name, executable=True)
        yield from ((tile, segment) for tile in np.flatnonzero(routine.address == address).tolist())


def _block(block: Block) -> Iterator[tuple[int, Segment]]:
    places = zip(block.address.tolist(), block.first.tolist(), block.end.tolist(), strict=True)
    for tile, (address, first, end) in enumerate(places):
        if end > first:
            yield tile, Segment(address, block.words[first:end].tobytes(), block.name, block.executable)
