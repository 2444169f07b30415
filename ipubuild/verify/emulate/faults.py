"""Telling what stopped a context."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ipubuild.support.arrays import Array
from ipubuild.support.errors import CheckError
from ipubuild.target.instructions.control import Csr
from ipubuild.target.instructions.disassembler import disassemble
from ipubuild.target.instructions.encodings import BUNDLE_BIT
from ipubuild.target.memory import INTERLEAVED_START, SRAM_START
from ipubuild.verify.emulate.memory import element_of
from ipubuild.verify.emulate.state import SUPERVISOR, Context, Reason

_MESSAGES = {
    "INVALID_INSTR": {
        Reason.NO_INSTRUCTION: "the word is no instruction",
        Reason.WRONG_CONTEXT: "this context cannot run it",
        Reason.BAD_BUNDLE: "a bundle is a main instruction and then an aux one, both marked as bundled",
        Reason.SHARED_DESTINATION: "both halves of the bundle write one register",
        Reason.NOT_IN_RPT: "a rpt body holds only bundles, with no branch, rpt, trap or control register",
        Reason.WORKER_ACTIVE: "a worker is still active; put sync 2 before this",
    },
    "INVALID_OP": {
        Reason.DESTINATION_TWICE: "it writes one register twice",
        Reason.BAD_CSR: "a worker has no such control register",
        Reason.BAD_WEIGHT: "a weight register is 0 to 63, and even for ld128putcs",
        Reason.BAD_RPT_BODY: "a rpt body starts at a multiple of 8, and ends before 0x80000",
        Reason.BAD_LAUNCH: "the entry and the base must be multiples of 4, and the entry from 0x4c000 to 0x7fffc",
    },
    "INVALID_PC": {Reason.BAD_PC: "{detail:#x} is not a multiple of 4 from 0x4c000 to 0x7fffc"},
    "INVALID_ADDR": {
        Reason.BAD_ADDRESS: "{access} is not at a multiple of its size from 0x4c000 to 0xe7fff",
        Reason.NOT_INTERLEAVED: "{access} must be in interleaved memory, from 0x80000 on",
    },
    "CONFLICT": {
        Reason.ACCESSES_CLASH: "{earlier_access} and {access} are both in memory element {element}",
        Reason.FETCH_CLASHES: "{access} and the fetch of code at {detail:#x} are both in memory element {element}",
    },
    "FP": {Reason.FLOAT_TRAP: "it raised {flags}, which FP_CTL traps"},
    "TRAP": {Reason.TRAP: "the code asked for a debug stop"},
    # A chip would report none of these.
    "RACE": {
        Reason.TWO_WRITERS: "{other} also wrote the word at {detail:#x}, with no local sync between",
        Reason.WEIGHTS_IN_USE: "weights are loaded and a worker uses the AMP, with no local sync between",
    },
    "UNDEFINED": {
        Reason.ABSENT_REGISTER: "it reads $m14 or one of $a8 to $a13, which do not exist",
        Reason.UNKNOWN_ROUNDING: "only the roundings 0 to 4 are defined",
    },
    "UNMODELLED": {
        Reason.NOT_MODELLED: "the emulator does not run this instruction",
        Reason.UNKNOWN_CSR: "the emulator knows no such control register of the supervisor",
        Reason.UNKNOWN_CHAIN: "only the chains 0 to 3 are known",
        Reason.BAD_AMP_IMMEDIATE: "the AMP's immediate is none of those that the emulator was given",
        Reason.EXCHANGE: "it needs other tiles, and this one runs alone",
    },
    "EXCHANGE": {Reason.OUTSIDE_ROW: "it is in no open host batch, and in no row that is called directly after sync 3"},
    "HOST": {
        Reason.BAD_MUX: "the mux is {detail:#x}, which is not this tile's link to the host",
        Reason.BAD_HOST_SEND: "only a send or a plain sendoff, in both directions, reaches the host",
        Reason.BAD_HEADER: "{detail:#018x} is no header of a packet from this tile",
        Reason.PACKET_OUTSIDE: "the packet at host address {detail:#x} leaves its page, or the host's memory",
        Reason.HEADER_TOO_SOON: "a header comes less than 20 events after that of a write",
        Reason.AFTER_LAST_PACKET: "it sends more after the header that is marked as the last",
    },
    "DEADLOCK": {Reason.WORDS_MISSING: "the count of words from the host stays at {detail:,}, and so never reaches 0"},
    "TIMEOUT": {Reason.OUT_OF_CYCLES: "still running after the budget of {budget:,} cycles"},
}
_FLAGS = ("an invalid operation", "a division by zero", "an overflow")


class Routine(NamedTuple):
    """A stretch of code, which faults name."""

    name: str
    start: int
    end: int
    labels: Mapping[str, int]


class Fault(CheckError):
    """`name` is one of the chip's faults, or one that only an emulator sees. `address` is the instruction's."""

    def __init__(self, name: str, context: str, address: int, kernel: str, instruction: str, problem: str) -> None:
        super().__init__(name, context, address, kernel, instruction, problem)
        self.name, self.context, self.address = name, context, address
        self.kernel, self.instruction, self.problem = kernel, instruction, problem
        self.tile: int | None = None
        """Logical, if the whole chip ran."""

    def __str__(self) -> str:
        who = self.context if self.tile is None else f"{self.context} of tile {self.tile}"
        kernel = f" ({self.kernel})" if self.kernel else ""
        return f"{self.name} in {who} at {self.address:#x}{kernel}, {self.instruction}: {self.problem}"


def fault_at(words: Array, routines: Sequence[Routine], context: int, address: int, name: str, problem: str) -> Fault:
    """`words` is the tile's memory."""
    instruction = _instruction_at(words, address, may_bundle=context != SUPERVISOR)
    return Fault(name, _context_name(context), address, _routine_at(routines, address), instruction, problem)


