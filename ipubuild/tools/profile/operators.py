"""The table by operator: its plan, its part of the modelled cycles, and how near it comes to the chip's peak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ipubuild.ir.calls import Activity
from ipubuild.ir.graph import Graph, Op
from ipubuild.ir.package.contents import Contents, Decision
from ipubuild.target.precision import Precision
from ipubuild.tools.profile.kernels import KernelUse, kernel_uses
from ipubuild.tools.profile.phases import ProfiledPhase


@dataclass
class Operator:
    """Cycles are those of one call, so a Repeat's count once for each iteration."""

    node: int
    name: str
    kind: str
    type: str
    plan: dict[str, str]
    runs: int
    compute: int = 0
    exchange: int = 0
    cycles_at_peak: float = 0
    """What its multiply-adds would take with every tile's matrix unit at its peak."""
    kernels: list[KernelUse] = field(default_factory=list)

    @property
    def cycles(self) -> int:
        return self.compute + self.exchange

    @property
    def share_of_peak(self) -> float | None:
        return self.cycles_at_peak / self.cycles if self.cycles_at_peak and self.cycles else None


def profile_operators(contents: Contents, names: Sequence[str], phases: Sequence[ProfiledPhase]) -> list[Operator]:
    """Those that do anything on the chip, in the graph's order."""
    plans = {note.node: dict(map(_spelt, note.decisions)) for note in contents.notes.operators}
    found: dict[int, Operator] = {}

    def operator(node: int, runs: int) -> Operator:
        kind, tensor = str(contents.graph.nodes[node].op), str(contents.graph.nodes[node].type)
        entry = found.setdefault(node, Operator(node, names[node], kind, tensor, plans.get(node, {}), runs))
        entry.runs = max(entry.runs, runs)
        return entry

    for phase in phases:
        runs = phase.loop_context.per_call
        for node, cycles in phase.shares.items():
            operator(node, runs).compute += runs * cycles
        for node, cycles in phase.exchange.shares.items() if phase.exchange else ():
            operator(node, runs).exchange += runs * cycles
    for node, uses in kernel_uses(phases).items():
        found[node].kernels = uses
    for node, (padded, precision) in _matrix_work(contents).items():
        useful = _multiply_adds(contents.graph, node) or padded
        found[node].cycles_at_peak = (
            found[node].runs * useful / (contents.cycles.peak_multiply_adds[precision] * contents.host.tile_count)
        )
    return [found[node] for node in sorted(found)]


def _spelt(decision: Decision) -> tuple[str, str]:
    """As in a plan file."""
    return decision.name, str(decision.value).lower() if isinstance(decision.value, bool) else str(decision.value)


def _matrix_work(contents: Contents) -> dict[int, tuple[int, Precision]]:
    """By node: the multiply-adds of its kernel calls, padding included, and their precision."""
    work: dict[int, tuple[int, Precision]] = {}
    for batch in (
        batch for code_step in contents.calls for batch in code_step.batches if batch.activity is Activity.MATRIX
    ):
        before, _ = work.get(batch.node, (0, None))
        padded = int(batch.calls.arguments[:, :3].prod(axis=1, dtype=np.int64).sum())
        work[batch.node] = before + padded, batch.calls.variant.precision
    return work


def _multiply_adds(graph: Graph, index: int) -> int | None:
    """Those that the operator's meaning asks for, if that is known."""
    node = graph.nodes[index]
    shapes = [graph.nodes[operand].type.shape for operand in node.operands]
    if node.op == Op.GEMM:
        left, _ = shapes
        return math.prod(node.type.shape) * left[-1]
    if node.op == Op.ATTENTION:
        _, key, value, *_ = shapes
        return math.prod(node.type.shape[:-1]) * key[-2] * (key[-1] + value[-1])
    return None
