"""The relatives of ReLU and of the sigmoid."""

import numpy as np

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import BOOL, add, elementwise, multiply

OPERATORS = Table()

OPERATORS |= {
    "LeakyRelu": lambda site, x, *, alpha=0.01: elementwise("leaky_relu", x, alpha),
    "PRelu": lambda site, x, slope: elementwise("leaky_relu", x, slope),
    "Elu": lambda site, x, *, alpha=1.0: elementwise("elu", x, alpha),
    "Selu": lambda site, x, *, alpha=1.67326319, gamma=1.05070102: multiply(elementwise("elu", x, alpha), gamma),
    "Celu": lambda site, x, *, alpha=1.0: multiply(elementwise("elu", multiply(x, 1 / alpha), 1), alpha),
    "HardSwish": lambda site, x: elementwise("hard_swish", x),
    "Softsign": lambda site, x: elementwise("divide", x, add(elementwise("abs", x), 1)),
    "Swish": lambda site, x, *, alpha=1.0: multiply(x, elementwise("sigmoid", multiply(x, alpha))),
    "ThresholdedRelu": lambda site, x, *, alpha=1.0: elementwise("where", _less(alpha, x), x, 0),
}


def _less(left: Tensor | float, right: Tensor | float) -> Tensor:
    return elementwise("less", left, right, dtype=BOOL)


@OPERATORS.add("HardSigmoid")
def _hard_sigmoid(site: Site, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """The chip's has a slope of 1/6, and is 1/2 at 0."""
    stretched = multiply(x, float(np.float32(6 * alpha)))
    return elementwise("hard_sigmoid", stretched if beta == 0.5 else add(stretched, 6 * beta - 3))


@OPERATORS.add("Shrink")
def _shrink(site: Site, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    above = elementwise("where", _less(lambd, x), add(x, -bias), 0)
    return elementwise("where", _less(x, -lambd), add(x, bias), above)
