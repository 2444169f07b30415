"""Primitives that have no kernel, in terms of those that have one."""

import itertools

from ipubuild.frontend.onnx import terms
from ipubuild.frontend.onnx.terms import FLOAT, Term, concat, elementwise, part, reshape
from ipubuild.target.precision import F16_LARGEST

_MOST_PARTS = 16
"""Each part of a gather costs an add."""
_SMALLEST_WEIGHT = 2.0**-14


def rewritten(term: Term) -> Term | None:
    match term.op, term.operands:
        case "sum", (x,):
            return _summed(term, x)
        case "divide", (x, y) if y.scalar:
            return reshape(x * (1 / y.scalar), term.shape)
        case (("maximum" | "minimum"), (x, y)):
            return _extreme(term, *((y, x) if x.value is not None else (x, y)))
        case "where", (condition, x, y) if condition.suits_host and not term.suits_host:
            choices = (x, condition), (y, elementwise("not", condition))
            first, *rest = [it * terms.cast(chosen, FLOAT) for it, chosen in choices if it.scalar != 0]
            return terms.broadcast(first + rest[0] if rest else first, term.shape)
        case "layer_norm", operands if term.shape[-1] % 2:
            # The kernel needs an even width, and a row that is written twice has the same mean and variance.
            x, scale, bias = (concat([it, it], it.rank - 1) for it in operands)
            return part(terms.layer_norm(x, scale, bias, term.number), term.rank - 1, range(term.shape[-1]))
        case "gather", (x, indices) if indices.value is not None:
            return _gathered(term, x, term.arguments[0], indices.value.ravel().tolist())
        case "slice", (x,) if not is_plain_slice(term):
            return _strided(term, x)
    return None


def is_plain_slice(term: Term) -> bool:
    return set(term.arguments[term.rank :]) <= {1}


def _summed(term: Term, x: Term) -> Term:
    """A product with a column. The factor of a long mean is applied in two parts, so that F16 holds each."""
    width, weight = x.shape[-1], max(term.number, _SMALLEST_WEIGHT)
    rows = reshape(x, (x.size // width, width))
    sums = terms.make("reduce", [rows, terms.filled((width, 1), weight)], (x.size // width, 1))
    return reshape(sums * (term.number / weight), term.shape)


def _extreme(term: Term, x: Term, limit: Term) -> Term:
    """A sum with a limit far from the values would round them away."""
    sign, number = 1 if term.op == "maximum" else -1, limit.scalar
    if number is not None and sign * number <= -F16_LARGEST:
        return terms.broadcast(x, term.shape)
    if number is not None and sign * number >= 0:
        return limit + elementwise("relu", (x - limit) * sign) * sign
    return x + elementwise("relu", (limit - x) * sign) * sign


def _gathered(term: Term, x: Term, axis: int, indices: list[int]) -> Term | None:
    length = x.shape[axis]
    terms.require(all(-length <= it < length for it in indices), f"an index is out of range for an axis of {length}")
    groups = itertools.groupby(enumerate(it % length for it in indices), lambda it: it[1] - it[0])
    runs = [[index for _, index in group] for _, group in groups]
    if len(runs) > _MOST_PARTS:
        return None
    return reshape(concat([part(x, axis, range(it[0], it[-1] + 1)) for it in runs], axis), term.shape)


def _strided(term: Term, x: Term) -> Term | None:
    """Every nth element is the first of each group of n."""
    axis = next(it for it in range(x.rank) if term.arguments[x.rank + it] != 1)
    start, step, count = term.arguments[axis], term.arguments[x.rank + axis], term.shape[axis]
    first = min(start, x.shape[axis] - count * step)
    if step < 0 or first < 0:
        return _gathered(term, x, axis, list(range(start, start + count * step, step)))
    groups = reshape(part(x, axis, range(first, first + count * step)), terms.with_length(x.shape, axis, count, step))
    return reshape(part(groups, axis + 1, range(start - first, start - first + 1)), term.shape)
