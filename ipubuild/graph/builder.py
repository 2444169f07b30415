"""The graph builder. Every operator checks its operands as it is added."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ipubuild.errors import InputError
from ipubuild.graph import views
from ipubuild.graph.data import Data, Random, require_representable
from ipubuild.graph.model import Model, Region
from ipubuild.graph.nodes import Graph, Names, Node, Op, TensorType
from ipubuild.graph.shapes import MAX_ELEMENTS, MAX_RANK
from ipubuild.graph.views import Shape, show_shape
from ipubuild.target.precision import Precision

_PRECISIONS = (Precision.F32, Precision.F16)


@dataclass(frozen=True)
class Value:
    """A tensor in a graph that is being built."""

    shape: Shape
    precision: Precision
    _node: int = field(repr=False)
    _builder: "GraphBuilder" = field(repr=False)


class GraphBuilder:
    """Builds a `Model`. An operator's `name` appears in reports, plan files and `diagnostics`."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._names: dict[str, int] = {}
        self._outputs: dict[str, int] = {}
        self._data: dict[int, Data] = {}
        self._regions: list[Region] = []
        self._baked_weights: dict[tuple[Model, int], int] = {}

    def input(self, name: str, shape: Sequence[int], precision: str = "f16", test: Random | None = None) -> Value:
        """A slot that is bound at each call. `test` describes the values that validation uses."""
        return self._tensor(Op.INPUT, name, shape, precision, test or Random())

    def weight(
        self,
        name: str,
        values: ArrayLike | Random,
        precision: str = "f16",
        shape: Sequence[int] | None = None,
    ) -> Value:
        """A constant that stays on the chip. Random values need a `shape`."""
        if isinstance(values, Random):
            if shape is None:
                raise InputError(f"weight {name}: random values need a shape")
            return self._tensor(Op.WEIGHT, name, shape, precision, values)
        where = f"weight {name}"
        array = require_representable(np.asarray(values), _precision(where, precision), where)
        if shape is not None and tuple(shape) != array.shape:
            raise InputError(f"{where}: the values have shape {array.shape}, not {tuple(shape)}")
        return self._tensor(Op.WEIGHT, name, array.shape, precision, array)

    def gemm(self, left: Value, right: Value, name: str | None = None) -> Value:
        """A matrix product over the last two axes. Leading axes broadcast."""
        where = self._where(Op.GEMM, name, left, right)
        if min(len(left.shape), len(right.shape)) < 2 or left.shape[-1] != right.shape[-2]:
            raise InputError(f"{where}: the operands must be [..., M, K] and [..., K, N] with the same K")
        batch = _broadcast_shape(where, left.shape[:-2], right.shape[:-2])
        return self._add(Op.GEMM, name, (left, right), (*batch, left.shape[-2], right.shape[-1]))

    def add(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._binary(Op.ADD, name, left, right)

    def multiply(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._binary(Op.MULTIPLY, name, left, right)

    def bias(self, value: Value, bias: Value, name: str | None = None) -> Value:
        """Add one vector to every row."""
        if bias.shape != value.shape[-1:]:
            where = self._where("bias", name, value, bias)
            raise InputError(f"{where}: the bias must be a vector as long as the last axis")
        return self.add(value, bias, name)

    def gelu(self, value: Value, name: str | None = None) -> Value:
        """The tanh form of GELU."""
        return self._add(Op.GELU, name, (value,), value.shape)

    def cast(self, value: Value, precision: str, name: str | None = None) -> Value:
        wanted = _precision(self._where(Op.CAST, name, value), precision)
        if wanted is value.precision:
            return value
        return self._append(Node(Op.CAST, (value._node,), TensorType(value.shape, wanted)), name)

    def cached(self, value: Value, name: str | None = None) -> Value:
        """The value as of the first call: computed once, kept on the chip and never overwritten."""
        return self._add(Op.CACHED, name, (value,), value.shape)

    def reshape(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        """One axis may be -1, to take what is left."""
        where, size = self._where(Op.RESHAPE, name, value), math.prod(value.shape)
        wanted = _integers(where, shape)
        given = math.prod(n for n in wanted if n != -1)
        if wanted.count(-1) == 1 and given:
            wanted = tuple(size // given if n == -1 else n for n in wanted)
        if math.prod(wanted) != size:
            raise InputError(f"{where}: {size} elements cannot take the shape {show_shape(tuple(shape))}")
        return self._add(Op.RESHAPE, name, (value,), _shape(where, wanted))

    def transpose(self, value: Value, order: Sequence[int] | None = None, name: str | None = None) -> Value:
        """Permute the axes; by default, swap the last two."""
        where, rank = self._where(Op.TRANSPOSE, name, value), len(value.shape)
        wanted = [*range(rank - 2), -1, -2] if order is None else order
        axes = tuple(_axis(where, axis, rank) for axis in _integers(where, wanted))
        if sorted(axes) != list(range(rank)):
            raise InputError(f"{where}: the order {tuple(wanted)} must name each axis once")
        return self._add(Op.TRANSPOSE, name, (value,), views.transpose(value.shape, axes).shape, axes)

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str | None = None) -> Value:
        """Elements `start` to `stop`, half open, along one axis."""
        where = self._where(Op.SLICE, name, value)
        axis, start, stop = _integers(where, (axis, start, stop))
        axis = _axis(where, axis, len(value.shape))
        if not 0 <= start < stop <= value.shape[axis]:
            raise InputError(f"{where}: {start}:{stop} must be a part of 0:{value.shape[axis]}")
        shape = (*value.shape[:axis], stop - start, *value.shape[axis + 1 :])
        starts = tuple(start if index == axis else 0 for index in range(len(shape)))
        return self._add(Op.SLICE, name, (value,), shape, starts)

    def split(self, value: Value, parts: int | Sequence[int], axis: int = -1) -> list[Value]:
        """Cut one axis into equal parts, or into parts of the given sizes."""
        where = self._where("split", None, value)
        length = value.shape[_axis(where, axis, len(value.shape))]
        sizes = parts if isinstance(parts, Sequence) else [length // max(parts, 1)] * parts
        if sum(sizes) != length:
            raise InputError(f"{where}: an axis of {length} cannot be split into {parts}")
        stops = np.cumsum(sizes).tolist()
        return [self.slice(value, axis, stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]

    def broadcast(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        where = self._where(Op.BROADCAST, name, value)
        wanted = _shape(where, shape)
        if _broadcast_shape(where, value.shape, wanted) != wanted:
            raise InputError(f"{where}: it cannot be broadcast to {show_shape(wanted)}")
        return self._add(Op.BROADCAST, name, (value,), wanted)

    def baked(self, model: Model, *operands: Value, name: str | None = None) -> list[Value]:
        """Use another model as one operator, with `operands` for its inputs. Returns its outputs.

        It is planned once, on its own, wherever it is used. All its uses in a model share its weights.
        """
        prefix = self._fresh_name(name, "baked")
        slots = [index for index, node in enumerate(model.graph.nodes) if node.op is Op.INPUT]
        wanted = [model.graph.nodes[slot].type for slot in slots]
        if [self._nodes[self._own(prefix, value)].type for value in operands] != wanted:
            raise InputError(f"{prefix}: the baked model takes {', '.join(map(str, wanted)) or 'nothing'}")
        became = {slot: value._node for slot, value in zip(slots, operands, strict=True)}
        for index, node in enumerate(model.graph.nodes):
            if (model, index) in self._baked_weights:
                became[index] = self._baked_weights[model, index]
            elif index not in became:
                copy = node._replace(operands=tuple(became[operand] for operand in node.operands))
                became[index] = self._append(copy, f"{prefix}/{model.names.nodes[index]}")._node
                if node.op is Op.WEIGHT:
                    self._baked_weights[model, index] = became[index]
                    self._data[became[index]] = model.data[index]
        self._regions.append(Region(model.graph, tuple(became[index] for index in sorted(became))))
        return [self._value(became[output]) for output in model.graph.outputs]

    def output(self, name: str, value: Value) -> None:
        if not isinstance(name, str) or not name or name in self._outputs:
            raise InputError(f"output {name!r}: each output needs a name of its own")
        self._outputs[name] = self._own(f"output {name}", value)

    def finish(self) -> Model:
        if not self._outputs:
            raise InputError("the graph has no output; call output() before finish()")
        graph = Graph(tuple(self._nodes), tuple(self._outputs.values()))
        names = Names(tuple(self._names), tuple(self._outputs))
        return Model(graph, names, dict(self._data), tuple(self._regions))

    def _tensor(self, op: Op, name: str, shape: Sequence[int], precision: str, data: Data) -> Value:
        where = f"{op} {name}"
        value = self._append(Node(op, (), TensorType(_shape(where, shape), _precision(where, precision))), name)
        self._data[value._node] = data
        return value

    def _binary(self, op: Op, name: str | None, left: Value, right: Value) -> Value:
        shape = _broadcast_shape(self._where(op, name, left, right), left.shape, right.shape)
        return self._add(op, name, (left, right), shape)

    def _add(self, op: Op, name: str | None, operands: tuple[Value, ...], shape: Shape, arguments: Shape = ()) -> Value:
        where = self._where(op, name, *operands)
        if len({value.precision for value in operands}) > 1:
            raise InputError(f"{where}: the precisions differ; cast one operand")
        nodes = tuple(value._node for value in operands)
        return self._append(Node(op, nodes, TensorType(shape, operands[0].precision), arguments), name)

    def _append(self, node: Node, name: str | None) -> Value:
        name = self._fresh_name(name, node.op)
        if math.prod(node.type.shape) > MAX_ELEMENTS or len(node.type.shape) > MAX_RANK:
            raise InputError(
                f"{node.op} {name}: {node.type} does not fit on any number of tiles; "
                f"keep a tensor within {MAX_ELEMENTS:,} elements and {MAX_RANK} axes"
            )
        self._names[name] = len(self._nodes)
        self._nodes.append(node)
        return self._value(len(self._nodes) - 1)

    def _value(self, index: int) -> Value:
        return Value(*self._nodes[index].type, index, self)

    def _fresh_name(self, name: str | None, kind: str) -> str:
        if name is None:
            name = f"{kind}_{len(self._nodes)}"
            while name in self._names:
                name += "_"
        if not isinstance(name, str) or not name or name in self._names:
            raise InputError(f"{kind} {name!r}: each tensor and operator needs a name of its own")
        return name

    def _where(self, kind: str, name: str | None, *operands: Value) -> str:
        """How messages name an operator that is being added."""
        label = f"{kind} {self._fresh_name(name, kind)}"
        types = [str(self._nodes[self._own(label, value)].type) for value in operands]
        return f"{label} of {' and '.join(types)}"

    def _own(self, where: str, value: Value) -> int:
        if not isinstance(value, Value) or value._builder is not self:
            raise InputError(f"{where}: an operand is not a value of this graph; make it with this builder")
        return value._node


def _integers(where: str, values: Iterable[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise InputError(f"{where}: {values!r} must be a sequence of integers") from None


def _shape(where: str, values: Sequence[int]) -> Shape:
    shape = _integers(where, values)
    if any(length < 1 for length in shape):
        raise InputError(f"{where}: every axis of the shape {shape} must be at least 1")
    return shape


def _axis(where: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"{where}: there is no axis {axis}")
    return axis % rank


def _precision(where: str, text: str) -> Precision:
    if str(text).lower() not in _PRECISIONS:
        raise InputError(f"{where}: the precision is {text!r}; choose {' or '.join(_PRECISIONS)}")
    return Precision(text.lower())


def _broadcast_shape(where: str, first: Shape, second: Shape) -> Shape:
    try:
        return tuple(np.broadcast_shapes(first, second))
    except ValueError:
        shapes = f"{show_shape(first)} and {show_shape(second)}"
        raise InputError(f"{where}: {shapes} do not broadcast; each axis must be equal or 1") from None
