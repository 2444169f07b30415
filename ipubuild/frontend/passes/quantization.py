"""Giving an imported model's GEMMs their precisions. It follows the loops, so one name serves every layer."""

from collections.abc import Collection

from ipubuild.frontend.passes.rebuild import Rebuild
from ipubuild.frontend.zoo.dense import Numerics
from ipubuild.ir.graph import Graph, Node, Op, TensorType
from ipubuild.ir.model import Model, Tolerance
from ipubuild.ir.rules import result_type
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision


def tolerance_of(graph: Graph) -> Tolerance:
    return Tolerance(cosine=0.99 if any(it.type.precision is Precision.FP8 for it in graph.nodes) else 0.999)


def narrowed(model: Model, numerics: Numerics, keep: Collection[str]) -> Model:
    """The model's precision is for GEMMs with a weight. Others, and those in `keep`, change only by name.

    So do those outside the loops, if there are any: an embedding and a head cost few cycles and much accuracy.
    """
    graph, new = model.graph, _Narrowing(model)
    for index, node in enumerate(graph.nodes):
        name, loop = model.names.nodes[index], graph.loop_of(index)
        if loop and index == loop.first:
            new.draft.open(loop.iterations)
            new.conversions.clear()
        weighted = any(graph.nodes[it].op in (Op.WEIGHT, Op.EACH) for it in node.operands)
        by_default = weighted and name not in keep and (loop or not graph.loops)
        if node.op is Op.GEMM and (by_default or name in numerics.precisions):
            precision, scale = numerics.of(name)
            new.gemm(index, Precision(precision), scale or 0)
        elif node.op not in (Op.WEIGHT, Op.EACH):
            new.copy(index)
        if loop and index == loop.end - 1:
            new.draft.close()
            new.conversions.clear()
    return new.finish()


class _Narrowing(Rebuild):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.conversions: dict[tuple[int, TensorType], int] = {}

    def gemm(self, index: int, precision: Precision, scale: int) -> None:
        node, name = self.model.graph.nodes[index], self.model.names.nodes[index]
        if precision is Precision.F32 and node.type.precision is not Precision.F32:
            raise InputError(f"{name} cannot be f32 when the model's weights are kept in f16; make the model f32")
        operands = tuple(self._converted(it, precision, scale, f"{name}/in") for it in node.operands)
        product = result_type(Op.GEMM, [self.draft.nodes[it].type for it in operands])
        self.became[index] = self.add(Node(Op.GEMM, operands, product), name)
        if product != node.type:
            self.became[index] = self.add(Node(Op.CAST, (self.became[index],), node.type), f"{name}/out")

    def _converted(self, index: int, precision: Precision, scale: int, cast_name: str) -> int:
        """A weight is stored in the new precision, and anything else is cast."""
        node, name = self.model.graph.nodes[index], self.model.names.nodes[index]
        wanted = TensorType(node.type.shape, precision, scale)
        if wanted == node.type:
            return self.of(index)
        if (index, wanted) not in self.conversions:
            if node.op is Op.WEIGHT:
                made = self.add(node._replace(type=wanted), name, self.model.data[index])
            elif node.op is Op.EACH:
                made = self.add(Node(Op.EACH, (self._converted(node.operands[0], precision, scale, ""),), wanted), name)
            else:
                made = self.add(Node(Op.CAST, (self.of(index),), wanted), cast_name)
            self.conversions[index, wanted] = made
        return self.conversions[index, wanted]
