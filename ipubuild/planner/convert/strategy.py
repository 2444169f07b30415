"""The conversion planner's choices: which hops take a view of one layout to another."""

import dataclasses
import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.hop import WORD_BYTES, Hop, Landing
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.order import Form
from ipubuild.ir.layout.spread import subdivided
from ipubuild.ir.layout.traversal import Summary
from ipubuild.ir.views import View
from ipubuild.kernels.prices import PHASE_OVERHEAD, pack_block_major
from ipubuild.planner.convert.geometry import geometry_of
from ipubuild.planner.convert.pieces import holders_of, pieces_of, positioned_runs
from ipubuild.planner.convert.traffic import predicted_horizon, traffic_of
from ipubuild.planner.convert.transfers import row_major, whole_pairs
from ipubuild.support.arrays import Ints
from ipubuild.target.precision import Precision

MIN_DIRECT_RUN_BYTES = 8
"""Below this mean run, a kernel reorders elements faster than the fabric does."""
MAX_RELAYED_MESSAGE_EVENTS = 96
"""A relay can pay only if direct messages are shorter than this, on average."""
MAX_SHARED_STAGED_ELEMENTS = 256
MAX_RELAYED_RUN_BYTES = 64
MIN_RELAYED_COPIES = 8
"""With runs this short and this many copies, a relay always wins."""
ROW_BYTES_PER_CYCLE = 4
"""Rows take memory: between strategies, this many bytes of them weigh as much as a cycle."""


class Route(enum.StrEnum):
    DIRECT = "direct"
    """Each piece goes straight to its place."""
    RELAYED = "relayed"
    """Each tile of a group assembles a slice of the block, then multicasts it in the same exchange."""
    STAGED = "staged"
    """Each tile receives what it needs in the source's order, and rearranges it."""
    PACKED = "packed"
    """Each tile of a group gathers a box in row-major order and packs it, and the boxes are then multicast."""
    MATERIALIZED = "materialized"
    """The view is first stored once, spread over the target's tiles, and retiled from there."""


class Strategy(NamedTuple):
    route: Route
    paired: bool = False

    def __str__(self) -> str:
        return self.route + " paired" * self.paired


STRATEGIES = {str(it): it for route in Route for it in (Strategy(route), Strategy(route, paired=True))}


@dataclass(frozen=True)
class Conversion:
    source: ResolvedLayout
    view: View
    target: ResolvedLayout
    precision: Precision


@functools.lru_cache(maxsize=4096)
def is_alias(conversion: Conversion) -> bool:
    """Whether every byte is already where the target wants it, on the same tile and at the same offset."""
    source, target = conversion.source, conversion.target
    if source == target and not conversion.view.moves:
        return True
    if target.replicated or not np.array_equal(source.tile_sizes, target.tile_sizes):
        return False
    if not _runs_suit_the_fabric(conversion):
        return False
    hop = _hop(conversion)
    pieces = pieces_of(hop, positioned_runs(geometry_of(source, conversion.view, target)))
    stays = pieces.source_tile == holders_of(target).tiles[pieces.holder, 0]
    complete = pieces.size_bytes.sum() == target.tile_sizes.sum() * conversion.precision.size_bytes
    return bool(complete and stays.all() and np.array_equal(pieces.source_offset, pieces.target_offset))


@functools.lru_cache(maxsize=4096)
def hops_of(conversion: Conversion, strategy: Strategy) -> tuple[Hop, ...] | None:
    """The hops in order, or None if the strategy cannot do this conversion."""
    target = conversion.target
    match strategy.route:
        case Route.DIRECT:
            return (_hop(conversion, paired=strategy.paired),) if _whole_words(conversion) else None
        case Route.STAGED:
            sliced = target.layout.sharing is Sharing.SLICES
            return None if sliced else (_hop(conversion, paired=strategy.paired, landing=Landing.STAGED),)
        case Route.RELAYED:
            if not target.replicated or not _whole_words(conversion):
                return None
            first = _hop(dataclasses.replace(conversion, target=target.shared_as(Sharing.SLICES)))
        case Route.MATERIALIZED:
            gathering = dataclasses.replace(conversion, target=subdivided(target))
            first = _hop(gathering, landing=Landing.IN_PLACE if _runs_suit_the_fabric(gathering) else Landing.STAGED)
        case Route.PACKED:
            if not _can_pack(conversion):
                return None
            first = _hop(_packing(conversion), landing=Landing.ROW_MAJOR)
            if first.target == target:
                return (first,)
    return first, Hop(first.target, View(target.shape), target, conversion.precision, strategy.paired)


