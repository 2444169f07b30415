"""Widening: which operators of an imported model compute in F32, because F16 could not hold or resolve their values.

A kernel's own sums and statistics are F32 already. This is about the tensors between kernels. The choice follows from
the graph and its constants, and from the names that the user gives. Partitioning then adds the casts.

These parts of a model get F32 with no setting:
- the arithmetic that standardizes raw inputs, before any product of matrices;
- a product of raw inputs and its bias, if the bias is so large that it must be taking off their mean;
- what leads to a `Sin` or `Cos`, including the product of positions and rates;
- sums, squares, exponentials and quotients, and the arithmetic after them, so an unrecognized norm is still right.
  That includes sums, means and lengths that are written as products of matrices, and the product of a row;
- a product of two computed matrices that is only scaled down. With a weight, the factor goes into the weight;
- a `Sigmoid`, `Softplus` or `Mish` that gives an output, and what leads to a `Log`;
- an elementwise operator that reads a constant that F16 cannot hold, and the arithmetic after it.
"""

from collections.abc import Collection, Iterable

import numpy as np

from ipubuild.frontend.draft import Draft, Tensor, in_order, readers_by_tensor
from ipubuild.frontend.passes.factors import shrinks
from ipubuild.frontend.passes.scores import large_scores
from ipubuild.ir.arithmetic import COMPARISONS
from ipubuild.ir.graph import VIEW_OPS, Op
from ipubuild.ir.host_functions import INDEXING, RANKING
from ipubuild.ir.operators import OPERATORS, Family
from ipubuild.target.precision import F16_LARGEST, F16_SMALLEST_FACTOR

_VIEWS = VIEW_OPS | {Op.CONCAT, Op.COPY}
_ELEMENTWISE = {op for op, entry in OPERATORS.items() if entry.family is Family.ELEMENTWISE}
_ROWWISE = {op for op, entry in OPERATORS.items() if entry.family is Family.ROWWISE}
_NORMS = {op for op in _ROWWISE if OPERATORS[op].normalizes}
_PLAIN = _VIEWS | _ELEMENTWISE | _ROWWISE
"""All but the products of matrices, which take four times as long in F32."""

_SENSITIVE = {"sin", "cos", "exp", "log", "divide", "power"}
"""A small error in an operand can make a large one in the result."""
_BOUNDED = {"sin", "cos", "log", "tanh", "sigmoid", "erf", Op.SOFTMAX, *_NORMS, *COMPARISONS}
"""F16 holds their results, however large their operands are."""
_GATES = {"sigmoid", "hard_sigmoid", "tanh", "minimum", "maximum"}
"""As factors, they mostly lie between -1 and 1."""
_TAILED = {"sigmoid", "softplus", "mish"}
"""Their results can all be too small for F16."""
_KEEP_TAILS = _VIEWS | {Op.MULTIPLY, "tanh", "sqrt", "abs", "sum", "mean", "max", "min"}
"""One operand with a tail gives the result one."""
_JOIN_TAILS = {Op.ADD, "subtract", "maximum", "minimum"}
"""The result has a tail if each operand has one, or is zero."""
_SELECTING = {"maximum", "minimum", "where", "round", "floor", "ceil", *COMPARISONS}
_STANDARDIZING = {"add", "subtract", "multiply", "sqrt", Op.SOFTMAX, *_NORMS, *_SELECTING}
_CANCELLING_BIAS = 32
"""F16 is off by up to 1/64 at this size, which shows in a result of ordinary size."""


def wide_tensors(draft: Draft, named: Collection[Tensor]) -> set[Tensor]:
    """Those that are computed in F32, from operands in F32. `named` are the ones that the user asks for."""
    graph = _Widening(draft)
    named = {*named, *(x.operands[0] for x in graph.readers_of(named) if x.op == Op.STORE)}
    scores = [tensor for chain in large_scores(draft).values() for tensor in chain if tensor.op != Op.ATTENTION]
    asked = {*named, *graph.readers_of(named), *scores, *graph.tails(), *graph.standardizing(), *graph.accumulating()}
    asked |= graph.standardizing_products()
    large = {*named, *graph.with_extreme_constants(), *graph.products_that_are_divided()}
    asked |= large
    sensitive = {tensor for tensor in graph.computed if tensor.op in _SENSITIVE or _ranks_flat_values(tensor)}
    wide = graph.onwards({*large, *filter(_may_grow, graph.computed), *graph.squared_lengths()})
    return graph.trimmed(graph.backwards(asked | sensitive, wide), asked)


def _ranks_flat_values(tensor: Tensor) -> bool:
    """Where a function levels off, F16 makes ties of values that are far apart before it."""
    behind = in_order(tensor.operands, lambda x: x.operands if x.op in _VIEWS else [])
    return tensor.op in RANKING and any(x.op in ("sigmoid", "tanh", Op.SOFTMAX) for x in behind)


