"""The frame of every rowwise kernel: its supervisor, and the two ways for workers to go through rows.

A kernel is written once, as the work on one row, and is emitted for both. In a `Solo` each worker takes whole rows.
In a `Team` all six share each row, and a new launch follows wherever they need each other's results. Their registers
survive from one launch to the next. `ir/row_shares.py` says which rows go which way.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ipubuild.ir.code import Code
from ipubuild.ir.kernels import FP8, Variant
from ipubuild.ir.row_shares import Shares
from ipubuild.kernels import abi
from ipubuild.kernels.assembler.builder import Assembler, Emitted
from ipubuild.kernels.assembler.registers import M, a0, a0_1, a1, a6_7, lr, m0, m1, m2, m3, m11, mvertex_base, mzero
from ipubuild.support.arrays import Ints
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.operands import Register

worker, row, spare = m0, m1, m11
"""In a team, `worker` is four times the worker's number. The crew may change `spare` whenever it emits code."""

CLEAR_ACCUMULATORS = 8
"""For `$FP_CLR`."""
LAST_WORKER = 4 * (abi.WORKERS - 1)
_LOCAL_SYNC = 2
_FP8_1_4_3 = 3
_BOUNDS = tuple(f"bound{index}" for index in range(abi.WORKERS + 1))
CREW_WORDS = ("rows", "shared_rows", "solo_rows", *_BOUNDS)


def crew_words(rows: Any, shares: Shares, end: Any) -> dict[str, Any]:
    """The descriptor's words that all crews read. `end` is the step at which a row ends."""
    values = rows, shares.shared_rows, rows - shares.shared_rows, *shares.bounds, end
    return dict(zip(CREW_WORDS, values, strict=True))


def ordered(names: Sequence[str], words: Mapping[str, Any]) -> Ints:
    return abi.words_by_call(*(words[name] for name in names))


class Combiner(NamedTuple):
    """The mnemonics that combine two statistics, in pairs of registers and in single ones."""

    pairs: str
    singles: str


SUM = Combiner("f32v2add", "f32add")


class Crew:
    row_step: int

    def __init__(self, asm: Assembler, variant: Variant, words: Sequence[str]) -> None:
        self.asm, self.variant, self._words = asm, variant, words
        self.operand_count = len(variant.kernel.operand_bytes(variant, *[1] * variant.kernel.argument_count))

    def index(self, word: str) -> int:
        return self.operand_count + self._words.index(word)

    def load(self, register: Register, word: str) -> Emitted:
        return self.asm.ld32(register, mvertex_base, mzero, self.index(word))

    def load_address(self, register: Register, operand: int) -> Emitted:
        return self.asm.ld32(register, mvertex_base, mzero, operand)

    def combine(self, combiner: Combiner) -> None:
        """Make `$a0` the statistic of the whole row. It may change `$a1`, `$a6` and `$a7`."""

    def store_once(self, store: Callable[[], object]) -> None:
        """Only one of the workers that have a row may write its statistics."""
        store()


Work = Callable[[Crew], None]


class Solo(Crew):
    row_step = abi.WORKERS

    def run(self, prepare: Work, work: Work) -> None:
        asm, rows = self.asm, worker
        asm.label("solo")
        asm.get(row, Csr.WSR)
        asm.and_(row, row, 7)
        if "shared_rows" in self._words:
            self.load(spare, "shared_rows")
            asm.add(row, row, spare)
        self.load(rows, "rows")
        asm.cmpult(spare, row, rows)
        asm.brz(spare, "solo_done")
        prepare(self)
        asm.align()
        asm.label("solo_row")
        work(self)
        asm.add(row, row, self.row_step)
        asm.cmpult(spare, row, rows)
        asm.brnz(spare, "solo_row")
        asm.label("solo_done")
        asm.exitz(mzero)