@functools.lru_cache(maxsize=4096)
def choose(conversion: Conversion, *, pairing: bool, materialize: bool = False) -> Strategy:
    """The cheapest strategy. `materialize` forces that route."""
    target, routes = conversion.target, [Route.MATERIALIZED] if materialize else _promising_routes(conversion)
    widths = (False, True) if pairing and whole_pairs(holders_of(target).tiles).any() else (False,)
    options = [Strategy(route, paired) for route in routes for paired in widths]
    weights = {it: _weight(hops) for it in options if (hops := hops_of(conversion, it))}
    return min(weights, key=weights.__getitem__)


def _promising_routes(conversion: Conversion) -> list[Route]:
    target = conversion.target
    if not _runs_suit_the_fabric(conversion):
        # Tiles that share a block would each rearrange all of it, which only a small block can justify.
        small = target.block_sizes.max() <= MAX_SHARED_STAGED_ELEMENTS
        if _can_pack(conversion) and not small:
            return [Route.PACKED]
        return [Route.STAGED] * bool(small or not target.replicated) + [Route.MATERIALIZED, Route.PACKED]
    if not target.replicated:
        return [Route.DIRECT]
    elements, fragments, *_ = _summary(conversion)
    short = elements * conversion.precision.size_bytes <= MAX_RELAYED_RUN_BYTES * fragments
    if short and min(target.layout.group.parts, fragments // len(target.members)) >= MIN_RELAYED_COPIES:
        return [Route.RELAYED]
    return [Route.DIRECT] + [Route.RELAYED] * _fragmented(conversion)


def _weight(hops: tuple[Hop, ...]) -> int:
    traffics = [traffic_of(hop) for hop in hops]
    local = sum(int(it.before_cycles.max()) + int(it.after_cycles.max()) for it in traffics)
    exchanges = sum(predicted_horizon([it]) for it in traffics) + PHASE_OVERHEAD * any(hop.staged for hop in hops[:-1])
    return local + exchanges + sum(int(it.row_bytes.max()) for it in traffics) // ROW_BYTES_PER_CYCLE


def _hop(conversion: Conversion, *, paired: bool = False, landing: Landing = Landing.IN_PLACE) -> Hop:
    return Hop(conversion.source, conversion.view, conversion.target, conversion.precision, paired, landing)


def _packing(conversion: Conversion) -> Conversion:
    return dataclasses.replace(conversion, target=subdivided(conversion.target, _packing_cycles))


def _packing_cycles(extents: Ints) -> Ints:
    return np.asarray(extents[:, :-2].prod(axis=1) * pack_block_major(*extents[:, -2:].T))


def _can_pack(conversion: Conversion) -> bool:
    if conversion.precision is not Precision.F16 or conversion.target.layout.order.form is not Form.AMP_RIGHT:
        return False
    return _runs_suit_the_fabric(dataclasses.replace(conversion, target=row_major(_packing(conversion).target)))


@functools.lru_cache(maxsize=4096)
def _summary(conversion: Conversion) -> Summary:
    return geometry_of(conversion.source, conversion.view, conversion.target).traversal.summary()


def _whole_words(conversion: Conversion) -> bool:
    return _summary(conversion).alignment * conversion.precision.size_bytes % WORD_BYTES == 0


def _runs_suit_the_fabric(conversion: Conversion) -> bool:
    elements, fragments, _, contiguous = _summary(conversion)
    long_enough = elements * conversion.precision.size_bytes >= MIN_DIRECT_RUN_BYTES * fragments
    return (long_enough or contiguous) and _whole_words(conversion)


def _fragmented(conversion: Conversion) -> bool:
    words = conversion.target.block_sizes.sum() * conversion.precision.size_bytes // WORD_BYTES
    return bool(words < MAX_RELAYED_MESSAGE_EVENTS * traffic_of(_hop(conversion)).messages)