def _may_grow(tensor: Tensor) -> bool:
    """Sums, exponentials, quotients, and products of one tensor's elements, such as squares."""
    if tensor.op == Op.MULTIPLY:
        return _viewed(tensor.operands[0]) is _viewed(tensor.operands[1])
    return tensor.op in ("sum", "exp", "divide", "power") or _uniform_weight(tensor) == 1


def _viewed(tensor: Tensor) -> Tensor:
    while tensor.op in VIEW_OPS:
        tensor = tensor.operands[0]
    return tensor


def _uniform_weight(tensor: Tensor) -> float | None:
    """The one number in the weights of a product of matrices that is really a sum or a mean."""
    for values in (x.value for x in tensor.operands if tensor.op == Op.GEMM and x.value is not None):
        if values.size and values.flat[0] == values.flat[-1] and (values == values.flat[0]).all():
            return float(values.flat[0])
    return None


def _multiplies_computed_matrices(tensor: Tensor) -> bool:
    return tensor.op == Op.GEMM and all(operand.value is None for operand in tensor.operands)


def _is_product(tensor: Tensor) -> bool:
    """Of two computed values, of which neither is a gate."""
    gates = [x for x in tensor.operands if x.is_mask or x.op in _GATES]
    return tensor.op == Op.MULTIPLY and not gates


def _divides(tensor: Tensor) -> bool:
    factors = in_order(tensor.operands, lambda x: x.operands if x.op in _VIEWS else [])
    return tensor.op == "divide" or (tensor.op == Op.MULTIPLY and any(shrinks(x) or x.op == "divide" for x in factors))


def _adds_large_bias(tensor: Tensor) -> bool:
    constants = [np.asarray(x.value) for x in map(_viewed, tensor.operands) if x.value is not None]
    vectors = [values for values in constants if values.size == max(values.shape, default=1)]
    return tensor.op in (Op.ADD, "subtract") and any((np.abs(values) >= _CANCELLING_BIAS).any() for values in vectors)


def _is_extreme(constant: Tensor) -> bool:
    """A trained vector may be all but zero and do no harm, so only single numbers can be too small."""
    is_large = constant.is_float and bool((np.abs(np.asarray(constant.value)) > F16_LARGEST).any())
    return is_large or 0 < abs(constant.scalar or 0) < F16_SMALLEST_FACTOR


