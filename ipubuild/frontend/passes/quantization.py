"""Quantizing: giving GEMMs their precisions. It comes after the loops are rolled, so one name serves every layer."""

from dataclasses import dataclass

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.ir.graph import Op, TensorType
from ipubuild.ir.rules import result_type
from ipubuild.target.precision import DEFAULT_FP8_SCALE, Precision


@dataclass(frozen=True)
class Numerics:
    precision: str
    precisions: dict[str, str]
    """By GEMM, where it differs. In an imported model, any node can be F32."""
    scales: dict[str, int]
    """By GEMM. Both operands of an FP8 GEMM take its scale."""

    @property
    def wide(self) -> str:
        """The precision of everything but GEMM operands."""
        return "f16" if self.precision == "fp8" else self.precision

    def named(self, precision: str) -> list[str]:
        return [name for name, own in self.precisions.items() if own == precision]

    def of(self, gemm: str) -> tuple[str, int | None]:
        precision = self.precisions.get(gemm, self.precision)
        return precision, self.scales.get(gemm, DEFAULT_FP8_SCALE) if precision == "fp8" else None


def quantized(draft: Draft, numerics: Numerics) -> Draft:
    """The model's precision is for GEMMs with a weight. Others, and those that were widened, change only by name.

    So do those outside the loops, if there are any: an embedding and a head cost few cycles and much accuracy.
    """
    graph, rebuild = draft.graph(), _Quantization(draft)
    bounds = {index for loop in graph.loops for index in (loop.first, loop.end)}
    for tensor in rebuild.walk():
        if tensor.index in bounds:
            rebuild.conversions.clear()
        weighted = any(map(_is_weight, tensor.operands))
        by_default = weighted and tensor.dtype == numerics.wide and (graph.loop_of(tensor.index) or not graph.loops)
        if tensor.op == Op.GEMM and (by_default or tensor.name in numerics.precisions):
            precision, scale = numerics.of(tensor.name)
            rebuild.gemm(tensor, Precision(precision), scale or 0)
        elif not _is_weight(tensor):
            rebuild.copy(tensor)
    return rebuild.finish()


def _is_weight(tensor: Tensor) -> bool:
    """Or an iteration's part of one."""
    return tensor.op == Op.WEIGHT or (tensor.op == Op.EACH and tensor.operands[0].op == Op.WEIGHT)


class _Quantization(Rebuild):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self.conversions: dict[tuple[Tensor, TensorType], Tensor] = {}

    def gemm(self, gemm: Tensor, precision: Precision, scale: int) -> None:
        operands = [self._converted(operand, precision, scale, f"{gemm.name}/in") for operand in gemm.operands]
        product = self.add(gemm.name, Op.GEMM, operands, result_type(Op.GEMM, [operand.type for operand in operands]))
        fits = product.type == gemm.type
        self.became[gemm] = product if fits else self.add(f"{gemm.name}/out", Op.CAST, [product], gemm.type)

    def _converted(self, tensor: Tensor, precision: Precision, scale: int, cast_name: str) -> Tensor:
        """A weight is stored in the new precision, and anything else is cast."""
        if (wanted := TensorType(tensor.shape, precision, scale)) == tensor.type:
            return self.of(tensor)
        if (tensor, wanted) not in self.conversions:
            if _is_weight(tensor):
                stacks = [self._converted(stack, precision, scale, "") for stack in tensor.operands]
                made = self.add(tensor.name, tensor.op, stacks, wanted, data=tensor.data)
            else:
                made = self.add(cast_name, Op.CAST, [self.of(tensor)], wanted)
            self.conversions[tensor, wanted] = made
        return self.conversions[tensor, wanted]
