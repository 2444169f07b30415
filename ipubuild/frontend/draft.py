"""A graph under construction: its nodes, their names, and which values may be used where."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ipubuild.ir.data import Data
from ipubuild.ir.graph import HOST_OPS, Loop, Node, Op
from ipubuild.ir.model import Model, Region
from ipubuild.ir.rules import RuleError, require_node
from ipubuild.ir.views import Shape
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision


@dataclass(frozen=True)
class Value:
    """A tensor in a graph that is being built."""

    shape: Shape
    precision: Precision
    scale: int
    _node: int = field(repr=False)
    _draft: "Draft" = field(repr=False)


class Draft:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.names: dict[str, int] = {}
        self.data: dict[int, Data] = {}
        self.loops: list[Loop] = []
        self.regions: list[Region] = []
        self.open_loop: Loop | None = None
        self._baked_weights: dict[tuple[Model, int], int] = {}

    @contextlib.contextmanager
    def adding(self, kind: str, name: str | None, *operands: Value) -> Iterator[str]:
        """Gives the new operator's name, and puts it and its operands before any complaint about it."""
        name = self._fresh_name(kind, name)
        types = " and ".join(str(self.nodes[self.node_of(it, f"{kind} {name}")].type) for it in operands)
        try:
            yield name
        except RuleError as error:
            raise InputError(f"{kind} {name}{' of ' * bool(types)}{types}: {error}") from None

    def append(self, node: Node, name: str) -> Value:
        require_node(node, [self.nodes[operand].type for operand in node.operands])
        if node.op is Op.CACHED and self.open_loop:
            raise RuleError("a value cannot be cached inside a repeat; cache it before")
        if node.op is Op.EACH:
            self._require_steps(self.nodes[node.operands[0]])
        self.names[self._fresh_name(node.op, name)] = len(self.nodes)
        self.nodes.append(node)
        return self.value(len(self.nodes) - 1)

    def value(self, index: int) -> Value:
        return Value(*self.nodes[index].type, index, self)

    def node_of(self, value: Value, where: str) -> int:
        if not isinstance(value, Value) or value._draft is not self:
            raise InputError(f"{where}: an operand is not a value of this graph; make it with this builder")
        inside = any(loop.first <= value._node < loop.end for loop in self.loops)
        if inside and self.nodes[value._node].op not in HOST_OPS | {Op.YIELD}:
            raise InputError(f"{where}: an operand exists only inside a repeat; carry it out as one of its results")
        return value._node

    def open(self, iterations: int) -> None:
        if self.open_loop:
            raise RuleError("repeats cannot be nested; unroll one of them")
        self.open_loop = Loop(len(self.nodes), len(self.nodes), iterations)

    def close(self) -> None:
        assert self.open_loop
        self.loops.append(self.open_loop._replace(end=len(self.nodes)))
        self.open_loop = None

    def inline(self, model: Model, operands: Sequence[Value], prefix: str) -> list[Value]:
        """Copy a model's nodes in, with `operands` for its inputs. Its weights are copied only the first time."""
        graph = model.graph
        slots = [index for index, node in enumerate(graph.nodes) if node.op is Op.INPUT]
        wanted = [graph.nodes[slot].type for slot in slots]
        if [self.nodes[value._node].type for value in operands] != wanted:
            raise RuleError(f"the baked model takes {' and '.join(map(str, wanted)) or 'nothing'}")
        became = {slot: value._node for slot, value in zip(slots, operands, strict=True)}
        for index, node in enumerate(graph.nodes):
            loop = graph.loop_of(index)
            if loop and index == loop.first:
                self.open(loop.iterations)
            if (model, index) in self._baked_weights:
                became[index] = self._baked_weights[model, index]
            elif index not in became:
                copy = node._replace(operands=tuple(became[operand] for operand in node.operands))
                became[index] = self.append(copy, f"{prefix}/{model.names.nodes[index]}")._node
                if node.op is Op.WEIGHT:
                    self._baked_weights[model, index], self.data[became[index]] = became[index], model.data[index]
            if loop and index == loop.end - 1:
                self.close()
        self.regions.append(Region(graph, tuple(became[index] for index in sorted(became))))
        return [self.value(became[output]) for output in graph.outputs]

    def _require_steps(self, whole: Node) -> None:
        if self.open_loop is None:
            raise RuleError("each() works only inside the body of a repeat")
        if whole.op not in HOST_OPS or whole.type.shape[:1] != (self.open_loop.iterations,):
            raise RuleError(
                f"give it an input or a weight whose first axis is the {self.open_loop.iterations} iterations"
            )

    def _fresh_name(self, kind: str, name: str | None) -> str:
        if name is None:
            name = f"{kind}_{len(self.nodes)}"
            while name in self.names:
                name += "_"
        if not isinstance(name, str) or not name or name in self.names:
            raise InputError(f"{kind} {name!r}: each tensor and operator needs a name of its own")
        return name