class _Widening:
    def __init__(self, draft: Draft) -> None:
        self._outputs = set(draft.outputs.values())
        self._tensors = draft.tensors
        self.computed = [tensor for tensor in draft.tensors if tensor.operands and not tensor.is_mask]
        self._readers = readers_by_tensor(draft.tensors)
        self._raw: set[Tensor] = set()
        """Inputs and constants, and what is made of them before any product of matrices."""
        for tensor in draft.tensors:
            is_plain = tensor.op in _PLAIN or (tensor.suits_host and tensor.op in INDEXING - {"look_up"})
            if tensor.is_mask or tensor.op == Op.INPUT or (is_plain and self._reads_raw(tensor)):
                self._raw.add(tensor)

    def _reads_raw(self, tensor: Tensor) -> bool:
        return self._raw.issuperset(tensor.operands)

    def readers_of(self, tensors: Collection[Tensor]) -> Iterable[Tensor]:
        """With the views on the way to them."""
        return in_order(tensors, lambda x: self._readers[x] if x in tensors or x.op in _VIEWS else [])

    def _true_readers(self, tensor: Tensor) -> list[Tensor]:
        return [x for x in self.readers_of([tensor]) if x is not tensor and x.op not in _VIEWS]

    def standardizing(self) -> set[Tensor]:
        """Arithmetic on raw inputs. A norm does not count if its operand also passes it by, as on a residual stream."""
        found = {x for x in self.computed if x in self._raw and x.op in _STANDARDIZING}
        return {x for x in found if x.op not in _NORMS or self._raw.issuperset(self._readers[x.operands[0]])}

    def standardizing_products(self) -> set[Tensor]:
        """Products of raw inputs that have the standardizing folded into their weights, with their biases."""
        found: set[Tensor] = set()
        for product in (x for x in self.computed if x.op == Op.GEMM and self._reads_raw(x)):
            if shifts := list(filter(_adds_large_bias, self._true_readers(product))):
                found |= {product, *shifts}
        return found

    def accumulating(self) -> set[Tensor]:
        """State that each call adds to, such as a counter, with the way to its new value and what reads that."""
        found: set[Tensor] = set()
        for state, value in (tensor.operands for tensor in self.computed if tensor.op == Op.STORE):
            way = {state}
            for tensor in in_order([value], lambda x: x.operands if x.op in _VIEWS | _ELEMENTWISE else []):
                if tensor.op in _VIEWS | _ELEMENTWISE and way.intersection(tensor.operands):
                    way.add(tensor)
            if any(tensor.op in (Op.ADD, "subtract") for tensor in way):
                found |= way | {tensor for tensor in self.readers_of(way) if tensor.op in _PLAIN}
        return found

    def tails(self) -> set[Tensor]:
        """The way from a function with a tail to an output, if nothing on it hides the tail."""
        found: set[Tensor] = set()
        for tensor in self.computed:
            joins = tensor.op in _JOIN_TAILS and all(x in found or x.scalar == 0 for x in tensor.operands)
            if tensor.op in _TAILED or joins or (tensor.op in _KEEP_TAILS and found.intersection(tensor.operands)):
                found.add(tensor)

        def behind(tensor: Tensor) -> list[Tensor]:
            return tensor.operands if tensor in found and tensor.op not in _TAILED else []

        return found.intersection(in_order(self._outputs, behind))

    def squared_lengths(self) -> set[Tensor]:
        """Products of a row with a column, and products whose root is taken, as in a table of distances."""
        products = filter(_multiplies_computed_matrices, self.computed)
        return {x for x in products if x.shape[-2:] == (1, 1) or self._leads_to(x, "sqrt")}

    def with_extreme_constants(self) -> set[Tensor]:
        """Operators with a number that F16 lacks, or with a mask that the host makes of one."""
        extreme, found = set[Tensor](), set[Tensor]()
        for tensor in self._tensors:
            if tensor.op in _PLAIN - set(COMPARISONS) and not _is_far_limit(tensor):
                constants = [x for x in tensor.operands if x.value is not None]
                if extreme.intersection(tensor.operands) or any(map(_is_extreme, constants)):
                    (extreme if tensor.is_mask else found).add(tensor)
        return found

    def products_that_are_divided(self) -> set[Tensor]:
        """Such as a mean that is written as a product with a mask. Attention's scores are judged by their size."""
        found = set()
        for tensor in self.computed:
            if _multiplies_computed_matrices(tensor):
                readers = self._true_readers(tensor)
                if readers and all(map(_divides, readers)) and not self._leads_to(tensor, Op.SOFTMAX):
                    found.add(tensor)
        return found

    def onwards(self, seeds: set[Tensor]) -> set[Tensor]:
        """What reads a tensor that may be large, up to a product, a bounded function or a residual stream."""
        terms = {x for x in self.computed if _is_product(x) and self._is_added_up(x)}
        wide, large = seeds | terms, seeds | terms
        for tensor in self.computed:
            if large.intersection(tensor.operands) and (tensor.op in _PLAIN or _uniform_weight(tensor)):
                wide.add(tensor)
                others = [x for x in tensor.operands if x not in large and not x.is_mask and x.shape == tensor.shape]
                if tensor.op not in _BOUNDED and not (tensor.op == Op.ADD and others):
                    large.add(tensor)
        return wide

    def _is_added_up(self, tensor: Tensor) -> bool:
        ops = {reader.op for reader in self._true_readers(tensor)}
        return bool(ops) and ops <= {"sum", "mean"}

    def backwards(self, exact: set[Tensor], wide: set[Tensor]) -> set[Tensor]:
        """Also the arithmetic before operators that need exact operands, unless it is rounded for others anyway."""
        wide, exact = wide | exact, exact.copy()
        for tensor in reversed(self._tensors):
            if exact.intersection(self._readers[tensor]):
                is_angle = tensor.op == Op.GEMM and self._reads_raw(tensor) and self._leads_to(tensor, "sin", "cos")
                is_private = tensor.op in _PLAIN | {"look_up"} and wide.issuperset(self._readers[tensor])
                if tensor in self._raw or is_angle or is_private:
                    wide.add(tensor)
                    exact.add(tensor)
        return wide

    def _leads_to(self, tensor: Tensor, *ops: str) -> bool:
        later = in_order([tensor], lambda x: self._readers[x] if x is tensor or x.op in _VIEWS | _ELEMENTWISE else [])
        return any(x.op in ops for x in later)

    def trimmed(self, wide: set[Tensor], asked: set[Tensor]) -> set[Tensor]:
        """Without the views before a rounding, and the operators that would only stand between two casts."""
        for tensor in reversed(self.computed):
            is_last = tensor not in self._outputs and wide.isdisjoint(self._readers[tensor])
            is_first = not any(x in wide and x.value is None for x in tensor.operands)
            if is_last and tensor not in asked and (tensor.op in _VIEWS or is_first):
                wide.discard(tensor)
        return wide


def _is_far_limit(tensor: Tensor) -> bool:
    """A bound that no F16 value reaches."""
    sign = {"minimum": 1, "maximum": -1}.get(tensor.op, 0)
    return any(sign * (operand.scalar or 0) > F16_LARGEST for operand in tensor.operands)