def _routine_at(routines: Sequence[Routine], address: int) -> str:
    for routine in reversed(routines):
        if routine.start <= address < routine.end:
            before = [(start, label) for label, start in routine.labels.items() if start <= address]
            start, label = max(before, default=(routine.start, "start"))
            return f"{routine.name}, {label} + {address - start}"
    return ""


def _instruction_at(words: Array, address: int, *, may_bundle: bool) -> str:
    if address % 4 or not SRAM_START <= address <= INTERLEAVED_START:
        return "no instruction"
    first, second = words[(address - SRAM_START) // 4 :][:2].tolist()
    is_bundle = may_bundle and first & BUNDLE_BIT
    return f"{{ {disassemble(first)}; {disassemble(second)} }}" if is_bundle else disassemble(first)


def _context_name(number: int) -> str:
    return "the supervisor" if number == SUPERVISOR else f"worker {number}"


def explain(context: Context, reason: Reason, budget: int) -> tuple[str, str]:
    """The fault's name, and what went wrong."""
    name = next(name for name, messages in _MESSAGES.items() if reason in messages)
    trapped = context["raised"] & context["csr"][Csr.FP_CTL]
    facts = {
        "detail": int(context["detail"]) % (1 << 64) if reason == Reason.BAD_HEADER else context["detail"],
        "other": _context_name(context["culprit"]),
        "budget": budget,
        "flags": " and ".join(flag for bit, flag in enumerate(_FLAGS) if trapped >> bit & 1),
    }
    if name in ("INVALID_ADDR", "CONFLICT"):
        elements = [element_of(int(address)) for address in context["addresses"]]
        element = elements[context["culprit"]]
        facts["element"] = element
        facts["access"] = _access(context, context["culprit"])
        facts["earlier_access"] = _access(context, elements.index(element))
    return name, _MESSAGES[name][reason].format_map(facts)


def _access(context: Context, index: int) -> str:
    kind = "store" if context["is_storing"] and index == context["access_count"] - 1 else "load"
    return f"the {kind} of {context['sizes'][index]} bytes at {context['addresses'][index]:#x}"
