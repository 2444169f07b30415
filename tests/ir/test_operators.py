"""The operator table."""

from ipubuild.ir.expression import apply, operand
from ipubuild.ir.operators import OPERATORS, expression_of


def test_a_formula_may_use_operators_that_have_formulas(monkeypatch):
    formula = apply("multiply", apply("relu", apply("subtract", operand(1), operand(0))), 2)
    monkeypatch.setitem(OPERATORS, "excess", OPERATORS["add"]._replace(formula=formula))
    assert str(expression_of("excess")) == "multiply(maximum(subtract(x1, x0), 0), 2)"
