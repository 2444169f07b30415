"""What kernels and the control program read on each tile: descriptors, tables, and the words for outgoing bases."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from ipubuild.backend.codegen.writer import Writer
from ipubuild.ir.calls import Calls
from ipubuild.ir.machine_code import MovingWords
from ipubuild.ir.program import Launch, Program
from ipubuild.ir.program_plan import LoopContext
from ipubuild.kernels import abi, catalog
from ipubuild.support.arrays import Ints

_ALIGNMENT = abi.DESCRIPTOR_ALIGNMENT // 4


class Descriptors:
    """`buffer_address` is by buffer and tile, and `address`, where these words lie, by tile."""

    def __init__(self, program: Program, buffer_address: Ints, address: Ints) -> None:
        self._program, self._buffer_address, self._address = program, buffer_address, address
        self.writer = Writer(program.tile_count)
        self.moving: dict[LoopContext, list[MovingWords]] = defaultdict(list)
        self._descriptors: dict[Hashable, Ints] = {}
        self._tables: dict[bytes, Ints] = {}

    def of(self, launch: Launch, loop_context: LoopContext) -> Ints:
        """The address of each call's descriptor. Equal launches share theirs, unless an operand moves."""
        strides = self._program.operand_strides(launch, loop_context)
        operands = launch.calls.operands + self._buffer_address[list(launch.buffers)][:, launch.calls.tile].T
        calls = dataclasses.replace(launch.calls, operands=operands)
        if strides is not None:
            return self._write(calls, strides, loop_context)
        arrays = calls.tile, calls.arguments, calls.operands, calls.table
        key = calls.variant, *(array.tobytes() for array in arrays if array is not None)
        if key not in self._descriptors:
            self._descriptors[key] = self._write(calls, None, loop_context)
        return self._descriptors[key]

    def zero_word(self, tile: Ints) -> Ints:
        return self._address[tile] + 4 * self.writer.append(tile, np.zeros(1, np.uint32))

    def _write(self, calls: Calls, strides: Ints | None, loop_context: LoopContext) -> Ints:
        tile, operands = calls.tile, calls.operands
        words = catalog.descriptors(calls, 0 if calls.table is None else self._table_addresses(calls))
        address = self._address[tile] + 4 * self.writer.append(tile, words, _ALIGNMENT)
        if strides is not None:
            call, operand = np.nonzero(strides)
            moving = tile[call], address[call] + 4 * operand, operands[call, operand], strides[call, operand]
            self.moving[loop_context].append(MovingWords(*moving))
        return address

    def _table_addresses(self, calls: Calls) -> Ints:
        """Calls of one tile share equal tables."""
        users: dict[bytes, list[int]] = defaultdict(list)
        for call, words in enumerate(catalog.tables(calls)):
            users[words.tobytes()].append(call)
        position = np.empty(len(calls.tile), np.int64)
        for data, chosen in users.items():
            known, tile = self._tables.setdefault(data, np.full(self._program.tile_count, -1)), calls.tile[chosen]
            lacking = np.unique(tile[known[tile] < 0])
            known[lacking] = self.writer.append(lacking, np.frombuffer(data, np.uint32), _ALIGNMENT)
            position[chosen] = known[tile]
        return self._address[calls.tile] + 4 * position
