"""How much of a tile and of the search one operator's plans may take, and which graphs no plan could ever fit."""

import math

from ipubuild.ir.buffers import LiveBuffer, PeakMemory, Role
from ipubuild.ir.graph import Graph, Op
from ipubuild.target import memory

ROOM_BYTES = memory.TILE_BUDGET_BYTES - 2 * memory.STANDARD_ELEMENT_BYTES
"""What buffers can use on a tile whose rows take one element, and whose descriptors and tables as much."""

BUDGETS_BYTES = tuple(int(share * ROOM_BYTES) for share in (1, 0.75, 0.55, 0.4, 0.28, 0.18, 0.1, 0))
"""Plans for a smaller budget are generated only if those for the larger ones do not fit together."""

SPARE_STEP_BYTES = memory.INTERLEAVED_ELEMENT_BYTES
"""How much more the search must leave free each time that none of its finalists can be placed."""

MINOR_SHARE_OF_WORK = 1 / 128
WORK_OF_AN_OPERAND = 64
"""An element has to be fetched, which takes about as long as this many multiply-adds."""
WORK_OF_AN_OPERATOR = 64_000
"""On each tile: its barriers and launches."""


def minor_gemms(graph: Graph, tile_count: int) -> set[int]:
    """Those with so small a share of the GEMMs' work that a better plan could gain the whole call little."""

    def work(index: int) -> int:
        node, loop = graph.nodes[index], graph.loop_of(index)
        left, right = (graph.nodes[source].type.shape for source in node.operands)
        once = math.prod(node.type.shape) * left[-1] + WORK_OF_AN_OPERAND * (math.prod(left) + math.prod(right))
        return (once + WORK_OF_AN_OPERATOR * tile_count) * (loop.iterations if loop else 1)

    works = {index: work(index) for index in graph.needed_for(graph.outputs) if graph.nodes[index].op == Op.GEMM}
    least = MINOR_SHARE_OF_WORK * sum(works.values())
    return {index for index, own in works.items() if own < least}


def least_peak(graph: Graph, tile_count: int) -> PeakMemory:
    """What some tile must hold under any plan: its share of the weights, and of the largest tensor."""
    needed = graph.needed_for(graph.results)
    partly_used = graph.needed_for(index for index in needed if graph.nodes[index].op in (Op.SLICE, Op.TAKE))

    def share(index: int, role: Role) -> LiveBuffer:
        tensor = graph.nodes[index].type
        size_bytes = math.prod(tensor.shape) * tensor.precision.size_bytes
        return LiveBuffer(index, "even share", role, size_bytes // tile_count)

    whole = {index: graph.nodes[index].op for index in set(needed) - set(partly_used)}
    live = [share(index, Role.WEIGHT) for index, op in sorted(whole.items()) if op == Op.WEIGHT]
    live += [share(index, Role.STATE) for index in needed if graph.nodes[index].op == Op.STATE]
    others = [
        share(index, Role.ACTIVATION) for index, op in sorted(whole.items()) if op in (Op.INPUT, Op.GEMM, Op.ATTENTION)
    ]
    live += sorted(others, key=lambda buffer: -buffer.size_bytes)[:1]
    return PeakMemory(0, 0, tuple(live), 0, 0, memory.TILE_BUDGET_BYTES, interleaved_only=False)
