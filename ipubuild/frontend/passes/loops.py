"""Rolling loops: equal consecutive layers become one Repeat, whose weights and state are stacked.

A layer is a run of operators that takes one value from before it and hands on its last. Beside that it may read
weights, scalars and state of its own, and values that all the layers share, such as a mask.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.ir.data import Random, stored_as
from ipubuild.ir.graph import HOST_OPS, Loop, Node, Op
from ipubuild.ir.rules import MAX_ITERATIONS


class _Run(NamedTuple):
    """Counted in the chip's operators, without inputs, weights, state and scalars."""

    start: int
    period: int
    iterations: int
    entering: Tensor
    """What the first layer takes."""

    @property
    def end(self) -> int:
        return self.start + self.period * self.iterations


def rolled(draft: Draft) -> Draft:
    rebuild, operators, tail = Rebuild(draft), _operators(draft), draft.graph().tail()
    for tensor in draft.tensors:
        if tensor.index in tail:
            continue
        if tensor.node.on_host or tensor.op == Op.INPUT:
            rebuild.copy(tensor)
    done = 0
    for run in _Search(operators, list(draft.chip_outputs().values())).runs():
        for tensor in operators[done : run.start]:
            rebuild.copy(tensor)
        _roll(rebuild, run.entering, [operators[at : at + run.period] for at in range(run.start, run.end, run.period)])
        done = run.end
    for tensor in (*operators[done:], *(draft.tensors[index] for index in sorted(tail))):
        rebuild.copy(tensor)
    return rebuild.finish()


def counterparts(draft: Draft) -> Iterator[list[Tensor]]:
    """The operators that rolling would make one."""
    operators = _operators(draft)
    for run in _Search(operators, list(draft.chip_outputs().values())).runs():
        yield from (operators[at : run.end : run.period] for at in range(run.start, run.start + run.period))


def _operators(draft: Draft) -> list[Tensor]:
    return [x for x in draft.tensors if not x.node.on_host and x.op not in HOST_OPS | {Op.SCALAR}]


def _roll(rebuild: Rebuild, entering: Tensor, layers: list[list[Tensor]]) -> None:
    stacks, first_result = dict[tuple[Tensor, ...], Tensor](), layers[0][-1]

    def operand(*by_layer: Tensor) -> Tensor:
        first, second, *_ = by_layer
        if second is first_result:
            return carry
        differ = {tensor.node if tensor.op == Op.SCALAR else tensor for tensor in by_layer}
        if first.op not in (Op.WEIGHT, Op.SCALAR, Op.STATE) or len(differ) == 1:
            return rebuild.of(first)
        if by_layer not in stacks:
            stacks[by_layer] = rebuild.add(f"{first.name}/now", Op.EACH, [_stacked(rebuild, by_layer)], first.type)
        return stacks[by_layer]

    before, name = rebuild.of(entering), f"layers_{len(rebuild.new.loops)}"
    carry = rebuild.add(f"{name}/carry", Op.CARRY, [before], entering.type)
    for same in zip(*layers, strict=True):
        rebuild.copy(same[0], map(operand, *(tensor.operands for tensor in same)))
    result = rebuild.add(f"{name}/yield", Op.YIELD, [carry, rebuild.became[first_result]], entering.type)
    rebuild.became[layers[-1][-1]] = result
    rebuild.new.loops.append(Loop(carry.index, result.index + 1, len(layers)))


def _stacked(rebuild: Rebuild, by_layer: tuple[Tensor, ...]) -> Tensor:
    first = by_layer[0]
    values = first.data if isinstance(first.data, Random) else np.stack(list(map(_values, by_layer)))
    stacked = first.type._replace(shape=(len(by_layer), *first.shape))
    inputs = [rebuild.of(given) for tensor in by_layer for given in tensor.operands]
    return rebuild.add(first.name, Op.STATE if first.op == Op.STATE else Op.WEIGHT, inputs, stacked, data=values)


def _values(tensor: Tensor) -> np.ndarray:
    if tensor.op == Op.SCALAR:
        return stored_as(np.full(tensor.shape, tensor.attributes.value), tensor.type.precision, tensor.name)
    return np.asarray(tensor.data)


