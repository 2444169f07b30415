"""The graph builder. Every operator checks its operands as it is added."""

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ipubuild.frontend.draft import Draft, Value
from ipubuild.ir.data import Data, Random, as_array, require_representable
from ipubuild.ir.graph import BINARY_OPS, UNARY_OPS, Graph, Names, Node, Op, TensorType
from ipubuild.ir.model import Model, Tolerance
from ipubuild.ir.rules import MAX_ITERATIONS, RuleError, require_type, result_type
from ipubuild.ir.views import Shape
from ipubuild.support.errors import InputError, suggestion
from ipubuild.target.precision import DEFAULT_FP8_SCALE, Precision


class GraphBuilder:
    """Builds a `Model`. An operator's `name` appears in reports, plan files and `diagnostics`.

    A precision is "f32", "f16" or "fp8". An FP8 tensor also has a `scale`, which is -4 unless given.
    """

    def __init__(self) -> None:
        self._draft = Draft()
        self._outputs: dict[str, int] = {}

    def input(
        self,
        name: str,
        shape: Sequence[int],
        precision: str = "f16",
        test: Random | None = None,
        *,
        scale: int | None = None,
    ) -> Value:
        """A slot that is bound at each call. `test` describes the values that validation uses."""
        with self._draft.adding(Op.INPUT, name):
            if not isinstance(test, Random | None):
                raise RuleError("its test values must be a Random; give arrays to validate() instead")
            return self._tensor(Op.INPUT, name, _type(shape, precision, scale), test or Random())

    def weight(
        self,
        name: str,
        values: ArrayLike | Random,
        precision: str = "f16",
        shape: Sequence[int] | None = None,
        *,
        scale: int | None = None,
    ) -> Value:
        """A constant that stays on the chip. Random values need a `shape`."""
        with self._draft.adding(Op.WEIGHT, name):
            if isinstance(values, Random):
                if shape is None:
                    raise RuleError("random values need a shape")
                return self._tensor(Op.WEIGHT, name, _type(shape, precision, scale), values)
            array = as_array(values, f"weight {name}")
            if shape is not None and _integers(shape) != array.shape:
                raise RuleError(f"the values have shape {array.shape}, not {tuple(shape)}")
            tensor = _type(array.shape, precision, scale)
            return self._tensor(
                Op.WEIGHT, name, tensor, require_representable(array, tensor.precision, f"weight {name}")
            )

    def gemm(self, left: Value, right: Value, name: str | None = None) -> Value:
        """A matrix product over the last two axes. Leading axes broadcast. FP8 operands give an F16 result."""
        return self._derive(Op.GEMM, name, left, right)

    def attention(
        self, query: Value, key: Value, value: Value, name: str | None = None, *, mask: Value | None = None
    ) -> Value:
        """`softmax((query key^T + mask) / sqrt(D)) value` over the last two axes. Split heads off with views.

        Where the mask is -32,768 or less it takes the score's place. Give -65,504 to hide a key.
        """
        return self._derive(Op.ATTENTION, name, query, key, value, *(() if mask is None else (mask,)))

    def softmax(self, value: Value, name: str | None = None) -> Value:
        """Along the last axis."""
        return self._derive(Op.SOFTMAX, name, value)

    def pointwise(self, function: str, *operands: Value, name: str | None = None) -> Value:
        """`subtract` or `divide` of two operands; `relu`, `tanh`, `erf` or `sqrt` of one."""
        if function not in (known := sorted(BINARY_OPS | UNARY_OPS)):
            raise InputError(f"there is no pointwise function {function!r}; {suggestion(function, known)}")
        return self._derive(Op(function), name, *operands)

    def layer_norm(
        self, value: Value, scale: Value, bias: Value, epsilon: float = 1e-5, name: str | None = None
    ) -> Value:
        """Normalize the last axis, then apply two vectors."""
        return self._derive(Op.LAYER_NORM, name, value, scale, bias, epsilon=epsilon)

    def add(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._derive(Op.ADD, name, left, right)

    def multiply(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._derive(Op.MULTIPLY, name, left, right)

    def bias(self, value: Value, bias: Value, name: str | None = None) -> Value:
        """Add one vector to every row."""
        with self._draft.adding("bias", name, value, bias) as name:
            if bias.shape != value.shape[-1:]:
                raise RuleError("the bias must be a vector as long as the last axis")
            return self.add(value, bias, name)

    def gelu(self, value: Value, name: str | None = None) -> Value:
        """The tanh form of GELU."""
        return self._derive(Op.GELU, name, value)

    def cast(self, value: Value, precision: str, name: str | None = None, *, scale: int | None = None) -> Value:
        """A cast to FP8 clips what is too large for its scale."""
        with self._draft.adding(Op.CAST, name, value) as name:
            wanted = _type(value.shape, precision, scale)
            if wanted.precision is value.precision and scale in (None, value.scale):
                return value
            return self._draft.append(Node(Op.CAST, (value._node,), wanted), name)

    def cached(self, value: Value, name: str | None = None) -> Value:
        """The value as of the first call: computed once, kept on the chip and never overwritten."""
        return self._derive(Op.CACHED, name, value)

    def reshape(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        """One axis may be -1, to take what is left."""
        with self._draft.adding(Op.RESHAPE, name, value) as name:
            wanted = _integers(shape)
            given = math.prod(n for n in wanted if n != -1)
            if wanted.count(-1) == 1 and given:
                wanted = tuple(math.prod(value.shape) // given if n == -1 else n for n in wanted)
            return self._view(Op.RESHAPE, name, value, wanted)

    def transpose(self, value: Value, order: Sequence[int] | None = None, name: str | None = None) -> Value:
        """Permute the axes; by default, swap the last two."""
        with self._draft.adding(Op.TRANSPOSE, name, value) as name:
            wanted = [*range(len(value.shape) - 2), -1, -2] if order is None else order
            axes = tuple(_axis(axis, value) for axis in _integers(wanted))
            return self._view(Op.TRANSPOSE, name, value, tuple(value.shape[axis] for axis in axes), axes)

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str | None = None) -> Value:
        """Elements `start` to `stop`, half open, along one axis."""
        with self._draft.adding(Op.SLICE, name, value) as name:
            axis, start, stop = _integers((axis, start, stop))
            axis = _axis(axis, value)
            shape = (*value.shape[:axis], stop - start, *value.shape[axis + 1 :])
            return self._view(Op.SLICE, name, value, shape, tuple(start * (it == axis) for it in range(len(shape))))

    def split(self, value: Value, parts: int | Sequence[int], axis: int = -1) -> list[Value]:
        """Cut one axis into equal parts, or into parts of the given sizes."""
        with self._draft.adding("split", None, value):
            length = value.shape[_axis(axis, value)]
            sizes = _integers(parts if isinstance(parts, Iterable) else _equal_parts(length, parts))
            if sum(sizes) != length:
                raise RuleError(f"an axis of {length} cannot be split into {parts}")
        stops = np.cumsum(sizes).tolist()
        return [self.slice(value, axis, stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]

    def concat(self, values: Sequence[Value], axis: int = -1, name: str | None = None) -> Value:
        """Join values along an axis. It costs an add for each value after the first."""
        with self._draft.adding("concat", name, *values) as name:
            if not values:
                raise RuleError("give it at least one value")
            axis = _axis(axis, values[0])
            if len({(it.shape[:axis], it.shape[axis + 1 :], len(it.shape)) for it in values}) > 1:
                raise RuleError(f"the shapes may differ only in axis {axis}")
            *starts, length = itertools.accumulate((it.shape[axis] for it in values), initial=0)
            shape = (*values[0].shape[:axis], length, *values[0].shape[axis + 1 :])
            total, *rest = (
                self._view(Op.PAD, f"{name}/{n}", it, shape, tuple(start * (a == axis) for a in range(len(shape))))
                for n, (it, start) in enumerate(zip(values, starts, strict=True))
            )
            for number, part in enumerate(rest, 1):
                total = self.add(total, part, name if part is rest[-1] else f"{name}/to_{number}")
            return total

    def broadcast(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        with self._draft.adding(Op.BROADCAST, name, value) as name:
            return self._view(Op.BROADCAST, name, value, _integers(shape))

    def repeat(
        self, iterations: int, body: Callable[..., Value | Sequence[Value]], *carried: Value, name: str | None = None
    ) -> list[Value]:
        """Run `body` many times, compiled once. Returns the carried values after the last iteration.

        `body` takes the carried values and returns their successors. It may use any earlier value, and
        `each` for tensors that differ by iteration.
        """
        with self._draft.adding("repeat", name, *carried) as name:
            (iterations,) = _integers([iterations])
            if not 1 <= iterations <= MAX_ITERATIONS or not carried:
                raise RuleError(f"give it 1 to {MAX_ITERATIONS} iterations and at least one carried value")
            self._draft.open(iterations)
            carries = [self._derive(Op.CARRY, f"{name}/carry_{n}", it) for n, it in enumerate(carried)]
            returned = body(*carries)
            successors = list(returned) if isinstance(returned, Sequence) else [returned]
            if len(successors) != len(carries):
                raise RuleError(f"the body takes {len(carries)} carried values and must return as many")
            pairs = enumerate(zip(carries, successors, strict=True))
            results = [self._derive(Op.YIELD, f"{name}/yield_{n}", *pair) for n, pair in pairs]
            self._draft.close()
            return results

    def each(self, tensor: Value, name: str | None = None) -> Value:
        """Inside a repeat: this iteration's part of an input or a weight, along its first axis."""
        return self._derive(Op.EACH, name, tensor)

    def baked(self, model: Model, *operands: Value, name: str | None = None) -> list[Value]:
        """Use another model as one operator, with `operands` for its inputs. Returns its outputs.

        It is planned once, on its own, wherever it is used. All its uses in a model share its weights.
        """
        with self._draft.adding("baked", name, *operands) as name:
            if not isinstance(model, Model):
                raise RuleError("give it what another builder's finish() returned")
            return self._draft.inline(model, operands, name)

    def output(self, name: str, value: Value) -> None:
        if not isinstance(name, str) or not name or name in self._outputs or self._draft.open_loop:
            raise InputError(f"output {name!r}: each output needs a name of its own, and must be outside any repeat")
        self._outputs[name] = self._draft.node_of(value, f"output {name}")

    def finish(self, tolerance: Tolerance | None = None) -> Model:
        """`tolerance` is what validation allows. By default it follows from the narrowest precision."""
        draft = self._draft
        if not self._outputs or draft.open_loop:
            raise InputError("the graph has no output, or a repeat failed; call output() before finish()")
        if tolerance is not None and not (
            isinstance(tolerance, Tolerance) and all(isinstance(it, numbers.Real | None) for it in tolerance)
        ):
            raise InputError(f"finish() got {tolerance!r}; give it a Tolerance of numbers, or nothing")
        graph = Graph(tuple(draft.nodes), tuple(self._outputs.values()), tuple(draft.loops))
        narrow = any(node.type.precision is Precision.FP8 for node in graph.nodes)
        tolerance = tolerance or Tolerance(0.2 if narrow else 0.03, 0.05)
        return Model(
            graph, Names(tuple(draft.names), tuple(self._outputs)), dict(draft.data), tolerance, tuple(draft.regions)
        )

    def _tensor(self, op: Op, name: str, tensor: TensorType, data: Data) -> Value:
        value = self._draft.append(Node(op, (), tensor), name)
        self._draft.data[value._node] = data
        return value

    def _derive(self, op: Op, name: str | None, *operands: Value, epsilon: float = 0.0) -> Value:
        with self._draft.adding(op, name, *operands) as name:
            if not isinstance(epsilon, numbers.Real):
                raise RuleError(f"epsilon is {epsilon!r}; give a number from 0 up")
            nodes = tuple(value._node for value in operands)
            tensor = result_type(op, [self._draft.nodes[node].type for node in nodes])
            return self._draft.append(Node(op, nodes, tensor, epsilon=float(epsilon)), name)

    def _view(self, op: Op, name: str, value: Value, shape: Shape, arguments: Shape = ()) -> Value:
        return self._draft.append(
            Node(op, (value._node,), TensorType(shape, value.precision, value.scale), arguments), name
        )


def _integers(values: Iterable[int]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        raise RuleError(f"{values!r} is not made of whole numbers; give integers, and a shape as a tuple") from None


def _equal_parts(length: int, parts: int) -> list[int]:
    (count,) = _integers([parts])
    return [length // max(count, 1)] * min(count, length + 1)


def _axis(axis: int, value: Value) -> int:
    if not -len(value.shape) <= axis < len(value.shape):
        raise RuleError(f"there is no axis {axis}")
    return axis % len(value.shape)


def _type(shape: Sequence[int], text: str, scale: int | None) -> TensorType:
    if str(text).lower() not in list(Precision):
        raise RuleError(f"the precision is {text!r}; choose f32, f16 or fp8")
    precision = Precision(text.lower())
    (scale,) = _integers([DEFAULT_FP8_SCALE * (precision is Precision.FP8) if scale is None else scale])
    tensor = TensorType(_integers(shape), precision, scale)
    require_type(tensor)
    return tensor
