"""All tiles together. Each runs alone until it needs the others, and they meet at barriers.

All tiles go on 78 cycles after the last one arrives. The result does not depend on the number of threads.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ipubuild.ir.code import Code
from ipubuild.ir.image import Image
from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import CheckError
from ipubuild.target import fabric, memory
from ipubuild.target.instructions.control import Csr
from ipubuild.target.topology import MAX_TILES
from ipubuild.verify.check.decoder import RowError
from ipubuild.verify.emulate import clock
from ipubuild.verify.emulate.decode import decode_cache, forms
from ipubuild.verify.emulate.faults import Fault, Routine, explain, fault_at
from ipubuild.verify.emulate.flow import PIPELINE_CYCLES
from ipubuild.verify.emulate.host_link import HostLink
from ipubuild.verify.emulate.registers import GENERAL_M
from ipubuild.verify.emulate.rows import address_at, play_rows
from ipubuild.verify.emulate.state import JUNK, SUPERVISOR, Reason, new_tiles

BARRIER_CYCLES = 78
"""From the last tile's arrival until all go on: what is left of the peer's measured overhead of an exchange."""

_SYNC, _SANS, _SANS_COUNT = 0x41800000, 0x40C00000, 0xFF
_AFTER_ANNOUNCED, _EXCHANGE_BARRIER, _HOST_BARRIER, _REQUESTING_HOST_BARRIER = (_SYNC + zone for zone in (1, 3, 7, 15))
_LINK = 10
_CALL_BY_LINK, _CALL_TARGET = 0x18A00000, 0xFFFFF
_HALT = 0
"""A supervisor stops by branching to this address."""
_LEAST_LOADED_BYTES = 0x4134


class Chip:
    """Arrays are by logical tile. Use it in a `with`, which ends its threads."""

    def __init__(self, amp_symbols: Mapping[str, int], host_bytes: int, budget: int, threads: int) -> None:
        """`budget` is the most cycles from one host barrier to the next."""
        self._tiles, self._contexts = new_tiles(MAX_TILES, amp_symbols)
        self._supervisors = self._contexts[:, SUPERVISOR]
        self._tiles["until"], self._supervisors["pc"] = _HALT, memory.ENTRY
        self._supervisors["m"][:, :GENERAL_M] = JUNK
        self.words = self._tiles["memory"]
        self.host = HostLink(host_bytes)
        self.exchange_starts: list[int] = []
        """For each exchange so far, the cycle in which the last tile reached its barrier."""

        self._budget = self._deadline = budget
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)
        self._images: Sequence[Image] = [()] * MAX_TILES
        self._code: Mapping[str, Code] = {}
        self._barriers_passed = self._release_cycle = 0
        self._barriers_reached, self._arrival_cycle = np.zeros((2, MAX_TILES), np.int64)
        self._barrier_word = np.zeros(MAX_TILES, np.int64)
        """The `sync` at which a tile waits in person, or 0."""

    def __enter__(self) -> "Chip":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def load(self, images: Sequence[Image], code: Mapping[str, Code], used_tiles: int) -> None:
        """As the loader does. `code` gives faults the labels of segments, by name.

        The loader promises nothing outside an image, so that is filled with NaN, on the tiles that hold data.
        """
        self._images, self._code = images, code
        for tile, image in enumerate(images):
            words, end, previous = self.words[tile], memory.ENTRY, "the bootloader"
            for address, data, name, _ in image:
                if address < end or address + len(data) > memory.SRAM_END:
                    other = previous if address < end else "the end of memory"
                    raise CheckError(f"tile {tile}: {name}, at {address:#x}, overlaps {other}")
                words[_index(address) : _index(address + len(data))] = np.frombuffer(data, np.uint32)
                end, previous = address + len(data), name
            if tile < used_tiles:
                words[_index(max(end, memory.ENTRY + _LEAST_LOADED_BYTES)) :] = JUNK

    def host_phase(self, *, opens_batch: bool = False) -> None:
        """The driver sets its mark, and waits until a host barrier has taken it."""
        if not self._run_to_host_barrier():
            raise self._fault(0, "DEADLOCK", "every tile has stopped, but the driver still waits for a host barrier")
        for wrong, problem in self.host.unfinished():
            self._forbid(wrong, "HOST", problem)
        present, requesting = self._barrier_word != 0, self._barrier_word == _REQUESTING_HOST_BARRIER
        self.host.restart(present=present & opens_batch, requesting=requesting)
        self._pass_barrier()
        self._deadline = self._release_cycle + self._budget

    def finish(self) -> None:
        """The driver has no more to do, and every tile must come to its end."""
        if self._run_to_host_barrier():
            self._forbid(self._barrier_word != 0, "DEADLOCK", "it waits for the host, but the driver has finished")
        incomplete = self.words[:, _index(memory.COMPLETION)] != 1
        self._forbid(incomplete, "INVALID_PC", "it branched to address 0 before it had set the completion word")

    def _run_to_host_barrier(self) -> bool:
        """False if every tile has stopped instead."""
        while True:
            while len(ready := np.flatnonzero((self._supervisors["reason"] == 0) & ~self._has_halted())):
                self._run(ready)
                self._meet()
            if self._meet():
                continue
            if self._has_halted().all():
                return False
            self._require_all_tiles()
            if not (self._barrier_word > _EXCHANGE_BARRIER).any():
                self._exchange()
                continue
            other = int(self._barrier_word.argmax())
            problem = f"it waits for an exchange, but tile {other} for the host; one of them has missed a barrier"
            self._forbid(self._barrier_word == _EXCHANGE_BARRIER, "DEADLOCK", problem)
            return True

    def _has_halted(self) -> Bools:
        return np.asarray((self._supervisors["pc"] == _HALT) & (self._tiles["active_workers"] == 0))

    def _run(self, ready: Ints) -> None:
        """Each thread stops at its first fault, so the lowest tile that faults is always among those found."""

        def run_share(thread: int) -> None:
            share = ready[thread :: self._threads].copy()
            clock.run(self._tiles, self._contexts, share, all_forms, decode_cache(), self._deadline)

        all_forms = forms()
        list(self._pool.map(run_share, range(self._threads)))
        self._raise_faults()

    def _meet(self) -> bool:
        """Take up the instructions at which supervisors have stopped. Returns whether there were any.

        A tile that has reached a barrier which has not passed must wait, even if it only announced itself.
        """
        has_stopped = self._supervisors["reason"] == Reason.EXCHANGE
        tile = np.flatnonzero(has_stopped & (self._barriers_reached == self._barriers_passed))
        word, cycle = self._next_words(tile), self._tiles["cycle"][tile]
        arrives = (word == _EXCHANGE_BARRIER) | (word == _HOST_BARRIER) | (word == _REQUESTING_HOST_BARRIER)
        announces = word & ~_SANS_COUNT == _SANS
        self._barriers_reached[tile] += arrives + announces * ((word & _SANS_COUNT) + 1)
        self._arrival_cycle[tile], self._barrier_word[tile] = cycle, word * arrives
        has_waited = word == _AFTER_ANNOUNCED
        self._go_on(tile[announces], cycle[announces] + 1)
        self._go_on(tile[has_waited], np.maximum(cycle[has_waited] + 1, self._release_cycle))
        if len(sending := tile[~(arrives | announces | has_waited)]):
            self.host.serve(self._tiles, self._contexts, sending)
            self._raise_faults()
        return len(tile) > 0

    def _require_all_tiles(self) -> None:
        is_missing = self._barriers_reached == self._barriers_passed
        problem = f"it waits at barrier {self._barriers_passed}, but tile {is_missing.argmax()} has stopped for good"
        self._forbid(~is_missing & is_missing.any(), "DEADLOCK", problem)

    def _pass_barrier(self) -> None:
        self._barriers_passed += 1
        self._release_cycle = max(int(self._arrival_cycle.max()), self._release_cycle) + BARRIER_CYCLES
        self._go_on(np.flatnonzero(self._barrier_word), self._release_cycle)
        self._barrier_word[:] = 0

    def _exchange(self) -> None:
        """A tile's row is what it calls with the very next instruction, so that all rows start in one cycle."""
        supervisors, is_present = self._supervisors, self._barrier_word != 0
        following = self.words[np.arange(MAX_TILES), _index(supervisors["pc"] * is_present + 4) * is_present]
        has_row = is_present & (following & ~np.uint32(_CALL_TARGET) == _CALL_BY_LINK)
        start = 4 * (following & _CALL_TARGET).astype(np.int64) * has_row
        is_placed = (start % 8 == 0) & (start >= memory.SRAM_START) & (start < memory.INTERLEAVED_START)
        csr = supervisors["csr"]
        for wrong, problem in (
            (~is_placed, "the row that it calls is not at a multiple of 8 in executable memory"),
            (self._tiles["active_workers"] > 0, "a worker is still active; put sync 2 before this"),
            (csr[:, Csr.INCOMING_COUNT] != 1, "the count of incoming words must be set to 1 before a row"),
            (csr[:, Csr.INCOMING_MUX] != fabric.DESELECTED, "the mux must select nothing before a row"),
        ):
            self._forbid(has_row & wrong, "EXCHANGE", problem)
        try:
            events = play_rows(self._tiles, supervisors, start)
        except RowError as error:
            tile, row = error.tile, int(start[error.tile])
            address = address_at(self.words[tile], row, error.event) if row else None
            raise self._fault(tile, "EXCHANGE", str(error).removeprefix(f"tile {tile}, "), address=address) from None
        self._pass_barrier()
        # The call and the return are taken branches.
        returned = self._release_cycle + events + 2 * PIPELINE_CYCLES
        self._go_on(np.flatnonzero(has_row), returned[has_row])
        supervisors["m"][has_row, _LINK] = supervisors["pc"][has_row]
        self.exchange_starts.append(self._release_cycle - BARRIER_CYCLES)

    def _next_words(self, tile: Ints) -> Ints:
        return np.asarray(self.words[tile, _index(self._supervisors["pc"][tile])], np.int64)

    def _go_on(self, tile: Ints, cycle: Ints | int) -> None:
        """Step over the supervisors' instruction in hand."""
        self._supervisors["pc"][tile] += 4
        self._supervisors["due"][tile], self._supervisors["reason"][tile] = cycle, Reason.NONE

    def _raise_faults(self) -> None:
        reasons = self._contexts["reason"]
        for tile, number in np.argwhere((reasons != Reason.NONE) & (reasons != Reason.EXCHANGE)).tolist():
            context = self._contexts[tile, number]
            raise self._fault(tile, *explain(context, Reason(context["reason"]), self._budget), context=number)

    def _forbid(self, wrong: Bools, name: str, problem: str) -> None:
        if wrong.any():
            raise self._fault(int(wrong.argmax()), name, problem)

    def _fault(
        self, tile: int, name: str, problem: str, context: int = SUPERVISOR, address: int | None = None
    ) -> Fault:
        routines = [
            Routine(label, start, start + len(data), self._code[label].addresses(start) if label in self._code else {})
            for start, data, label, _ in self._images[tile]
        ]
        pc = address or int(self._contexts["pc"][tile, context])
        fault = fault_at(self.words[tile], routines, context, pc, name, problem)
        fault.tile = tile
        return fault


def _index(address: Any) -> Any:
    """Of a word in a tile's memory."""
    return (address - memory.SRAM_START) // 4
