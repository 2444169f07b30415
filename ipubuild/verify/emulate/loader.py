"""A package on the emulated chip: the loader's images, and the driver's handshake for each batch of a raw file.

The real loader promises nothing about memory beyond an image or about the supervisor's registers, so those start as NaN
on the tiles that the model uses.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.host_transfers import HostTransfers, Stream
from ipubuild.ir.image import images, machine_code_of
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import Array, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import memory
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS
from ipubuild.verify.emulate.chip import Chip
from ipubuild.verify.raw_files import inputs_file, read_answer, weights_file
from ipubuild.verify.simulate.tensors import Tensors

BUDGET_FACTOR, BUDGET_MARGIN = 10, 1_000_000
"""A call counts as endless after this many times its modelled cycles, and this many more."""


class Emulation(NamedTuple):
    outputs: tuple[tuple[Array, ...], ...]
    """By call."""
    cycles: int
    """Of the last call, by the samples that its code takes."""
    exchange_starts: tuple[int, ...]
    """For each exchange that it ran, the cycle in which the last tile reached it, counted from the first sample."""


class _Piece(NamedTuple):
    tile: int
    in_file: slice
    in_pages: slice
    """Both count words."""


@step(layer="emulate")
def emulate(contents: Contents, supplied: tuple[dict[int, Array], ...]) -> Emulation:
    """Some calls in a row. Tensors that are not `supplied` for a call take the package's values.

    Raises `Fault` if the code breaks a rule of the chip.
    """
    host, transfers = contents.host, HostTransfers.of(contents.host)
    budget = BUDGET_FACTOR * (contents.cycles.call.total + contents.cycles.first_call_extra) + BUDGET_MARGIN
    code = {routine.name: routine.code for routine in machine_code_of(contents).routines}
    slots, answers = transfers.host_addresses, []
    with Chip(STAND_IN_AMP_SYMBOLS, transfers.host_memory_bytes, budget, _usable_cores()) as chip:
        chip.load(images(contents, STAND_IN_AMP_SYMBOLS, len(supplied)), code, host.tile_count)
        chip.host_phase()  # That of start-up.
        _give(chip, transfers.weights, slots, weights_file(host, Tensors(contents.weights, supplied[0])))
        for call, bound in enumerate(supplied):
            _give(chip, transfers.inputs, slots, inputs_file(host, Tensors(contents.weights, bound, call)))
            chip.exchange_starts.clear()
            answers.append(read_answer(host, _take(chip, transfers.outputs, slots)))
        chip.finish()
    outputs = tuple(answer.outputs for answer in answers)
    return Emulation(outputs, answers[-1].cycles, _sampled_exchange_starts(chip, host.tile_count))


def _give(chip: Chip, stream: Stream, slots: Ints, file: bytes) -> None:
    words = np.frombuffer(file, np.uint32)
    for batch in _batches(stream, slots):
        for piece in batch:
            chip.host.words[piece.in_pages] = words[piece.in_file]
        _run_batch(chip)


def _take(chip: Chip, stream: Stream, slots: Ints) -> bytes:
    words = np.zeros(stream.size_bytes // 4, np.uint32)
    for number, batch in enumerate(_batches(stream, slots)):
        chip.host.written[:] = False
        _run_batch(chip)
        for piece in batch:
            if not chip.host.written[piece.in_pages].all():
                raise CheckError(f"tile {piece.tile} did not write all of its piece in output batch {number}")
            words[piece.in_file] = chip.host.words[piece.in_pages]
    return words.tobytes()


def _run_batch(chip: Chip) -> None:
    chip.host_phase(opens_batch=True)
    chip.host_phase()


def _batches(stream: Stream, slots: Ints) -> Iterator[list[_Piece]]:
    pieces = stream.pieces()
    table = np.column_stack((pieces.tile, pieces.file_offset // 4, slots[pieces.tile] // 4, pieces.size_bytes // 4))
    for number in range(stream.batch_count):
        rows = table[pieces.batch == number].tolist()
        yield [_Piece(tile, slice(first, first + size), slice(slot, slot + size)) for tile, first, slot, size in rows]


def _sampled_exchange_starts(chip: Chip, tile_count: int) -> tuple[int, ...]:
    """Exchanges that started before some tile's first sample are left out. A sample keeps only 32 bits."""
    samples = chip.words[:tile_count, (memory.FIRST_SAMPLE - memory.SRAM_START) // 4]
    starts = np.array(chip.exchange_starts, np.int64).astype(np.uint32)
    since_latest_sample = (starts[:, None] - samples).view(np.int32).min(axis=1)
    return tuple(since_latest_sample[since_latest_sample > 0].tolist())


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
