"""The graph builder. Every operator checks its operands as it is added."""

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ipubuild.frontend.draft import NO_ATTRIBUTES
from ipubuild.frontend.passes.folding import with_constant_weights
from ipubuild.frontend.passes.pipeline import prepared
from ipubuild.frontend.passes.rebuild import copied
from ipubuild.frontend.scope import Scope, Value
from ipubuild.frontend.spatial.builder import SpatialBuilder
from ipubuild.ir.data import Random, as_array, require_representable
from ipubuild.ir.graph import Attributes, Op, TensorType
from ipubuild.ir.model import Model, Tolerance
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.ir.rules import MAX_ITERATIONS, RuleError, concat_type, require_type, result_type
from ipubuild.ir.views import Shape
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.precision import DEFAULT_FP8_SCALE, Precision


class GraphBuilder(SpatialBuilder):
    """Builds a `Model`. An operator's `name` appears in reports, plan files and `diagnostics`.

    A precision is "f32", "f16" or "fp8". An FP8 tensor also has a `scale`, which is -4 unless given.
    """

    def __init__(self) -> None:
        self._scope = Scope()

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
        with self._scope.adding(Op.INPUT, name):
            if not isinstance(test, Random | None):
                raise RuleError("its test values must be a Random; give arrays to validate() instead")
            return self._scope.append(name, Op.INPUT, (), _type(shape, precision, scale), data=test or Random())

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
        with self._scope.adding(Op.WEIGHT, name):
            if isinstance(values, Random):
                if shape is None:
                    raise RuleError("random values need a shape")
                return self._scope.append(name, Op.WEIGHT, (), _type(shape, precision, scale), data=values)
            array = as_array(values, f"weight {name}")
            if shape is not None and _integers(shape) != array.shape:
                raise RuleError(f"the values have shape {array.shape}, not {tuple(shape)}")
            tensor = _type(array.shape, precision, scale)
            array = require_representable(array, tensor.precision, f"weight {name}")
            return self._scope.append(name, Op.WEIGHT, (), tensor, data=array)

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

    def pointwise(self, function: str, *operands: Value | float, name: str | None = None) -> Value:
        """Any elementwise operator, by its name. All operands but one may be plain numbers."""
        if function not in (known := _operators(Family.ELEMENTWISE)):
            raise InputError(f"there is no pointwise function {function!r}; {suggestion(function, known)}")
        like = next((operand for operand in operands if isinstance(operand, Value)), None)
        given = [self._scope.number(x, like) if like and isinstance(x, numbers.Real) else x for x in operands]
        return self._derive(function, name, *cast(list[Value], given))

    def reduce(self, function: str, value: Value, name: str | None = None) -> Value:
        """The `sum`, `mean`, `max` or `min` along the last axis, which stays with a length of 1."""
        if function not in (known := [op for op in _operators(Family.ROWWISE) if OPERATORS[op].reduces]):
            raise InputError(f"there is no reduction {function!r}; {suggestion(function, known)}")
        return self._derive(function, name, value)

    def argmax(self, value: Value, name: str | None = None) -> Value:
        """Where each row's first largest element is, as an F32 number. The last axis stays with a length of 1."""
        with self._scope.adding("argmax", name, value) as name:
            is_top = self.cast(self.pointwise("equal", value, self.reduce("max", value)), "f32")
            places = self.weight(f"{name}/places", np.arange(length := value.shape[-1]), "f32")
            return self.reduce("min", self.pointwise("where", is_top, places, length), name)

    def rotary(self, value: Value, cosine: Value, sine: Value, name: str | None = None) -> Value:
        """Turn each pair of an element in a row's first half and its partner in the second. The angles broadcast."""
        with self._scope.adding("rotary", name, value, cosine, sine) as name:
            real, imaginary = self.split(value, 2)
            first = self.pointwise("subtract", self.multiply(real, cosine), self.multiply(imaginary, sine))
            return self.concat(
                [first, self.add(self.multiply(real, sine), self.multiply(imaginary, cosine))], name=name
            )

    def layer_norm(
        self, value: Value, scale: Value, bias: Value, epsilon: float = 1e-5, name: str | None = None
    ) -> Value:
        """Normalize the last axis, then apply two vectors."""
        return self._derive(Op.LAYER_NORM, name, value, scale, bias, epsilon=epsilon)

    def rms_norm(self, value: Value, scale: Value, epsilon: float = 1e-6, name: str | None = None) -> Value:
        """Divide the last axis by its root mean square, then multiply by a vector."""
        return self._derive("rms_norm", name, value, scale, epsilon=epsilon)

    def add(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._derive(Op.ADD, name, left, right)

    def multiply(self, left: Value, right: Value, name: str | None = None) -> Value:
        return self._derive(Op.MULTIPLY, name, left, right)

    def bias(self, value: Value, bias: Value, name: str | None = None) -> Value:
        """Add one vector to every row."""
        with self._scope.adding("bias", name, value, bias) as name:
            if bias.shape != value.shape[-1:]:
                raise RuleError("the bias must be a vector as long as the last axis")
            return self.add(value, bias, name)

    def gelu(self, value: Value, name: str | None = None) -> Value:
        """The tanh form of GELU."""
        return self._derive(Op.GELU, name, value)

    def cast(self, value: Value, precision: str, name: str | None = None, *, scale: int | None = None) -> Value:
        """A cast to FP8 clips what is too large for its scale."""
        with self._scope.adding(Op.CAST, name, value) as name:
            wanted = _type(value.shape, precision, scale)
            if wanted.precision is value.precision and scale in (None, value.scale):
                return value
            return self._scope.append(name, Op.CAST, [value], wanted)

    def cached(self, value: Value, name: str | None = None) -> Value:
        """The value as of the first call: computed once, kept on the chip and never overwritten."""
        return self._derive(Op.CACHED, name, value)

    def reshape(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        """One axis may be -1, to take what is left."""
        with self._scope.adding(Op.RESHAPE, name, value) as name:
            wanted = _integers(shape)
            given = math.prod(n for n in wanted if n != -1)
            if wanted.count(-1) == 1 and given:
                wanted = tuple(math.prod(value.shape) // given if n == -1 else n for n in wanted)
            return self._view(Op.RESHAPE, name, value, wanted)

    def transpose(self, value: Value, order: Sequence[int] | None = None, name: str | None = None) -> Value:
        """Permute the axes; by default, swap the last two."""
        with self._scope.adding(Op.TRANSPOSE, name, value) as name:
            wanted = [*range(len(value.shape) - 2), -1, -2] if order is None else order
            axes = tuple(_axis(axis, value) for axis in _integers(wanted))
            return self._view(
                Op.TRANSPOSE, name, value, tuple(value.shape[axis] for axis in axes), Attributes(order=axes)
            )

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str | None = None) -> Value:
        """Elements `start` to `stop`, half open, along one axis."""
        with self._scope.adding(Op.SLICE, name, value) as name:
            axis, start, stop = _integers((axis, start, stop))
            axis = _axis(axis, value)
            shape = (*value.shape[:axis], stop - start, *value.shape[axis + 1 :])
            starts = tuple(start * (other == axis) for other in range(len(shape)))
            return self._view(Op.SLICE, name, value, shape, Attributes(starts=starts))

    def split(self, value: Value, parts: int | Sequence[int], axis: int = -1) -> list[Value]:
        """Cut one axis into equal parts, or into parts of the given sizes."""
        with self._scope.adding("split", None, value):
            length = value.shape[_axis(axis, value)]
            sizes = _integers(parts if isinstance(parts, Iterable) else _equal_parts(length, parts))
            if sum(sizes) != length:
                raise RuleError(f"an axis of {length} cannot be split into {parts}")
        stops = np.cumsum(sizes).tolist()
        return [self.slice(value, axis, stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]

    def concat(self, values: Sequence[Value], axis: int = -1, name: str | None = None) -> Value:
        """Join values along an axis."""
        with self._scope.adding("concat", name, *values) as name:
            if not values:
                raise RuleError("give it at least one value")
            axis = _axis(axis, values[0])
            joined = concat_type([value._tensor.type for value in values], axis)
            if len(values) == 1:
                return self._view(Op.RESHAPE, name, values[0], joined.shape)
            return self._scope.append(name, Op.CONCAT, values, joined, Attributes(axis=axis))

    def broadcast(self, value: Value, shape: Sequence[int], name: str | None = None) -> Value:
        with self._scope.adding(Op.BROADCAST, name, value) as name:
            return self._view(Op.BROADCAST, name, value, _integers(shape))

    def repeat(
        self, iterations: int, body: Callable[..., Value | Sequence[Value]], *carried: Value, name: str | None = None
    ) -> list[Value]:
        """Run `body` many times, compiled once. Returns the carried values after the last iteration.

        `body` takes the carried values and returns their successors. It may use any earlier value, and
        `each` for tensors that differ by iteration.
        """
        with self._scope.adding("repeat", name, *carried) as name:
            (iterations,) = _integers([iterations])
            if not 1 <= iterations <= MAX_ITERATIONS or not carried:
                raise RuleError(f"give it 1 to {MAX_ITERATIONS} iterations and at least one carried value")
            self._scope.open(iterations)
            carries = [self._derive(Op.CARRY, f"{name}/carry_{n}", value) for n, value in enumerate(carried)]
            returned = body(*carries)
            successors = list(returned) if isinstance(returned, Sequence) else [returned]
            if len(successors) != len(carries):
                raise RuleError(f"the body takes {len(carries)} carried values and must return as many")
            pairs = enumerate(zip(carries, successors, strict=True))
            results = [self._derive(Op.YIELD, f"{name}/yield_{n}", *pair) for n, pair in pairs]
            self._scope.close()
            return results

    def each(self, tensor: Value, name: str | None = None) -> Value:
        """Inside a repeat: this iteration's part of an input or a weight, along its first axis."""
        return self._derive(Op.EACH, name, tensor)

    def baked(self, model: Model, *operands: Value, name: str | None = None) -> list[Value]:
        """Use another model as one operator, with `operands` for its inputs. Returns its outputs.

        It is planned once, on its own, wherever it is used. All its uses in a model share its weights.
        """
        with self._scope.adding("baked", name, *operands) as name:
            if not isinstance(model, Model):
                raise RuleError("give it what another builder's finish() returned")
            return self._scope.inline(model, operands, name)

    def output(self, name: str, value: Value) -> None:
        outputs = self._scope.draft.outputs
        if not isinstance(name, str) or not name or name in outputs or self._scope.open_loop:
            raise InputError(f"output {name!r}: each output needs a name of its own, and must be outside any repeat")
        outputs[name] = self._scope.tensor_of(value, f"output {name}")

    def finish(self, tolerance: Tolerance | None = None, *, optimize: bool = False) -> Model:
        """`tolerance` is what validation allows. By default it follows from the narrowest precision.

        `optimize` lets weights be folded and stacked, attention be recognized, and equal layers become a repeat.
        The names of some weights and operators are then gone.
        """
        draft = self._scope.draft
        if not draft.outputs or self._scope.open_loop:
            raise InputError("the graph has no output, or a repeat failed; call output() before finish()")
        if tolerance is not None and not (
            isinstance(tolerance, Tolerance) and all(isinstance(limit, numbers.Real | None) for limit in tolerance)
        ):
            raise InputError(f"finish() got {tolerance!r}; give it a Tolerance of numbers, or nothing")
        narrow = any(tensor.dtype is Precision.FP8 for tensor in draft.tensors)
        draft = prepared(with_constant_weights(draft) if optimize else copied(draft), restructure=optimize)
        return draft.model(tolerance or Tolerance(0.2 if narrow else 0.03, 0.05))

    def _derive(self, op: str, name: str | None, *operands: Value, epsilon: float = 0.0) -> Value:
        with self._scope.adding(op, name, *operands) as name:
            if not isinstance(epsilon, numbers.Real):
                raise RuleError(f"epsilon is {epsilon!r}; give a number from 0 up")
            result = result_type(op, [value._tensor.type for value in operands])
            return self._scope.append(name, op, operands, result, Attributes(epsilon=float(epsilon)))

    def _view(self, op: str, name: str, value: Value, shape: Shape, attributes: Attributes = NO_ATTRIBUTES) -> Value:
        return self._scope.append(name, op, [value], TensorType(shape, value.precision, value.scale), attributes)


def _operators(family: Family) -> list[str]:
    """A cast has a method of its own, since it needs a precision."""
    return sorted(op for op, entry in OPERATORS.items() if entry.family is family and op != Op.CAST)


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
