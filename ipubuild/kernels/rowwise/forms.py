"""What a rowwise variant asks for, in the terms that its code and its cost both use."""

from ipubuild.ir.expression import Expression
from ipubuild.ir.kernels import F16, Variant

MAX_TERMS = 3
LEAST_PLAIN_EPSILON = 2.4e-10
"""With a smaller epsilon, a norm's reciprocal root can be too large for F16."""


def terms(expression: Expression) -> list[Expression]:
    """The inputs of a sum, in the order in which they are added. Nothing, if it is not a running sum of inputs."""
    if not expression.arguments:
        return expression.inputs
    if expression.function != "add":
        return []
    longer, shorter = sorted(map(terms, expression.arguments), key=len, reverse=True)
    return longer + shorter if len(shorter) == 1 else []


def is_centred(variant: Variant) -> bool:
    """Whether a norm subtracts the mean, and adds a bias."""
    return variant.operator == "layer_norm"


def keeps_sum(variant: Variant) -> bool:
    """Whether the first pass leaves the sum of the inputs in the result's place, for later passes to read."""
    return variant.name == "rowwise" and variant.result is variant.precision and bool(variant.expression.arguments)


def has_two_factors(variant: Variant) -> bool:
    """Whether an F16 norm multiplies by its reciprocal root in two steps. RMSNorm has a slot to spare for that."""
    return variant.precision is F16 and (not is_centred(variant) or variant.epsilon < LEAST_PLAIN_EPSILON)
