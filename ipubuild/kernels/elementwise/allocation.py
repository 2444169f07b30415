"""Giving values registers. A worker has only four pairs, so values are loaded when needed and spilt to its stack."""

import itertools
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from ipubuild.kernels import abi
from ipubuild.kernels.elementwise.operations import LOAD, STORE, ZERO, Area, Operation, Part, Place, Step, Use, Value
from ipubuild.support.errors import InputError

PAIRS = 4
_QUAD = {Part.QUAD: 0, Part.QUAD_END: 1}
_STACK_SLOTS = range(1, abi.WORKER_STACK_BYTES // 8)
"""Slot 0 carries a value from pass to pass."""


def allocate(steps: Sequence[Step], resident: Mapping[Place, int], pairs: Sequence[int]) -> list[Operation]:
    """The same operations on pairs, with their loads and spills.

    `resident` constants stay in their own pairs. Results take the first of `pairs` that is free, and loads the one
    that has been free for longest, so that they can be moved early.
    """
    allocator = _Allocator(steps, resident, pairs)
    for step in steps:
        allocator.add(step)
    return allocator.operations


def _sources(step: Step) -> list[Value]:
    return list(dict.fromkeys(use.value for operation in step for use in operation.sources if use.value != ZERO))


class _Allocator:
    def __init__(self, steps: Sequence[Step], resident: Mapping[Place, int], pairs: Sequence[int]) -> None:
        self.operations: list[Operation] = []
        self._pairs = pairs
        self._idle = list(reversed(pairs))
        self._pair_of: dict[Value, int] = dict(resident.items())
        self._spilt: dict[Value, Place] = {}
        self._uses: dict[Value, deque[int]] = defaultdict(deque)
        for index, step in enumerate(steps):
            for value in _sources(step):
                self._uses[value].append(index)
        self._wanted = {use.value: _QUAD[use.part] for step in steps for use in step[0].sources if use.part in _QUAD}
        made_by = {step[0].target.value: index for index, step in enumerate(steps) if step[0].target}
        self._awaited = {value: made_by[value] for value in self._wanted if value in made_by}
        """The values that must lie in the quad and are still to be made, with the steps that make them."""

    def add(self, step: Step) -> None:
        needed, target = _sources(step), step[0].target
        for use in step[0].sources:
            if use.part in _QUAD and self._pair_of.get(use.value) != _QUAD[use.part]:
                self._evict(use.value)
                self._load(use.value, self._vacate(_QUAD[use.part]))
        for value in needed:
            if value not in self._pair_of:
                self._load(value, self._choose(value, self._idle, needed))
        pair_of: dict[Value, Value] = {ZERO: ZERO, **self._pair_of}
        for value in needed:
            self._uses[value].popleft()
            self._release_if_dead(value)
        if target:
            pair_of[target.value] = self._take(target.value, self._choose(target.value, self._pairs, []))
            self._release_if_dead(target.value)
        for operation in step:
            sources = tuple(Use(pair_of[use.value], use.part) for use in operation.sources)
            target = operation.target and Use(pair_of[operation.target.value], operation.target.part)
            self.operations.append(operation._replace(target=target, sources=sources))

    def _choose(self, value: Value, order: Sequence[int], kept: Sequence[Value]) -> int:
        """A free pair or, failing that, the one whose value is needed latest."""
        occupants = {pair: other for other, pair in self._pair_of.items() if pair in self._pairs}
        if value in self._wanted and occupants.get(self._wanted[value]) not in kept:
            return self._vacate(self._wanted[value])
        if self._idle:
            last_use = max(self._uses[value], default=0)
            claimed = {self._wanted[other] for other, index in self._awaited.items() if index < last_use}
            return min((pair for pair in order if pair in self._idle), key=claimed.__contains__)
        next_uses = {pair: self._uses[other][0] for pair, other in occupants.items() if other not in kept}
        return self._vacate(max(next_uses, key=next_uses.__getitem__))

    def _vacate(self, pair: int) -> int:
        for value in [value for value, own in self._pair_of.items() if own == pair]:
            self._evict(value)
        return pair

    def _evict(self, value: Value) -> None:
        if value not in self._pair_of:
            return
        pair = self._pair_of.pop(value)
        self._idle.append(pair)
        if not isinstance(value, Place):
            taken = {place.which for place in self._spilt.values()}
            slot = next(itertools.filterfalse(taken.__contains__, _STACK_SLOTS), None)
            if slot is None:
                raise InputError("the expression needs more values at once than a worker's stack holds; split it")
            self._spilt[value] = Place(Area.STACK, slot)
            self.operations.append(Operation(STORE, None, (Use(pair),), self._spilt[value]))

    def _load(self, value: Value, pair: int) -> None:
        place = value if isinstance(value, Place) else self._spilt.pop(value)
        self.operations.append(Operation(LOAD, Use(pair), place=place))
        self._take(value, pair)

    def _take(self, value: Value, pair: int) -> int:
        self._idle.remove(pair)
        self._pair_of[value] = pair
        self._awaited.pop(value, None)
        return pair

    def _release_if_dead(self, value: Value) -> None:
        if not self._uses[value] and self._pair_of[value] in self._pairs:
            self._idle.append(self._pair_of.pop(value))
