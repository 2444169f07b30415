"""From an attention plan to its layouts and execution stages."""

import functools
from typing import NamedTuple

import numpy as np

from ipubuild.ir import views
from ipubuild.ir.kernels import F16, F32, Variant
from ipubuild.ir.layout.layout import Axis, Cut, Layout, ResolvedLayout, Sharing, resolve
from ipubuild.ir.layout.order import ROW_GRAIN, Order
from ipubuild.ir.layout.spread import part_counts
from ipubuild.ir.operators import expression_of
from ipubuild.ir.stages import Compute, Execution, ExecutionWriter, Storage
from ipubuild.ir.views import Move
from ipubuild.ir.work import Elementwise, Merge, Product, Softmax
from ipubuild.planner.domain import SearchDomain
from ipubuild.planner.ops.attention import AttentionPlan, Method, Sizes
from ipubuild.planner.ops.gemm_plan import Factor, Orientation, Problem, problem_of
from ipubuild.planner.ops.gemm_stages import amp_left, amp_right, fetch_ahead, write_gemm
from ipubuild.planner.signature import Signature
from ipubuild.support.arrays import ceil_div, round_up
from ipubuild.target.chip import Target

QUERY, KEY, VALUE, MASK, SCORES, PROBABILITIES, PRODUCT = range(7)
"""The conversions, as plan files number their routes."""
KEY_BLOCK, VALUE_BLOCK = SCORES, PROBABILITIES

_PANEL = F16.panel
_MASKING = Variant("elementwise", F16, F16, expression=expression_of("mask"))


class _Rows(NamedTuple):
    """Layouts in which each tile has whole rows of some heads' queries."""

    sizes: Sizes
    target: Target
    heads: Cut
    queries: Cut

    @classmethod
    def of(cls, sizes: Sizes, target: Target, used: int) -> "_Rows":
        options = part_counts([sizes.heads, sizes.queries], min(used or target.tile_count, target.tile_count))
        matrices, rows = ceil_div(np.array(sizes[:2]), options).T
        heads, queries = options[np.lexsort((matrices, matrices * (rows + 1)))[0]].tolist()
        return cls(sizes, target, Cut(heads, queries), Cut(queries, 1))

    def storage(self, label: str, width: int, order: Order, grain: int, *window: Cut) -> Storage:
        axes = Axis(1, (self.heads,)), Axis(1, (self.queries,)), Axis(grain, window)
        return Storage(label, resolve((*self.sizes[:2], width), Layout(self.target.tile_count, axes, order)), F16)

    def panels(self, label: str, width: int, *window: Cut) -> Storage:
        return self.storage(label, width, amp_left(F16), _PANEL, *window)

    def statistics(self) -> Storage:
        return self.storage("statistics", 2, Order(), 2)._replace(precision=F32)

    def state(self) -> Storage:
        return self.storage("state", round_up(self.sizes.values, 2) + 2, Order(), 2)._replace(precision=F32)

    def result(self) -> Storage:
        return self.storage("result", self.sizes.values, Order(), ROW_GRAIN)

    def right(self, operand: int, *window: Cut) -> ResolvedLayout:
        """Keys or values, or a window on them, for all the tiles of each head."""
        keys, other = Axis(_PANEL, window), Axis(_PANEL)
        if operand == KEY:
            shape, axes = (self.sizes.depth, self.sizes.keys), (other, keys)
        else:
            shape, axes = (self.sizes.keys, self.sizes.values), (keys, other)
        layout = Layout(self.target.tile_count, (Axis(1, (self.heads,)), *axes), amp_right(F16), self.queries)
        return resolve((self.sizes.heads, *shape), layout)


@functools.lru_cache(maxsize=128)
def attention_stages(signature: Signature, plan: AttentionPlan, domain: SearchDomain, _: object) -> Execution:
    sizes, writer = Sizes.of(signature), ExecutionWriter()
    stacks = [(sizes.heads, *operand.type.shape[-2:]) for operand in signature.operands[:MASK]]
    moves: list[tuple[Move, ...]] = [(views.reshape(shape),) for shape in stacks]
    moves[KEY] += (views.transpose(stacks[KEY], (0, 2, 1)),)
    scores = (*signature.result.shape[:-1], sizes.keys)
    moves.append((views.broadcast(scores), views.reshape((*sizes[:2], sizes.keys))))
    factors = [Factor(index, operand.origin, moves[index]) for index, operand in enumerate(signature.operands)]
    write = _write_materialized if plan.method is Method.MATERIALIZED else _write_blocked
    result = write(writer, plan, _Rows.of(sizes, domain.target, plan.tiles), factors)
    return writer.finish(result, (views.reshape(signature.result.shape),))


