"""From a GEMM's plan to its layouts and execution stages."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import Axis, Cut, Layout, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import Form, Order
from ipubuild.ir.reshard import Partials, Pick, Reshard
from ipubuild.ir.stages import Collect, Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.views import View
from ipubuild.ir.work import Product, Sum
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.ops.gemm_plan import COLUMN_GRAIN, FLAT, Factor, GemmPlan, Memory, Problem, problem_of
from ipubuild.planner.signature import Signature
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision


class _Layouts(NamedTuple):
    problem: Problem
    tile_count: int
    batch: Cut
    m: Cut
    n: Cut
    k: Cut

    @classmethod
    def of(cls, plan: GemmPlan, problem: Problem, tile_count: int) -> "_Layouts":
        parts, cuts, stride = dict(zip("mnk", plan.grid, strict=True)), {}, 1
        for axis in plan.numbering:
            cuts[axis] = Cut(parts[axis], stride)
            stride *= parts[axis]
        return cls(problem, tile_count, Cut(plan.batch, stride), **cuts)

    def left(self, *window: Cut) -> ResolvedLayout:
        axes = Axis(1, (self.m,)), self._depth(window)
        return self._resolve((self.problem.rows, self.problem.depth), axes, amp_left(self.problem.precision), self.n)

    def right(self, *window: Cut) -> ResolvedLayout:
        axes = self._depth(window), Axis(COLUMN_GRAIN, (self.n,))
        return self._resolve(
            (self.problem.depth, self.problem.columns), axes, amp_right(self.problem.precision), self.m
        )

    def partials(self) -> ResolvedLayout:
        return self._result(Cut(1), Cut(1), self.k)

    def owned(self, rows: int, columns: int) -> ResolvedLayout:
        stride = self.k.tile_stride
        return self._result(Cut(rows, stride * columns), Cut(columns, stride), Cut(1))

    def _result(self, rows: Cut, columns: Cut, group: Cut) -> ResolvedLayout:
        axes = Axis(1, (self.m, rows)), Axis(COLUMN_GRAIN, (self.n, columns))
        return self._resolve(
            (self.problem.rows, self.problem.columns), axes, amp_left(self.problem.variant.result), group
        )

    def _depth(self, window: tuple[Cut, ...]) -> Axis:
        return Axis(self.problem.precision.contraction_grain, (self.k, *window))

    def _resolve(self, shape: tuple[int, int], axes: tuple[Axis, Axis], order: Order, group: Cut) -> ResolvedLayout:
        layout = Layout(self.tile_count, (Axis(1, (self.batch,)), *axes), order, group)
        return resolve((self.problem.matrices, *shape), layout)


def amp_left(precision: Precision) -> Order:
    """Matrices lie one after another, so that each of a batch takes one kernel call."""
    return Order(Form.AMP_LEFT, precision.panel, stacked=True)


def amp_right(precision: Precision) -> Order:
    return Order(Form.AMP_RIGHT, precision.panel)


@functools.lru_cache(maxsize=512)
def gemm_stages(signature: Signature, plan: GemmPlan, domain: SearchDomain, _: object) -> Execution:
    problem, writer = problem_of(signature, plan.orientation), ExecutionWriter()
    return writer.finish(write_gemm(writer, problem, plan, domain.target), problem.result_moves)


def write_gemm(writer: ExecutionWriter, problem: Problem, plan: GemmPlan, target: Target) -> int:
    """Add a GEMM's stages, and return the buffer of its result."""
    layouts, variant = _Layouts.of(plan, problem, target.tile_count), plan.variant(problem)
    partials = writer.buffer(Storage("product", layouts.partials(), variant.result))
    for index in range(plan.rounds):
        window = Cut(plan.rounds, only=index)
        left = _fetch(writer, "left", problem.left, layouts.left, window, plan, variant)
        right = _fetch(writer, "right", problem.right, layouts.right, window, plan, variant)
        product = Product(variant, layouts.partials(), layouts.left(window), accumulate=index > 0)
        product = _streamed_if_legal(product, plan.streamed_variant(problem, target))
        writer.add(Compute(product, (partials, left, right)))
    if plan.output_stationary:
        return partials
    return _reduce(writer, plan, layouts, partials, plan.summing(problem, target))


def fetch_ahead(writer: ExecutionWriter, problem: Problem, plan: GemmPlan, target: Target, *, left: bool) -> Factor:
    """Fetch one factor of a GEMM with a single round, before that GEMM is written."""
    layouts, variant = _Layouts.of(plan, problem, target.tile_count), plan.variant(problem)
    side = ("left", problem.left, layouts.left) if left else ("right", problem.right, layouts.right)
    return side[1]._replace(moves=(), source=_fetch(writer, *side, Cut(1), plan, variant))


def _fetch(
    writer: ExecutionWriter,
    label: str,
    factor: Factor,
    layout: Callable[..., ResolvedLayout],
    window: Cut,
    plan: GemmPlan,
    variant: Variant,
) -> int:
    storage, home = Storage(label, layout(window), variant.precision), layout().shared_as(plan.sharing(factor.origin))
    interleaved = factor.origin == Op.WEIGHT and plan.memory is Memory.INTERLEAVED
    return writer.fetch(storage, factor.operand, factor.moves, home, home_interleaved=interleaved, source=factor.source)


def _streamed_if_legal(product: Product, streamed: Variant | None) -> Product:
    if streamed and streamed.kernel.legal(streamed, *product.calls().arguments.T).all():
        return dataclasses.replace(product, variant=streamed)
    return product


def _reduce(writer: ExecutionWriter, plan: GemmPlan, layouts: _Layouts, partials: int, variant: Variant) -> int:
    source, precision = layouts.partials(), variant.precision
    owned = source.shared_as(Sharing.SLICES) if plan.owners == FLAT else layouts.owned(*plan.owners)
    result = writer.buffer(Storage("sum", owned, precision))

    def collect(which: Partials, into: int) -> None:
        writer.add(Collect(Reshard(source, View(source.shape), owned, precision, partials=which), partials, into))

    # A flat slice of the owner's own partial is summed where it lies. A box of it must be copied together.
    held = partials if plan.owners == FLAT else result
    if held == result:
        collect(Partials(Pick.OWN), result)
    remote = plan.grid.contraction - 1
    for first in range(0, remote, plan.stage or remote):
        amount = min(plan.stage or remote, remote - first)
        received = writer.buffer(Storage("partials", owned, precision, depth=amount))
        collect(Partials(Pick.ROTATED if plan.rotated else Pick.ASCENDING, first, amount), received)
        writer.add(Compute(Sum(variant, owned, amount, within_block=held == partials), (result, held, received)))
        held = result
    return result
