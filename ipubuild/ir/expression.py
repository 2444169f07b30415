"""Expressions: what an elementwise kernel computes. Two operators fuse by joining their expressions.

An expression is evaluated in F32, and its result is rounded once, when it is stored.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

OPERAND, ROW, CONSTANT = "operand", "row", "constant"
"""The leaves. An operand has an element for each of the result's, and a row serves every row of the result."""


class Expression(NamedTuple):
    function: str
    """A kind of leaf, or an operator of `ir/operators.py` that has no formula."""
    arguments: tuple["Expression", ...] = ()
    number: float = 0
    """A constant's value, or which of the kernel's inputs an operand or a row is."""

    def walk(self) -> Iterator["Expression"]:
        """Every part, arguments first. A part that is used twice comes twice."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    @property
    def inputs(self) -> list["Expression"]:
        """Its operands and rows, in the kernel's order."""
        return sorted({part for part in self.walk() if part.function in (OPERAND, ROW)}, key=lambda leaf: leaf.number)

    @property
    def functions(self) -> list[str]:
        """What it computes, in order. A part that is used twice is computed once."""
        return [part.function for part in dict.fromkeys(self.walk()) if part.arguments]

    def applied_to(self, inputs: Sequence["Expression"]) -> "Expression":
        """The expression with others in place of its inputs."""
        if self.function in (OPERAND, ROW):
            return inputs[int(self.number)]
        return self._replace(arguments=tuple(argument.applied_to(inputs) for argument in self.arguments))

    def __str__(self) -> str:
        if self.arguments:
            return f"{self.function}({', '.join(map(str, self.arguments))})"
        return {OPERAND: "x", ROW: "row", CONSTANT: ""}[self.function] + f"{self.number:.9g}"


def operand(index: int) -> Expression:
    return Expression(OPERAND, number=index)


def row(index: int) -> Expression:
    return Expression(ROW, number=index)


def constant(value: float) -> Expression:
    return Expression(CONSTANT, number=float(value))


def apply(function: str, *arguments: Expression | float) -> Expression:
    return Expression(function, tuple(part if isinstance(part, Expression) else constant(part) for part in arguments))
