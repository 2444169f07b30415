"""Finding the loop: equal consecutive layers become one Repeat, whose weights are stacked.

A layer is a run of operators that takes one value from before it and hands on its last. Beside that it may read
weights of its own, and values that all the layers share, such as a mask.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.ir.graph import HOST_OPS, Graph, Node, Op
from ipubuild.ir.model import Model
from ipubuild.ir.rules import MAX_ITERATIONS


class _Run(NamedTuple):
    """Counted in operators, without inputs and weights."""

    start: int
    period: int
    iterations: int
    entering: int
    """The node that the first layer takes."""

    @property
    def end(self) -> int:
        return self.start + self.period * self.iterations


def rolled(model: Model) -> Model:
    graph, new = model.graph, Rebuild(model)
    operators = [index for index, node in enumerate(graph.nodes) if node.op not in HOST_OPS]
    for index, node in enumerate(graph.nodes):
        if node.op is Op.INPUT:
            new.copy(index)
    done = 0
    for run in _Search(graph, operators).runs():
        for index in operators[done : run.start]:
            new.copy(index)
        layers = np.reshape(operators[run.start : run.end], (run.iterations, run.period))
        _roll(new, run.entering, layers.tolist())
        done = run.end
    for index in operators[done:]:
        new.copy(index)
    return new.finish()


def _roll(new: Rebuild, entering: int, layers: list[list[int]]) -> None:
    model, stacks = new.model, dict[tuple[int, ...], int]()
    nodes, names = model.graph.nodes, model.names.nodes

    def operand(by_layer: tuple[int, ...]) -> int:
        first = nodes[by_layer[0]]
        if by_layer[1] == layers[0][-1]:
            return carry
        if first.op is not Op.WEIGHT or len(set(by_layer)) == 1:
            return new.of(by_layer[0])
        if by_layer not in stacks:
            values, name = np.stack([np.asarray(model.data[it]) for it in by_layer]), names[by_layer[0]]
            whole = new.add(first._replace(type=first.type._replace(shape=values.shape)), name, values)
            stacks[by_layer] = new.add(Node(Op.EACH, (whole,), first.type), f"{name}/now")
        return stacks[by_layer]

    before, name = new.of(entering), f"layers_{len(new.draft.loops)}"
    new.draft.open(len(layers))
    carry = new.add(Node(Op.CARRY, (before,), nodes[entering].type), f"{name}/carry")
    for same in zip(*layers, strict=True):
        new.copy(same[0], map(operand, zip(*(nodes[it].operands for it in same), strict=True)))
    successor = Node(Op.YIELD, (carry, new.became[layers[0][-1]]), nodes[entering].type)
    new.became[layers[-1][-1]] = new.add(successor, f"{name}/yield")
    new.draft.close()


class _Search:
    def __init__(self, graph: Graph, operators: list[int]) -> None:
        self._graph, self._nodes = graph, [graph.nodes[it] for it in operators]
        self._position = {index: position for position, index in enumerate(operators)}
        kinds: dict[Node, int] = {}
        self._kind = np.array([kinds.setdefault(it._replace(operands=()), len(kinds)) for it in self._nodes])
        self._last_read = np.arange(len(operators))
        for position, operands in enumerate([*(it.operands for it in self._nodes), graph.outputs]):
            self._last_read[[self._position[it] for it in operands if it in self._position]] = position

    def runs(self) -> list[_Run]:
        """Those that save the most operators, and do not overlap. Of equals, the latest begins with a layer."""
        chosen: list[_Run] = []
        for run in sorted(self._candidates(), key=lambda it: (it.period * (1 - it.iterations), -it.start)):
            if all(run.end <= it.start or it.end <= run.start for it in chosen):
                chosen.append(run)
        return sorted(chosen)

    def _candidates(self) -> Iterator[_Run]:
        for period in range(1, len(self._nodes) // 2 + 1):
            differences = np.concatenate([[0], np.cumsum(self._kind[period:] != self._kind[:-period])])
            runs: dict[int, _Run] = {}
            for start in np.flatnonzero(differences[period:] == differences[:-period])[::-1].tolist():
                if self._is_layer(start, period) and (entering := self._entering(start, period)) is not None:
                    rest = runs.get(start + period)
                    more = rest.iterations if rest and self._position.get(rest.entering) == start + period - 1 else 1
                    runs[start] = _Run(start, period, min(1 + more, MAX_ITERATIONS), entering)
            yield from runs.values()

    def _is_layer(self, start: int, period: int) -> bool:
        """It has a GEMM. Nothing of it is read later but its result, nor that after the next."""
        end, nodes = start + period, self._nodes
        closed = all((self._last_read[at : at + period - 1] < at + period).all() for at in (start, end))
        return (
            closed
            and self._last_read[end - 1] < end + period
            and any(it.op in (Op.GEMM, Op.ATTENTION) for it in nodes[start:end])
        )

    def _entering(self, start: int, period: int) -> int | None:
        """What a layer reads where the next reads its result, if that is all that they differ in but for weights."""
        end, nodes, found = start + period, self._graph.nodes, set()
        for first, second in zip(self._nodes[start:end], self._nodes[end : end + period], strict=True):
            if len(first.operands) != len(second.operands):
                return None
            for a, b in zip(first.operands, second.operands, strict=True):
                if self._position.get(a, -1) >= start:
                    agree = self._position.get(b) == self._position[a] + period
                elif self._position.get(b) == end - 1:
                    found.add(a)
                    agree = nodes[a].type == nodes[b].type
                else:
                    agree = a == b or (nodes[a].op is Op.WEIGHT and nodes[a] == nodes[b])
                if not agree:
                    return None
        return found.pop() if len(found) == 1 else None
