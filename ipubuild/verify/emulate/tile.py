"""One tile, run from the words in its memory.

Results are rounded to nearest even when stochastic rounding is switched on. Functions such as `exp` are worked out in
double precision and then rounded. The time of `f16v2exp` is not published, and comes from PopLibs and the peer. SLIC,
sparse loads, `class`, `grand` and `rmask` are not modelled. Reading a word that another worker writes is no fault,
since GEMMs read ahead and ignore what they get. A tile cannot run again after a fault.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ipubuild.ir.code import Code
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS
from ipubuild.target.instructions.operands import Kind, Register
from ipubuild.target.memory import INTERLEAVED_START, SRAM_START
from ipubuild.verify.emulate import clock
from ipubuild.verify.emulate.decode import decode_cache, forms
from ipubuild.verify.emulate.faults import Fault, Routine, explain, fault_at
from ipubuild.verify.emulate.registers import GENERAL_M
from ipubuild.verify.emulate.state import MEMORY_END, SUPERVISOR, WORD, Reason, new_tiles

DEFAULT_BUDGET = 10_000_000
"""Cycles, after which a run counts as endless."""

_RETURN_ADDRESS = INTERLEAVED_START - 4
_LINK, _STACK = 10, 11


class Tile:
    """Everything starts at zero. Different tiles may run on different threads at once."""

    def __init__(self, amp_symbols: Mapping[str, int] = STAND_IN_AMP_SYMBOLS) -> None:
        self._amp_symbols = amp_symbols
        self._state, (self._contexts,) = new_tiles(1, amp_symbols)
        self.words: NDArray[np.uint32] = self._state["memory"][0]
        """All of memory. Index 0 is the address `SRAM_START`."""
        self.memory: NDArray[np.uint8] = self.words.view(np.uint8)
        self.supervisor: Any = self._contexts[SUPERVISOR]
        """A `CONTEXT` record, with `pc`, `due`, `m` and `csr`, which may be changed between runs."""
        self.workers: Any = self._contexts[:SUPERVISOR]
        self.routines: list[Routine] = []

    @property
    def cycle(self) -> int:
        return int(self._state["cycle"][0])

    def write(self, address: int, values: ArrayLike | bytes) -> None:
        data = np.frombuffer(values if isinstance(values, bytes) else np.asarray(values).tobytes(), np.uint8)
        self._span(address, len(data))[:] = data

    def read(self, address: int, dtype: DTypeLike, shape: int | tuple[int, ...]) -> NDArray[Any]:
        """A copy."""
        count = math.prod(shape) if isinstance(shape, tuple) else shape
        return self._span(address, count * np.dtype(dtype).itemsize).copy().view(dtype).reshape(shape)

    def load(
        self, code: Code, base: int = SRAM_START, symbols: Mapping[str, int] | None = None, name: str = "kernel"
    ) -> dict[str, int]:
        """Link code and store it. Returns the addresses of its labels."""
        self.write(base, code.linked(base, {**self._amp_symbols, **(symbols or {})}))
        labels = code.addresses(base)
        self.routines.append(Routine(name, base, base + code.size_bytes, labels))
        return labels

    def call(self, entry: int, arguments: Mapping[Register, int] | None = None, budget: int = DEFAULT_BUDGET) -> int:
        """Run the supervisor until it returns through $m10, and count the cycles.

        `arguments` go in its $m registers. If $m11 is zero, the stack starts at the end of memory. Workers that it
        does not wait for still run to their exits, but their time is not counted.
        """
        registers = self.supervisor["m"]
        for register, value in (arguments or {}).items():
            if register.kind is not Kind.M or register.number >= GENERAL_M:
                raise InputError(f"{register} cannot hold an argument; use $m0 to $m11")
            registers[register.number] = int(value) & WORD
        registers[_LINK], registers[_STACK] = _RETURN_ADDRESS, registers[_STACK] or MEMORY_END
        start = self.cycle
        if self.run(entry, until=_RETURN_ADDRESS, budget=budget) != _RETURN_ADDRESS:
            raise self._fault(SUPERVISOR, Reason.EXCHANGE, budget)
        return int(self.supervisor["due"]) - start

    def run(self, pc: int, *, cycle: int = 0, until: int = -1, budget: int = DEFAULT_BUDGET) -> int:
        """Run the supervisor from `pc`, no sooner than `cycle`, and return the address at which it stops.

        That is `until`, once no worker is active; or an instruction that needs other tiles, which is any `sync` but
        the local one, `sans`, or an instruction of a row. `self.cycle` is then the cycle in which it would issue.
        The caller plays that instruction, and runs on from the next.
        """
        self._state["until"] = until
        self.supervisor["pc"] = pc
        start = self.supervisor["due"] = max(cycle, self.cycle)
        if not self._contexts["reason"].any():  # A fault is for good.
            contexts = self._contexts.reshape(1, -1)
            clock.run(self._state, contexts, np.zeros(1, np.int64), forms(), decode_cache(), int(start + budget))
        if self.supervisor["reason"] == Reason.EXCHANGE:
            self.supervisor["reason"] = Reason.NONE
        for number, reason in enumerate(self._contexts["reason"].tolist()):
            if reason:
                raise self._fault(number, Reason(reason), budget)
        return int(self.supervisor["pc"])

    def _span(self, address: int, size: int) -> NDArray[np.uint8]:
        if not SRAM_START <= address <= address + size <= MEMORY_END:
            raise InputError(f"{size} bytes at {address:#x} are not within {SRAM_START:#x} to {MEMORY_END:#x}")
        return self.memory[address - SRAM_START : address - SRAM_START + size]

    def _fault(self, number: int, reason: Reason, budget: int) -> Fault:
        context = self._contexts[number]
        return fault_at(self.words, self.routines, number, int(context["pc"]), *explain(context, reason, budget))