class Team(Crew):
    row_step = 1

    def __init__(self, asm: Assembler, variant: Variant, words: Sequence[str]) -> None:
        super().__init__(asm, variant, words)
        self.later_launches: list[str] = []
        self._scratch = asm.external(abi.SCRATCH)

    def run(self, prepare: Work, work: Work) -> None:
        asm = self.asm
        asm.label("team")
        asm.get(worker, Csr.WSR)
        asm.and_(worker, worker, 7)
        asm.shl(worker, worker, 2)
        asm.zero(row)
        prepare(self)
        asm.label("team_row")
        work(self)
        asm.add(row, row, self.row_step)
        asm.exitz(mzero)

    def load_bounds(self, start: Register, end: Register) -> None:
        """The steps of a row that are this worker's."""
        self.asm.ld32(start, mvertex_base, worker, self.index("bound0"))
        self.asm.ld32(end, mvertex_base, worker, self.index("bound1"))

    def combine(self, combiner: Combiner) -> None:
        """Each use has its own part of the scratch, since a fast worker writes the next while a slow one reads."""
        asm, launch = self.asm, len(self.later_launches)
        asm.setzi(spare, self._scratch + 4 * abi.WORKERS * launch)
        asm.st32(a0, spare, worker, 0)
        asm.exitz(mzero)
        self.later_launches.append(str(asm.label(f"team_launch{launch + 1}")))
        asm.ld64(a0_1, spare, mzero, 0)
        asm.ld64(a6_7, spare, mzero, 1)
        asm.ld64(a6_7, spare, mzero, 2) | asm.emit(combiner.pairs, a0_1, a0_1, a6_7)
        asm.emit(combiner.pairs, a0_1, a0_1, a6_7)
        asm.emit(combiner.singles, a0, a0, a1)

    def store_once(self, store: Callable[[], object]) -> None:
        self.asm.cmpeq(spare, worker, LAST_WORKER)
        with self.asm.rpt(spare):
            store()


def kernel(variant: Variant, words: Sequence[str], prepare: Work, work: Work) -> Code:
    """`prepare` runs once, with `row` set to a worker's first, and `work` then runs for each row."""
    rehearsal = Team(Assembler(), variant, words)
    rehearsal.run(prepare, work)
    asm = Assembler()
    _supervise(Crew(asm, variant, words), rehearsal.later_launches)
    Team(asm, variant, words).run(prepare, work)
    Solo(asm, variant, words).run(prepare, work)
    return asm.code()


def solo_kernel(variant: Variant, words: Sequence[str], prepare: Work, work: Work) -> Code:
    """For work that is too short to share."""
    asm = Assembler()
    asm.setzi(m1, "solo")
    _launch(asm, m1)
    asm.br(lr)
    Solo(asm, variant, words).run(prepare, work)
    return asm.code()


def _supervise(crew: Crew, later_launches: list[str]) -> None:
    asm, descriptor, shared_rows, solo_rows, team, solo = crew.asm, m0, m1, m2, m3, M[4]
    later, fp8_format, fp8_scale = M[5 : 5 + len(later_launches)], M[8], M[9]
    casts = crew.variant.result is FP8
    if casts:
        asm.setzi(fp8_format, _FP8_1_4_3)
        asm.setzi(fp8_scale, -crew.variant.scale % 64)
    asm.ld32(shared_rows, descriptor, mzero, crew.index("shared_rows"))
    asm.ld32(solo_rows, descriptor, mzero, crew.index("solo_rows"))
    for register, label in zip((team, solo, *later), ("team", "solo", *later_launches), strict=True):
        asm.setzi(register, label)
    if casts:
        asm.put(Csr.FP_INFMT, fp8_format)
        asm.put(Csr.FP_ISCL, fp8_scale)
    asm.brz(shared_rows, "launch_solo")
    asm.label("launch_team")
    asm.runall(team, descriptor, 0)
    asm.add(shared_rows, shared_rows, -1)
    asm.setzi(team, "team_row")
    asm.sync(_LOCAL_SYNC)
    for entry in later:
        _launch(asm, entry)
    asm.brnz(shared_rows, "launch_team")
    asm.brnz(solo_rows, "launch_solo")
    asm.br(lr)
    asm.label("launch_solo")
    _launch(asm, solo)
    asm.br(lr)


def _launch(asm: Assembler, entry: Register) -> None:
    asm.runall(entry, m0, 0)
    asm.sync(_LOCAL_SYNC)
