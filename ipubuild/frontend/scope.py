"""The builder's draft, which checks each node as it is added: its type, its name, and which values it may use."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import SupportsFloat

import numpy as np

from ipubuild.frontend.draft import NO_ATTRIBUTES, Draft, Origin, Tensor
from ipubuild.ir.data import Random, RandomStream
from ipubuild.ir.graph import HOST_OPS, Attributes, Loop, Node, Op, TensorType
from ipubuild.ir.model import Model, Region
from ipubuild.ir.rules import RuleError, require_node
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision


@dataclass(frozen=True)
class Value:
    """A tensor in a graph that is being built."""

    shape: Shape
    precision: Precision
    scale: int
    _tensor: Tensor = field(repr=False)


class Scope:
    def __init__(self) -> None:
        self.draft = Draft()
        self.open_loop: Loop | None = None
        self._names: set[str] = set()
        self._serial = 0
        """Numbers the unnamed operators and the random streams. Users hold both, so its count must never change."""
        self._baked_weights: dict[tuple[Model, int], Value] = {}

    @contextlib.contextmanager
    def adding(self, kind: str, name: str | None, *operands: Value) -> Iterator[str]:
        """Gives the new operator's name, and puts it and its operands before any complaint about it."""
        name = self._fresh_name(kind, name)
        types = " and ".join(str(self.tensor_of(value, f"{kind} {name}").type) for value in operands)
        try:
            yield name
        except RuleError as error:
            raise InputError(f"{kind} {name}{' of ' * bool(types)}{types}: {error}") from None

    def append(
        self,
        name: str,
        op: str,
        operands: Sequence[Value],
        result: TensorType,
        attributes: Attributes = NO_ATTRIBUTES,
        data: Random | Array | None = None,
    ) -> Value:
        tensors = [value._tensor for value in operands]
        require_node(Node(op, (), result, attributes), [tensor.type for tensor in tensors])
        if op == Op.CACHED and self.open_loop:
            raise RuleError("a value cannot be cached inside a repeat; cache it before")
        if op == Op.EACH:
            self._require_steps(*tensors)
        self._names.add(self._fresh_name(op, name))
        kept = RandomStream(data.deviation, data.mean, self._serial) if isinstance(data, Random) else data
        self._serial += 2 * len(operands) - 1 if op == Op.CONCAT else 1
        tensor = self.draft.add(op, tensors, result, attributes, Origin(op, name), kept)
        return Value(result.shape, result.precision, result.scale, tensor)

    def claim(self, name: str) -> None:
        """For an operator whose nodes were added to the draft directly."""
        self._names.add(name)
        self._serial += 1

    def number(self, number: SupportsFloat, like: Value) -> Value:
        constant = self.draft.add(Op.CONSTANT, (), TensorType((), like.precision), data=np.array(float(number)))
        return Value((), like.precision, 0, constant)

    def tensor_of(self, value: Value, where: str) -> Tensor:
        if not isinstance(value, Value) or (tensor := value._tensor).draft is not self.draft:
            raise InputError(f"{where}: an operand is not a value of this graph; make it with this builder")
        inside = any(loop.first <= tensor.index < loop.end for loop in self.draft.loops)
        if inside and tensor.op not in HOST_OPS | {Op.YIELD}:
            raise InputError(f"{where}: an operand exists only inside a repeat; carry it out as one of its results")
        return tensor

    def open(self, iterations: int) -> None:
        if self.open_loop:
            raise RuleError("repeats cannot be nested; unroll one of them")
        self.open_loop = Loop(len(self.draft.tensors), len(self.draft.tensors), iterations)

    def close(self) -> None:
        assert self.open_loop
        self.draft.loops.append(self.open_loop._replace(end=len(self.draft.tensors)))
        self.open_loop = None

    def inline(self, model: Model, operands: Sequence[Value], prefix: str) -> list[Value]:
        """Copy a model's nodes in, with `operands` for its inputs. Its weights are copied only the first time."""
        graph = model.graph
        slots = [index for index, node in enumerate(graph.nodes) if node.op == Op.INPUT]
        wanted = [graph.nodes[slot].type for slot in slots]
        if [value._tensor.type for value in operands] != wanted:
            raise RuleError(f"the baked model takes {' and '.join(map(str, wanted)) or 'nothing'}")
        became = dict(zip(slots, operands, strict=True))
        for index, node in enumerate(graph.nodes):
            loop = graph.loop_of(index)
            if loop and index == loop.first:
                self.open(loop.iterations)
            if (model, index) in self._baked_weights:
                became[index] = self._baked_weights[model, index]
            elif index not in became:
                name, inner = f"{prefix}/{model.names.nodes[index]}", [became[operand] for operand in node.operands]
                became[index] = self.append(name, node.op, inner, node.type, node.attributes, model.data.get(index))
                if node.op == Op.WEIGHT:
                    self._baked_weights[model, index] = became[index]
            if loop and index == loop.end - 1:
                self.close()
        self.draft.regions.append(Region(graph, tuple(became[index]._tensor.index for index in sorted(became))))
        return [became[output] for output in graph.outputs]

    def _require_steps(self, whole: Tensor) -> None:
        if self.open_loop is None:
            raise RuleError("each() works only inside the body of a repeat")
        if whole.op not in HOST_OPS or whole.shape[:1] != (self.open_loop.iterations,):
            raise RuleError(
                f"give it an input or a weight whose first axis is the {self.open_loop.iterations} iterations"
            )

    def _fresh_name(self, kind: str, name: str | None) -> str:
        if name is None:
            name = f"{kind}_{self._serial}"
            while name in self._names:
                name += "_"
        if not isinstance(name, str) or not name or name in self._names:
            raise InputError(f"{kind} {name!r}: each tensor and operator needs a name of its own")
        return name
