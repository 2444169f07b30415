"""Words to instruction records, by the instruction table."""

import functools
import threading

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.target.instructions.encodings import BUNDLE_BIT, ENCODINGS, NOT_IN_RPT, Encoding
from ipubuild.target.instructions.operands import Kind, register_count
from ipubuild.verify.emulate.operations import meaning_of, slots_of
from ipubuild.verify.emulate.state import INSTRUCTION, Instruction, Reason, Records

CACHE_ENTRIES = 1 << 16

_FORM = np.dtype(
    [
        ("mask", np.int64),
        ("opcode", np.int64),
        ("template", INSTRUCTION),
        # By operand.
        ("pieces", np.int64, (5, 3, 2)),
        *((name, np.int64, 5) for name in ("bits", "dropped_bits", "registers", "is_read", "is_written")),
    ],
    align=True,
)
_ABSENT_M = 1 << 14
_ABSENT_A = 0x3F << 24

_threads = threading.local()


def decode_cache() -> Records:
    """This thread's. An entry is checked against memory at every fetch, so tiles can share it, and patch their code."""
    if not hasattr(_threads, "cache"):
        _threads.cache = np.zeros(CACHE_ENTRIES, INSTRUCTION)
        _threads.cache["word"] = -1
    return _threads.cache


@functools.cache
def forms() -> Records:
    """One for each encoding, and a last that matches any word."""
    records = np.zeros(len(ENCODINGS) + 1, _FORM)
    for record, encoding in zip(records, ENCODINGS, strict=False):
        _describe(record, encoding)
    records["template"]["problem"][-1] = Reason.NO_INSTRUCTION
    return records


def _describe(form: Records, encoding: Encoding) -> None:
    form["mask"], form["opcode"] = encoding.mask, encoding.opcode
    facts = meaning_of(encoding.mnemonic)._asdict() | {
        "slots": slots_of(encoding.mnemonic),
        "is_stepping": encoding.mnemonic.endswith("step"),
        "is_aux": encoding.is_aux,
        "for_workers": encoding.for_workers,
        "for_supervisor": encoding.for_supervisor,
        "fits_rpt": encoding.mnemonic not in NOT_IN_RPT,
        "kinds": Kind.UNSIGNED,
    }
    for name, value in facts.items():
        form["template"][name] = value
    for index, field in enumerate(encoding.fields):
        form["template"]["kinds"][index] = field.kind
        form["pieces"][index, : len(field.pieces)] = field.pieces
        form["registers"][index] = register_count(field.kind) * field.is_register
        for name in "bits", "dropped_bits", "is_read", "is_written":
            form[name][index] = getattr(field, name)


@compiled(allocates=False)
def decode(word: int, forms: Records, cache: Records, entry: int) -> None:
    row = 0
    while word & forms[row].mask != forms[row].opcode:
        row += 1
    form = forms[row]
    cache[entry] = form.template
    instruction = cache[entry]
    instruction.word = word
    for index in range(5):
        value, filled = 0, form.dropped_bits[index]
        for piece in range(3):
            position, bits = form.pieces[index, piece, 0], form.pieces[index, piece, 1]
            value |= (word >> position & (1 << bits) - 1) << filled
            filled += bits
        if instruction.kinds[index] == Kind.SIGNED:
            value -= value >> filled - 1 << filled
        count = form.registers[index]
        instruction.values[index] = value & -count if count else value
        if count:
            _note_registers(instruction, form, index)
    fits_anywhere = instruction.for_workers and instruction.fits_rpt and not instruction.problem
    instruction.is_usual_half = fits_anywhere and word & BUNDLE_BIT != 0


@compiled(allocates=False)
def _note_registers(instruction: Instruction, form: Records, index: int) -> None:
    kind, number = instruction.kinds[index], instruction.values[index]
    registers = (1 << form.registers[index]) - 1 << number + 16 * (kind >= Kind.A)
    if form.is_written[index]:
        if instruction.writes & registers:
            instruction.problem = Reason.DESTINATION_TWICE.value
        instruction.writes |= registers
    if form.is_read[index]:
        instruction.reads |= registers
        is_zero_quad = kind == Kind.A_QUAD and number == 12
        if registers & (_ABSENT_M | _ABSENT_A) and not is_zero_quad and not instruction.problem:
            instruction.problem = Reason.ABSENT_REGISTER.value
