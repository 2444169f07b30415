"""Why a model does not fit, in words."""

from collections import Counter

from ipubuild.ir.buffers import PeakMemory, Role
from ipubuild.ir.graph import Graph, Names, Op
from ipubuild.ir.placement import LongProgram, PlacementFailure, Stuck
from ipubuild.planner.search.programs import Overflow
from ipubuild.target import memory

_REMEDY = "Use more tiles, a smaller batch or a narrower precision"
_LISTED_BUFFERS = 6


def explain_impossible(model: str, peak: PeakMemory, graph: Graph, names: Names) -> str:
    return (
        f"{model} does not fit: even with its tensors spread evenly, tile {peak.tile} needs "
        f"{_bytes(peak, graph, names)}. {_REMEDY}"
    )


def explain_failure(
    model: str, failure: PlacementFailure | Overflow, graph: Graph, names: Names, *, restricted: bool
) -> str:
    remedy = _REMEDY + ", or leave more decisions to the search" * restricted
    match failure:
        case Overflow(peak, node, row_bytes, _, exhausted):
            during = "" if node is None else f", in {names.nodes[node]}"
            reason = f"at moment {peak.moment}{during}, tile {peak.tile} needs {_bytes(peak, graph, names)}"
            if row_bytes + memory.LOOKAHEAD_BYTES > memory.MAX_ROW_BYTES:
                reason = f"{_long_rows(row_bytes)}. Its memory is fullest where, {reason}"
            effort = " before it ran out of budget" * exhausted
            return f"{model} does not fit in any plan that the search found{effort}. In the leanest, {reason}. {remedy}"
        case LongProgram(tile, row_bytes, code_bytes, constant_bytes):
            reason = (
                f"the program of tile {tile} is too long. Its exchange rows need an estimated {row_bytes:,} bytes and "
                f"its code {code_bytes:,}, of {memory.MAX_CODE_BYTES:,} that are executable; its descriptors and "
                f"tables need {constant_bytes:,}"
            )
        case PeakMemory():
            reason = f"at moment {failure.moment}, tile {failure.tile} needs {_bytes(failure, graph, names)}"
        case Stuck(tile, node, label, size_bytes, hole_bytes):
            return (
                f"{model} could not be placed, though it may fit: the search ran out of budget on tile {tile}, where "
                f"{names.nodes[node]} ({label}) wants {size_bytes:,} bytes and the largest hole has {hole_bytes:,}. "
                + remedy
            )
    return f"{model} does not fit: {reason}. {remedy}"


def _long_rows(size_bytes: int) -> str:
    return f"a tile's exchange rows need an estimated {size_bytes:,} bytes and can have {memory.MAX_ROW_BYTES:,}"


def _shortfall(peak: PeakMemory, graph: Graph) -> str:
    """By how much it misses, and by how much it would with the GEMMs' weights in FP8."""
    if peak.excess_bytes <= 0:
        return ""
    factors = {index for node in graph.nodes if node.op == Op.GEMM for index in node.operands}
    factors.update(graph.nodes[index].operands[0] for index in list(factors) if graph.nodes[index].op == Op.EACH)
    weights = [buffer for buffer in peak.live if buffer.role is Role.WEIGHT and buffer.node in factors]
    saved = sum(x.size_bytes - x.size_bytes // graph.nodes[x.node].type.precision.size_bytes for x in weights)
    missed = f", which is {peak.excess_bytes:,} too few"
    if not saved:
        return f"{missed}. No GEMM has a weight there that fp8 would make smaller"
    verdict = "may fit" if saved >= peak.excess_bytes else f"is still {peak.excess_bytes - saved:,} too many"
    return f"{missed}. With all the GEMMs' weights in fp8 it would need {peak.needed_bytes - saved:,}, which {verdict}"


def _bytes(peak: PeakMemory, graph: Graph, names: Names) -> str:
    by_role: Counter[str] = Counter()
    for _, _, role, size_bytes in peak.live:
        by_role[role] += size_bytes
    by_role.update(rows=peak.row_bytes, code=peak.code_bytes)
    roles = ", ".join(f"{role} {size_bytes:,}" for role, size_bytes in by_role.most_common() if size_bytes)
    largest = sorted(peak.live, key=lambda buffer: -buffer.size_bytes)
    live = [f"{names.nodes[node]} ({label}) {size:,}" for node, label, _, size in largest[:_LISTED_BUFFERS]]
    if rest := largest[_LISTED_BUFFERS:]:
        live.append(f"{len(rest)} more of {sum(buffer.size_bytes for buffer in rest):,} in all")
    kind = " of interleaved memory" * peak.interleaved_only
    need = f"{peak.needed_bytes:,} bytes{kind} ({roles})"
    return f"{need} and has {peak.capacity_bytes:,}{_shortfall(peak, graph)}. Live: {', '.join(live)}"
