"""Matrix products."""

from ipubuild.frontend.draft import Tensor
from ipubuild.frontend.onnx.operators.table import Site, Table
from ipubuild.frontend.operations import add, matmul, multiply, reshape, swap_last_two

OPERATORS = Table()


@OPERATORS.add("MatMul")
def _matmul(site: Site, left: Tensor, right: Tensor) -> Tensor:
    rows = reshape(left, (1, *left.shape)) if left.rank == 1 else left
    product = matmul(rows, reshape(right, (*right.shape, 1)) if right.rank == 1 else right)
    return reshape(product, (*product.shape[:-2], *left.shape[-2:-1], *right.shape[1:][-1:]))


@OPERATORS.add("Gemm")
def _gemm(
    site: Site,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = matmul(swap_last_two(left) if transA else left, swap_last_two(right) if transB else right)
    product = multiply(product, alpha)
    return product if bias is None or beta == 0 else add(product, multiply(bias, beta))
