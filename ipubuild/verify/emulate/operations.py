"""What each mnemonic means to the emulator: the family that runs it, its operation there, and its slots."""

import enum
import re
from typing import Any, NamedTuple, cast

from ipubuild.target.instructions.encodings import EXCHANGE


class Family(enum.IntEnum):
    NOT_MODELLED = 0
    INTEGER = enum.auto()
    BITS = enum.auto()
    ACCESS = enum.auto()
    PACE = enum.auto()
    WEIGHTS = enum.auto()
    BRANCH = enum.auto()
    EXIT = enum.auto()
    CONTROL = enum.auto()
    EXCHANGE = enum.auto()
    ARITHMETIC = enum.auto()
    CHOICE = enum.auto()
    ACROSS = enum.auto()
    FUNCTION = enum.auto()
    CAST = enum.auto()
    SUM = enum.auto()
    CHAIN = enum.auto()
    AMP = enum.auto()


_PERMUTATIONS = {
    # The bytes of the result, lowest first. 0 to 7 are those of b, and 8 to f those of c.
    "sort4x16lo": "0189",
    "sort4x16hi": "23ab",
    "roll16": "2389",
    "sort4x32lo": "012389ab",
    "sort4x32hi": "4567cdef",
    "roll32": "456789ab",
    "shuf8x8lo": "0819",
    "shuf8x8hi": "2a3b",
    "sort8x8lo": "028a",
    "sort8x8hi": "139b",
    "roll8l": "389a",
    "roll8r": "1238",
    "sort8": "0213",
    "swap8": "1032",
}
_PLAIN = {
    Family.INTEGER: "add sub mul min max abs shl shr shrs cmpeq cmpne cmpslt cmpult movz clz cms popc bitrev8 atom",
    Family.BITS: "setzi and andc or xor xnor not",
    Family.PACE: "tapack ld2x64pace ld64a32pace ld64b16pace ldst64pace ld2xst64pace st64pace",
    Family.BRANCH: "br bri brz brnz brneg brpos brnzdec call",
    Family.EXIT: "exitz exitnz exitneg exitpos",
    Family.CONTROL: "rpt run runall sync get put uget uput trap urand32 urand64",
}
_AFTER_A_FLOAT_PREFIX = {
    Family.ARITHMETIC: "add sub mul absadd",
    Family.CHOICE: "max min absmax clamp cmpeq cmpne cmplt cmple cmpgt cmpge",
    Family.ACROSS: "sum maxc",
    Family.FUNCTION: "div oox sqrt oorx exp exp2 ln log2 tanh sigm int",
    Family.CAST: "tof32 tof16 tof8 fromi32 fromui32 toi32 toui32 sufromui",
    Family.SUM: "acc absacc sqacc mac aop cmac",
    Family.CHAIN: "gacc mix axpy gina istacc stacc",
    Family.AMP: "hihov4amp hihoamp sisoamp sihoamp sisov2amp",
}
_SHARED = "permute load load_signed load_spread store store_indexed"
_NAMES = " ".join([*_PLAIN.values(), *_AFTER_A_FLOAT_PREFIX.values(), _SHARED]).upper().split()

Op = cast(Any, enum.IntEnum)("Op", list(dict.fromkeys(_NAMES)), module=__name__)
"""Every name above, in capitals. `ADD` serves integers and floats alike; the family tells them apart."""

_WORKER_SLOTS = {
    2: "get",
    3: "f32div f32oox f32exp f32exp2",
    4: "f32oorx",
    5: "f32sqrt f32sigm f32tanh",
    6: "f32ln f32log2",
}
_ACCESSES = {
    "ld": Op.LOAD,
    "ldz": Op.LOAD,
    "lds": Op.LOAD_SIGNED,
    "ldb": Op.LOAD_SPREAD,
    "st": Op.STORE,
    "stm": Op.STORE_INDEXED,
}


class Meaning(NamedTuple):
    family: Family
    operation: int = 0
    bits: int = 0
    lanes: int = 1
    pattern: int = 0
    """Of a permutation: a hexadecimal digit for each byte of the result, lowest first."""


def slots_of(mnemonic: str) -> int:
    """For a worker, unless the operands change it."""
    return next((slots for slots, names in _WORKER_SLOTS.items() if mnemonic in names.split()), 1)


def meaning_of(mnemonic: str) -> Meaning:
    if pattern := _PERMUTATIONS.get(mnemonic):
        return Meaning(Family.BITS, Op.PERMUTE, 8, len(pattern), int(pattern[::-1], 16))
    if access := re.fullmatch(r"(ld[zsb]?|stm?)(\d+)(step)?", mnemonic):
        return Meaning(Family.ACCESS, _ACCESSES[access[1]], int(access[2]))
    if weights := re.fullmatch(r"ld(\d+)putcs", mnemonic):
        return Meaning(Family.WEIGHTS, Op.LOAD, int(weights[1]))
    if floats := re.fullmatch(r"f(32|16|8)(?:v(\d))?(.*)", mnemonic):
        bits, lanes, suffix = floats.groups("1")
        return _among(_AFTER_A_FLOAT_PREFIX, suffix)._replace(bits=int(bits), lanes=int(lanes))
    if mnemonic != "sync" and any(encoding.mnemonic == mnemonic for encoding in EXCHANGE):
        return Meaning(Family.EXCHANGE)
    return _among(_PLAIN, re.sub(r"^(and|andc|or|not)64$", r"\1", mnemonic))


def _among(families: dict[Family, str], name: str) -> Meaning:
    found = (Meaning(family, Op[name.upper()]) for family, names in families.items() if name in names.split())
    return next(found, Meaning(Family.NOT_MODELLED))
