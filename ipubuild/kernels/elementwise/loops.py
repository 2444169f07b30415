"""A variant's loops, slot by slot. `cost.py` counts the slots, and `code.py` emits them."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ipubuild.ir.arithmetic import computes_in_f16
from ipubuild.ir.kernels import FP8, Variant
from ipubuild.kernels.elementwise.allocation import PAIRS, allocate
from ipubuild.kernels.elementwise.lowering import Lowering, lower
from ipubuild.kernels.elementwise.operations import LOAD, STORE, ZERO, Area, Operation, Place, Use
from ipubuild.target.instructions.control import Csr

MAX_RPT_BUNDLES = 256

_SLOTS = {"f32div": 3, "f32exp": 3, "f32sqrt": 5, "f32sigm": 5, "f32tanh": 5, "f32ln": 6, "f16v2exp": 19 / 8}
"""Every other instruction takes one."""
_TYPICAL_PASSES = 8
_SPARE_PAIRS = 2
"""How many can hold constants. An instruction may need the other two."""
_MAX_OVERLAP = 10
"""How many operations of the next pass may run beside the end of this one."""
_SHORT_BODY = 24
"""Only a body of up to this many operations gains enough from a slot saved to be worth a search."""


class Bundle(NamedTuple):
    main: Operation | None
    aux: Operation | None


class Loop(NamedTuple):
    """It runs `constants` once, and for each stretch of elements `prologue` and then `body` for each pass."""

    elements: int
    """In one pass."""
    controls: dict[Csr, int]
    constants: list[Operation]
    prologue: list[Bundle]
    body: list[Bundle]

    @property
    def fits_rpt(self) -> bool:
        return len(self.body) <= MAX_RPT_BUNDLES

    @property
    def leads(self) -> dict[int, int]:
        """By operand that the prologue reads ahead in: how many bytes its pointer is ahead when the loop ends."""
        first_places = {place.which: place for place in reversed(operand_places(self.body))}
        return {which: place.position * place.size_bytes for which, place in first_places.items() if place.position}


class Loops(NamedTuple):
    wide: Loop
    narrow: Loop | None
    """With half as many elements in a pass, if a legal size can leave that many over."""


@functools.lru_cache(maxsize=1024)
def loops_of(variant: Variant) -> Loops:
    narrow = 4 // min(variant.precision.size_bytes, variant.result.size_bytes)
    in_f16 = 8 if variant.result is FP8 else 4
    wide = in_f16 if computes_in_f16(variant) else max(narrow, 2)
    return Loops(_best_loop(variant, wide), _best_loop(variant, narrow) if narrow < wide else None)


def slots(bundles: Sequence[Bundle]) -> float:
    return sum(_SLOTS.get(aux.mnemonic, 1) if aux else 1 for _, aux in bundles)


def operand_places(bundles: Sequence[Bundle]) -> list[Place]:
    return [main.place for main, _ in bundles if main and main.place and main.place.area is Area.OPERAND]


def _best_loop(variant: Variant, elements: int) -> Loop:
    def typical_slots(loop: Loop) -> float:
        return len(loop.constants) + slots(loop.prologue) + _TYPICAL_PASSES * slots(loop.body)

    return min(_candidates(lower(variant, elements)), key=typical_slots)


def _candidates(lowering: Lowering) -> Iterator[Loop]:
    """They differ in their registers, and in how much of a pass runs during the one before."""
    values = dict.fromkeys(use.value for step in lowering.body for use in step[0].sources if use.value != ZERO)
    constants = [value for value in values if isinstance(value, Place) and value.area is Area.CONSTANT]
    is_short = len(lowering.body) <= _SHORT_BODY
    for kept, direction in itertools.product(range(min(len(constants), _SPARE_PAIRS) + 1), (1, -1)):
        resident = {place: PAIRS - 1 - index for index, place in enumerate(constants[:kept])}
        loads = [Operation(LOAD, Use(pair), place=place) for place, pair in resident.items()]
        pairs = range(PAIRS - kept)[::direction]
        primer, body = allocate(lowering.primer, resident, pairs), allocate(lowering.body, resident, pairs)
        first_result = next(index for index, step in enumerate(body) if step.place and step.place.is_result)
        for overlap in range(min(first_result, _MAX_OVERLAP) + 1 if is_short else 1):
            early = body[:overlap]
            rotated = [*body[overlap:], *(_in_next_pass(operation, lowering) for operation in early)]
            yield Loop(lowering.elements, lowering.controls, loads, _bundled([*primer, *early]), _bundled(rotated))
        if not is_short:
            return


def accesses_per_pass(variant: Variant, elements: int, place: Place) -> int:
    return elements * (variant.result if place.is_result else variant.precision).size_bytes // place.size_bytes


def _in_next_pass(operation: Operation, lowering: Lowering) -> Operation:
    place = operation.place
    if not place or place.area is not Area.OPERAND:
        return operation
    position = place.position + accesses_per_pass(lowering.variant, lowering.elements, place)
    return operation._replace(place=place._replace(position=position))


def _bundled(operations: Sequence[Operation]) -> list[Bundle]:
    """Each operation takes the first free half of a bundle that what it depends on allows."""
    main: dict[int, Operation] = {}
    aux: dict[int, Operation] = {}
    written: dict[Hashable, int] = defaultdict(lambda: -1)
    read: dict[Hashable, int] = defaultdict(int)
    for operation in operations:
        reads, writes = _resources(operation)
        # Both halves of a bundle read before either writes.
        slot = max([written[resource] + 1 for resource in reads + writes] + [read[resource] for resource in writes])
        unit = main if operation.place else aux
        while slot in unit:
            slot += 1
        unit[slot] = operation
        for resource in reads:
            read[resource] = max(read[resource], slot)
        written.update(dict.fromkeys(writes, slot))
    return [Bundle(main.get(slot), aux.get(slot)) for slot in sorted(main.keys() | aux.keys())]


def _resources(operation: Operation) -> tuple[list[Hashable], list[Hashable]]:
    """What it reads, and what it writes."""
    reads: list[Hashable] = [use.value for use in operation.sources]
    writes: list[Hashable] = [operation.target.value] if operation.target else []
    match operation.place:
        case None:  # Aux instructions keep their order, since some use the accumulators.
            writes.append("accumulators")
        case Place(Area.OPERAND, which):  # Each access moves the operand's pointer.
            writes.append((Area.OPERAND, which))
        case place:
            (writes if operation.mnemonic == STORE else reads).append(place)
    return reads, writes