def _can_stack(first: Tensor, second: Tensor) -> bool:
    """Random weights can, if they are drawn alike."""
    spreads = [(x.data.deviation, x.data.mean) if isinstance(x.data, Random) else None for x in (first, second)]
    alike = (first.op, first.type) == (second.op, second.type) and len(set(spreads)) == 1
    return alike and first.op in (Op.WEIGHT, Op.SCALAR)


class _Search:
    def __init__(self, operators: list[Tensor], outputs: list[Tensor]) -> None:
        self._operators = operators
        self._position = {tensor: position for position, tensor in enumerate(operators)}
        kinds: dict[Node, int] = {}
        self._kind = np.array([kinds.setdefault(x.node._replace(operands=()), len(kinds)) for x in operators])
        self._last_read = np.arange(len(operators))
        self._state_uses: dict[Tensor, list[tuple[int, int]]] = defaultdict(list)
        """Each reader's position, and which of its operands the state is."""
        for position, operands in enumerate([*(tensor.operands for tensor in operators), outputs]):
            for number, operand in enumerate(operands):
                if operand.op == Op.STATE:
                    self._state_uses[operand].append((position, number))
            self._last_read[[self._position[x] for x in operands if x in self._position]] = position

    def runs(self) -> list[_Run]:
        """Those that save the most operators, and do not overlap. Of equals, the latest begins with a layer."""
        chosen: list[_Run] = []
        for run in sorted(self._candidates(), key=lambda run: (run.period * (1 - run.iterations), -run.start)):
            if all(run.end <= other.start or other.end <= run.start for other in chosen):
                chosen.append(run)
        return sorted(chosen)

    def _candidates(self) -> Iterator[_Run]:
        for period in range(1, len(self._operators) // 2 + 1):
            differences = np.concatenate([[0], np.cumsum(self._kind[period:] != self._kind[:-period])])
            runs: dict[int, _Run] = {}
            for start in np.flatnonzero(differences[period:] == differences[:-period])[::-1].tolist():
                if self._is_layer(start, period) and (entering := self._entering(start, period)):
                    rest = runs.get(start + period)
                    more = rest.iterations if rest and self._position.get(rest.entering) == start + period - 1 else 1
                    runs[start] = _Run(start, period, min(1 + more, MAX_ITERATIONS), entering)
            yield from runs.values()

    def _is_layer(self, start: int, period: int) -> bool:
        """It has a GEMM and caches nothing. Nothing of it is read later but its result, nor that after the next."""
        end = start + period
        closed = all((self._last_read[at : at + period - 1] < at + period).all() for at in (start, end))
        if not closed or self._last_read[end - 1] >= end + period:
            return False
        ops = {tensor.op for tensor in self._operators[start:end]}
        return bool(ops & {Op.GEMM, Op.ATTENTION}) and Op.CACHED not in ops

    def _entering(self, start: int, period: int) -> Tensor | None:
        """What a layer reads where the next reads its result, if that is all that they differ in but for weights."""
        end, found = start + period, set()
        for first, second in zip(self._operators[start:end], self._operators[end : end + period], strict=True):
            if len(first.operands) != len(second.operands):
                return None
            for earlier, later in zip(first.operands, second.operands, strict=True):
                if self._position.get(earlier, -1) >= start:
                    agree = self._position.get(later) == self._position[earlier] + period
                elif self._position.get(later) == end - 1:
                    found.add(earlier)
                    agree = earlier.type == later.type and earlier.op != Op.SCALAR
                elif earlier.op == Op.STATE and earlier is not later:
                    agree = self._are_own_states(earlier, later, start, period)
                else:
                    agree = earlier is later or _can_stack(earlier, later)
                if not agree:
                    return None
        return found.pop() if len(found) == 1 else None

    def _are_own_states(self, earlier: Tensor, later: Tensor, start: int, period: int) -> bool:
        """Whether a layer and the next each have one to themselves, and use them alike."""
        uses = self._state_uses[earlier]
        alike = [(position + period, number) for position, number in uses] == self._state_uses[later]
        return alike and earlier.type == later.type and all(start <= position < start + period for position, _ in uses)