def _write_materialized(writer: ExecutionWriter, plan: AttentionPlan, rows: _Rows, factors: list[Factor]) -> int:
    sizes = rows.sizes

    def problem(name: str, left: Factor, right: Factor) -> Problem:
        return problem_of(sizes.product(name), Orientation.NORMAL)._replace(left=left, right=right)

    qk, pv = problem("qk", factors[QUERY], factors[KEY]), problem("pv", factors[VALUE], factors[VALUE])
    # Packing the values takes two exchanges. Begun with the queries and keys, it needs none of its own.
    queries, keys = (fetch_ahead(writer, qk, plan.gemm("qk"), rows.target, left=left) for left in (True, False))
    values = fetch_ahead(writer, pv, plan.gemm("pv"), rows.target, left=False)
    scores = write_gemm(writer, qk._replace(left=queries, right=keys), plan.gemm("qk"), rows.target)
    scores = writer.fetch(rows.panels("scores", sizes.keys), SCORES, (), source=scores)
    probabilities, statistics = _softmax(writer, rows, scores, factors[MASK:])
    pv = pv._replace(left=Factor(PROBABILITIES, factors[VALUE].origin, (), probabilities), right=values)
    product = write_gemm(writer, pv, plan.gemm("pv"), rows.target)
    product = writer.fetch(rows.panels("weighted values", sizes.values), PRODUCT, (), source=product)
    return _normalized(writer, rows, product, statistics)


def _normalized(writer: ExecutionWriter, rows: _Rows, weighted: int, statistics: int) -> int:
    result = writer.buffer(rows.result())
    merge = Merge(writer.layout(result), rows.sizes.values, first=True, last=True)
    writer.add(Compute(merge, (result, weighted, statistics, result)))
    return result


def _write_blocked(writer: ExecutionWriter, plan: AttentionPlan, rows: _Rows, factors: list[Factor]) -> int:
    sizes, gemm = rows.sizes, Variant("gemm_interleaved", F16, F16)
    blocks = ceil_div(ceil_div(sizes.keys, _PANEL), ceil_div(plan.block, _PANEL))
    queries = writer.fetch(rows.panels("queries", sizes.depth), QUERY, factors[QUERY].moves)
    # Keys and values are put in order once, spread over the head's tiles. Blocks are then plain multicasts.
    keys, values = (
        writer.fetch(Storage(label, rows.right(index).shared_as(Sharing.SLICES), F16), index, factors[index].moves)
        for label, index in (("keys", KEY), ("values", VALUE))
    )
    state, result = writer.buffer(rows.state()), writer.buffer(rows.result())

    def multiply(storage: Storage, left: int, right: int) -> int:
        product = writer.buffer(storage)
        writer.add(
            Compute(Product(gemm, storage.layout, writer.layout(left), accumulate=False), (product, left, right))
        )
        return product

    for index in range(blocks):
        window, first, last = Cut(blocks, only=index), index == 0, index == blocks - 1
        key_block = writer.fetch(Storage("key block", rows.right(KEY, window), F16), KEY_BLOCK, (), source=keys)
        value_block = writer.fetch(
            Storage("value block", rows.right(VALUE, window), F16), VALUE_BLOCK, (), source=values
        )
        scores = multiply(rows.panels("scores", sizes.keys, window), queries, key_block)
        probabilities, statistics = _softmax(writer, rows, scores, factors[MASK:])
        product = multiply(rows.panels("weighted values", sizes.values), probabilities, value_block)
        merged = result if last else state
        merge = Merge(writer.layout(merged), sizes.values, first, last)
        writer.add(Compute(merge, (merged, product, statistics, merged if first else state)))
    return result


def _softmax(writer: ExecutionWriter, rows: _Rows, scores: int, masks: list[Factor]) -> tuple[int, int]:
    layout = writer.layout(scores)
    for factor in masks:
        mask = writer.fetch(Storage("mask", layout, F16), MASK, factor.moves)
        unmasked, scores = scores, writer.buffer(Storage("masked scores", layout, F16))
        writer.add(Compute(Elementwise(_MASKING, layout), (scores, unmasked, mask), (unmasked,)))
    probabilities, statistics = writer.buffer(Storage("probabilities", layout, F16)), writer.buffer(rows.statistics())
    writer.add(Compute(Softmax(layout, rows.sizes.head_width), (probabilities, statistics, scores), (scores,)))
    return probabilities, statistics
