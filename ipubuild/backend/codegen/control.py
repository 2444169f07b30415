"""Each tile's control program: its kernel calls, its part in every barrier, and its Repeats.

It does not depend on the schedules. `ir/image.py` fills in the addresses of rows, and of the tables after them.

A kernel call is two instructions: one puts the descriptor's address in `$m0`, and one calls the kernel. A tile is
active in an exchange if it sends, receives or lends its lane. It sets both base registers, launches its workers on a
routine that exits at once, sets the incoming count, waits at the barrier, and calls its row. Those steps are written
out inside a Repeat, where they run often, and are a subroutine elsewhere. An idle tile sets the bases and announces
itself with `sans`.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ipubuild.backend.codegen import runtime
from ipubuild.backend.codegen.descriptors import Descriptors
from ipubuild.backend.codegen.writer import Writer, template
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.ir.machine_code import ExchangeLink, MovingWords, RepeatLink
from ipubuild.ir.program import Program, ProgramStep
from ipubuild.ir.program_plan import LoopContext
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import lr, m0, m1, m2
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target import memory


@template
def _kernel_call(asm: Assembler) -> None:
    asm.setzi(m0, asm.external("descriptor"))
    asm.call(lr, asm.external("kernel"))


# Outside a Repeat an exchange is short. Inside, where it is stored once and run often, it is quick.
@template
def _short_exchange(asm: Assembler) -> None:
    asm.call(lr, asm.external("prepare_exchange"))
    runtime.run_row(asm, asm.external("row"))


@template
def _short_idle(asm: Assembler) -> None:
    asm.call(lr, asm.external("skip_exchange"))


@template
def _quick_exchange(asm: Assembler) -> None:
    runtime.prepare_exchange(asm, asm.external("exit_at_once"))
    runtime.run_row(asm, asm.external("row"))


@template
def _moving_exchange(asm: Assembler) -> None:
    runtime.prepare_exchange(asm, asm.external("exit_at_once"), asm.external("base"))
    runtime.run_row(asm, asm.external("row"))


@template
def _enter_repeat(asm: Assembler) -> None:
    """A later iteration comes back to the last instruction."""
    asm.setzi(m1, asm.external("later_iterations"))
    asm.setzi(m2, memory.ITERATIONS_LEFT)
    asm.st32(m1, m2, 0)


@template
def _start_iteration(asm: Assembler) -> None:
    asm.setzi(m1, asm.external("table"))
    asm.setzi(m0, asm.external("set_moving_words"))
    asm.call(lr, asm.external("start_iteration"))


@template
def _end_iteration(asm: Assembler) -> None:
    asm.setzi(m2, memory.ITERATIONS_LEFT)
    asm.ld32(m1, m2, 0)
    asm.brnzdec(m1, asm.external("top"))


@template
def _jump(asm: Assembler) -> None:
    asm.bri(asm.external("target"))


class ControlPrograms:
    """If the model leaves tiles unused, the first of them stands for all. They all have one program, at one address."""

    def __init__(
        self, program: Program, descriptors: Descriptors, kernel_address: Mapping[Variant, Ints], address: Ints
    ) -> None:
        self._program, self._descriptors = program, descriptors
        self._kernel_address, self._address = kernel_address, address[: program.tile_count + 1]
        self._labels = runtime.runtime().addresses(memory.ENTRY)
        self._all = np.arange(len(self._address))
        self.writer = Writer(len(self._all))
        self.exchanges: list[ExchangeLink] = []
        self.repeats: list[RepeatLink] = []
        first_call = list(itertools.takewhile(lambda step: step.loop_context.first_call_only, program.steps))
        self._write(first_call, "first_call_done")
        self.entry_offset = 4 * self.writer.length
        """Where the steps of every call start. Those of the first call alone come before."""
        self._write(program.steps[len(first_call) :], "steps_done")

    def _write(self, steps: Sequence[ProgramStep], then: str) -> None:
        for loop_context, group in itertools.groupby(steps, lambda step: step.loop_context):
            if loop_context.loop is None:
                self._steps(list(group))
            else:
                self._repeat(list(group), loop_context)
        self._emit(self._all, _jump(), target=self._labels[then])

    def _repeat(self, steps: list[ProgramStep], loop_context: LoopContext) -> None:
        position = self._emit(self._all, _enter_repeat(), later_iterations=loop_context.iterations - 1)
        top = self._address + 4 * (position + len(_enter_repeat().words) - 1)
        table = self._emit_where(self._program.least_moving_words(steps) > 0, _start_iteration())
        self._steps(steps)
        self._emit(self._all, _end_iteration(), top=top)
        self.repeats.append(RepeatLink(table, MovingWords.joined(self._descriptors.moving[loop_context])))

    def _steps(self, steps: list[ProgramStep]) -> None:
        for step in steps:
            for launch in step.launches:
                tile, descriptor = launch.calls.tile, self._descriptors.of(launch, step.loop_context)
                kernel = self._kernel_address[launch.calls.variant][tile]
                self._emit(tile, _kernel_call(), descriptor=descriptor, kernel=kernel)
            if step.sends:
                self._exchange(step)

    def _exchange(self, step: ProgramStep) -> None:
        active, moving = self._program.active_tiles(step), self._program.moving_messages(step) > 0
        base = np.zeros(len(active), np.int32)
        base[moving] = self._descriptors.zero_word(np.flatnonzero(moving))
        self._emit(np.flatnonzero(moving), _moving_exchange(), base=base[moving])
        self._emit(
            np.flatnonzero(active & ~moving), _short_exchange() if step.loop_context.loop is None else _quick_exchange()
        )
        call = np.where(active, self.writer.length[: len(active)] - 1, -1)
        self._emit(np.append(np.flatnonzero(~active), self._all[len(active) :]), _short_idle())
        self.exchanges.append(ExchangeLink(call.astype(np.int32), base))

    def _emit_where(self, wanted: Bools, code: Code) -> Ints:
        position = np.full(len(wanted), -1, np.int32)
        position[wanted] = self._emit(np.flatnonzero(wanted), code)
        return position

    def _emit(self, tile: Ints, code: Code, **symbols: Ints | int) -> Ints:
        return self.writer.emit(tile, code, **self._labels, **symbols)
