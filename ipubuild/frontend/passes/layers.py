"""Finding runs of equal consecutive layers.

A layer is a run of operators that takes one value from before it and hands on its last. Beside that it may read
weights, scalars and state of its own, and values that all the layers share, such as a mask. In a model with a host's
part, it may also have inputs and outputs of its own, such as a cache that the caller keeps.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.ir.data import Random
from ipubuild.ir.graph import HOST_OPS, Node, Op
from ipubuild.ir.host_functions import RESULT
from ipubuild.ir.rules import MAX_ITERATIONS


class Run(NamedTuple):
    """Counted in the chip's operators, without inputs, weights, state and scalars."""

    start: int
    period: int
    iterations: int
    entering: Tensor
    """What the first layer takes."""

    @property
    def end(self) -> int:
        return self.start + self.period * self.iterations


def counterparts(draft: Draft) -> Iterator[list[Tensor]]:
    """The operators that rolling would make one."""
    search = LayerSearch(draft)
    for run in search.runs():
        yield from (search.operators[at : run.end : run.period] for at in range(run.start, run.start + run.period))


def _can_stack(first: Tensor, second: Tensor) -> bool:
    """Random weights can, if they are drawn alike."""
    spreads = [(x.data.deviation, x.data.mean) if isinstance(x.data, Random) else None for x in (first, second)]
    alike = (first.op, first.type) == (second.op, second.type) and len(set(spreads)) == 1
    return alike and first.op in (Op.WEIGHT, Op.SCALAR)


class LayerSearch:
    def __init__(self, draft: Draft) -> None:
        self.operators = operators = [
            x for x in draft.tensors if not x.node.on_host and x.op not in HOST_OPS | {Op.SCALAR}
        ]
        for_tail = [tensor.operands[0] for tensor in draft.tensors if tensor.op == RESULT]
        outputs, has_host = set(draft.outputs.values()), any(tensor.node.on_host for tensor in draft.tensors)
        self._is_output = np.array([tensor in outputs for tensor in operators], bool)
        self.own: set[Tensor] = set()
        """The state and the inputs that were found to belong to one layer."""
        self._position = {tensor: position for position, tensor in enumerate(operators)}
        kinds: dict[Node, int] = {}
        self._kind = np.array([kinds.setdefault(x.node._replace(operands=()), len(kinds)) for x in operators])
        self._last_read = np.arange(len(operators))
        self._uses: dict[Tensor, list[tuple[int, int]]] = defaultdict(list)
        """Of state, and of what the host feeds: each reader's position, and which of its operands it is."""
        at_end = [*for_tail, *(tensor for tensor in outputs if not (has_host and tensor in self._position))]
        for position, operands in enumerate([*(tensor.operands for tensor in operators), at_end]):
            for number, operand in enumerate(operands):
                if operand.op in HOST_OPS and operand.operands:
                    self._uses[operand].append((position, number))
            self._last_read[[self._position[x] for x in operands if x in self._position]] = position

    def runs(self) -> list[Run]:
        """Those that save the most operators, and do not overlap. Of equals, the latest begins with a layer."""
        chosen: list[Run] = []
        for run in sorted(self._candidates(), key=lambda run: (run.period * (1 - run.iterations), -run.start)):
            if all(run.end <= other.start or other.end <= run.start for other in chosen):
                chosen.append(run)
        return sorted(chosen)

    def _candidates(self) -> Iterator[Run]:
        for period in range(1, len(self.operators) // 2 + 1):
            differences = np.concatenate([[0], np.cumsum(self._kind[period:] != self._kind[:-period])])
            runs: dict[int, Run] = {}
            for start in np.flatnonzero(differences[period:] == differences[:-period])[::-1].tolist():
                if self._is_layer(start, period) and (entering := self._entering(start, period)):
                    rest = runs.get(start + period)
                    more = rest.iterations if rest and self._position.get(rest.entering) == start + period - 1 else 1
                    runs[start] = Run(start, period, min(1 + more, MAX_ITERATIONS), entering)
            yield from runs.values()

    def _is_layer(self, start: int, period: int) -> bool:
        """It has a GEMM and caches nothing. Nothing of it is read later but its result, nor that after the next.

        Its result is no output, and its other values are outputs if the next layer's are.
        """
        end = start + period
        closed = all((self._last_read[at : at + period - 1] < at + period).all() for at in (start, end))
        if not closed or self._last_read[end - 1] >= end + period:
            return False
        outputs, next_outputs = (self._is_output[at : at + period - 1] for at in (start, end))
        if self._is_output[end - 1] or not np.array_equal(outputs, next_outputs):
            return False
        ops = {tensor.op for tensor in self.operators[start:end]}
        return bool(ops & {Op.GEMM, Op.ATTENTION}) and Op.CACHED not in ops

    def _entering(self, start: int, period: int) -> Tensor | None:
        """What a layer reads where the next reads its result, if that is all that they differ in but for weights."""
        end, found = start + period, set()
        for first, second in zip(self.operators[start:end], self.operators[end : end + period], strict=True):
            if len(first.operands) != len(second.operands):
                return None
            for earlier, later in zip(first.operands, second.operands, strict=True):
                if self._position.get(earlier, -1) >= start:
                    agree = self._position.get(later) == self._position[earlier] + period
                elif self._position.get(later) == end - 1:
                    found.add(earlier)
                    agree = earlier.type == later.type and earlier.op != Op.SCALAR
                elif earlier in self._uses and earlier is not later:
                    agree = self._are_own(earlier, later, start, period)
                else:
                    agree = earlier is later or _can_stack(earlier, later)
                if not agree:
                    return None
        return found.pop() if len(found) == 1 else None

    def _are_own(self, earlier: Tensor, later: Tensor, start: int, period: int) -> bool:
        """Whether a layer and the next each have one to themselves, and use them alike."""
        uses, kinds = self._uses[earlier], {(x.op, x.type, *(y.dtype for y in x.operands)) for x in (earlier, later)}
        alike = [(position + period, number) for position, number in uses] == self._uses.get(later)
        if found := alike and len(kinds) == 1 and all(start <= position < start + period for position, _ in uses):
            self.own |= {earlier, later}
        return found
