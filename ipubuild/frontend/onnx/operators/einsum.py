"""Einsum, as transposes, sums and matrix products."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import matmul, multiply, part, reduce_rows, require, reshape, transpose

OPERATORS = Table()
_UNNAMED = "0123456789"
"""Labels for the axes that an ellipsis stands for."""


class _Term(NamedTuple):
    tensor: Tensor
    labels: str
    """One for each axis."""

    def lengths(self, labels: str) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: str) -> Tensor:
        """With one axis for each group of labels. Labels that it lacks count as axes of length 1."""
        groups = tuple(_among(group, self.labels) for group in groups)
        ordered = transpose(self.tensor, [self.labels.index(label) for label in "".join(groups)])
        return reshape(ordered, [math.prod(self.lengths(group)) for group in groups])


@OPERATORS.add("Einsum")
def _einsum(site: Site, *operands: Tensor, equation: str) -> Tensor:
    terms, wanted = _parsed(equation.replace(" ", ""), operands)
    result, *others = map(_diagonal, terms)
    while others:
        term = others.pop(0)
        result = _product(result, term, wanted + "".join(other.labels for other in others))
    return _summed(result, wanted).grouped(*wanted)


def _parsed(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], str]:
    """The terms, and the result's labels."""
    left, arrow, wanted = equation.partition("->")
    terms = []
    for text, x in zip(left.split(","), operands, strict=True):
        unnamed = x.rank - len(text.replace("...", ""))
        terms.append(_Term(x, text.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])))
        require(len(terms[-1].labels) == x.rank, f"{text!r} does not name the {x.rank} axes of its operand")
    used = "".join(term.labels for term in terms)
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    require(set(wanted) <= {*used, "."}, f"no operand has all the axes {wanted!r}")
    return terms, wanted.replace("...", _among(_UNNAMED, used))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


def _diagonal(term: _Term) -> _Term:
    """Each label once."""
    x, labels = term
    for label in labels:
        if (first := labels.index(label)) != (last := labels.rindex(label)):
            kept, length = [axis for axis in range(x.rank) if axis not in (first, last)], x.shape[first]
            square = reshape(transpose(x, [*kept, first, last]), [*(x.shape[axis] for axis in kept), length**2])
            diagonal = part(square, len(kept), range(0, length**2, length + 1))
            return _diagonal(_Term(diagonal, "".join(labels[axis] for axis in kept) + label))
    return term


def _summed(term: _Term, needed: str) -> _Term:
    kept, dropped = _among(term.labels, needed), _without(term.labels, needed)
    if not dropped:
        return term
    return _Term(reshape(reduce_rows("sum", term.grouped(*kept, dropped)), term.lengths(kept)), kept)


def _product(left: _Term, right: _Term, needed: str) -> _Term:
    """An axis of length 1 broadcasts, so it is not one that the product adds along."""
    long_left, long_right = ("".join(k for k in term.labels if term.lengths(k) != [1]) for term in (left, right))
    inner = _without(_among(long_left, long_right), needed)
    left, right = _summed(left, needed + inner), _summed(right, needed + inner)
    if not inner:
        labels = left.labels + _without(right.labels, left.labels)
        return _Term(multiply(left.grouped(*labels), right.grouped(*labels)), labels)
    batch = _among(needed, _without(_among(left.labels, right.labels), inner))
    batch = "".join(dict.fromkeys(batch))
    rows, columns = _without(left.labels, right.labels), _without(right.labels, left.labels)
    product = matmul(left.grouped(*batch, rows, inner), right.grouped(*batch, inner, columns))
    shape = [*product.shape[:-2], *left.lengths(rows), *right.lengths(columns)]
    return _Term(reshape(product, shape), batch + rows + columns)
