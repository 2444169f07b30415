"""The conversion planner's choices: which reshards take a view of one layout to another."""

import dataclasses
import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import ResolvedLayout, Sharing
from ipubuild.ir.layout.order import Form
from ipubuild.ir.layout.spread import subdivided
from ipubuild.ir.layout.traversal import Summary
from ipubuild.ir.reshard import WORD_BYTES, Landing, Reshard
from ipubuild.ir.views import View
from ipubuild.kernels.moving import prices
from ipubuild.planner.convert.geometry import geometry_of
from ipubuild.planner.convert.messages import whole_pairs
from ipubuild.planner.convert.pieces import holders_of
from ipubuild.planner.convert.traffic import predicted_horizon, traffic_of
from ipubuild.planner.convert.transfers import delivery_of, row_major
from ipubuild.planner.convert.turning import is_splintered, turn_of
from ipubuild.planner.cost import CONVERSION_BYTE_PRICE, Cost
from ipubuild.support.arrays import Ints
from ipubuild.target.chip import Target
from ipubuild.target.control import CONTROL_CYCLES
from ipubuild.target.precision import Precision

MIN_DIRECT_RUN_BYTES = 8
"""Below this mean run, a kernel reorders elements faster than the fabric does."""
MAX_RELAYED_MESSAGE_EVENTS = 96
"""A relay can pay only if direct messages are shorter than this, on average."""
MAX_SHARED_STAGED_ELEMENTS = 256
MAX_RELAYED_RUN_BYTES = 64
MIN_RELAYED_COPIES = 8
"""With runs this short and this many copies, a relay always wins."""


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
    TURNED = "turned"
    """All tiles first transpose a block each, so that the pieces are long both before and after."""


class Strategy(NamedTuple):
    route: Route
    paired: bool = False

    def __str__(self) -> str:
        return self.route + " paired" * self.paired


STRATEGIES = {str(Strategy(route, paired)): Strategy(route, paired) for route in Route for paired in (False, True)}


@dataclass(frozen=True)
class Conversion:
    source: ResolvedLayout
    view: View
    target: ResolvedLayout
    precision: Precision
    zero_padded: bool = True
    """Whether the source's padding is zero. The target's always is."""

    def reshard(self, *, paired: bool = False, landing: Landing = Landing.IN_PLACE) -> Reshard:
        """The conversion in one exchange."""
        return Reshard(self.source, self.view, self.target, self.precision, paired, landing, None, self.zero_padded)

    def to(self, target: ResolvedLayout) -> "Conversion":
        return dataclasses.replace(self, target=target)


@functools.lru_cache(maxsize=4096)
def is_alias(conversion: Conversion) -> bool:
    """Whether every byte is already where the target wants it, on the same tile and at the same offset."""
    source, view, target = conversion.source, conversion.view, conversion.target
    if source == target and not view.moves:
        return conversion.zero_padded
    if target.replicated or not np.array_equal(source.tile_sizes, target.tile_sizes):
        return False
    if not runs_suit_the_fabric(conversion):
        return False
    pieces = delivery_of(conversion.reshard()).pieces
    stays = pieces.source_tile == holders_of(target).tiles[pieces.holder, 0]
    complete = pieces.size_bytes.sum() == target.tile_sizes.sum() * conversion.precision.size_bytes
    return bool(complete and stays.all() and np.array_equal(pieces.source_offset, pieces.target_offset))


@functools.lru_cache(maxsize=4096)
def reshards_of(conversion: Conversion, strategy: Strategy, chip: Target) -> tuple[Reshard, ...] | None:
    """The reshards in order, or None if the strategy cannot do this conversion."""
    target = conversion.target
    match strategy.route:
        case Route.DIRECT:
            return (conversion.reshard(paired=strategy.paired),) if _whole_words(conversion) else None
        case Route.STAGED:
            sliced = target.layout.sharing is Sharing.SLICES
            return None if sliced else (conversion.reshard(paired=strategy.paired, landing=Landing.STAGED),)
        case Route.RELAYED:
            if not target.replicated or not _whole_words(conversion):
                return None
            first = conversion.to(target.shared_as(Sharing.SLICES)).reshard()
        case Route.MATERIALIZED:
            first = single_reshard(conversion.to(subdivided(target)))
        case Route.TURNED:
            return _turned(conversion)
        case Route.PACKED:
            if not _can_pack(conversion, chip):
                return None
            first = conversion.to(_packing_layout(target, chip)).reshard(landing=Landing.ROW_MAJOR)
            if first.target == target:
                return (first,)
    return first, Reshard(first.target, View(target.shape), target, conversion.precision, strategy.paired)


def _turned(conversion: Conversion) -> tuple[Reshard, ...] | None:
    if (turn := turn_of(conversion.source, conversion.view)) is None:
        return None
    first = dataclasses.replace(conversion, view=turn.before, target=turn.layout).reshard(landing=Landing.STAGED)
    second = single_reshard(Conversion(turn.layout, turn.after, conversion.target, conversion.precision))
    return None if second.staged and conversion.target.layout.group.parts > 1 else (first, second)


def single_reshard(conversion: Conversion) -> Reshard:
    return conversion.reshard(landing=Landing.IN_PLACE if runs_suit_the_fabric(conversion) else Landing.STAGED)


@functools.lru_cache(maxsize=4096)
def choose(conversion: Conversion, chip: Target, *, pairing: bool, materialize: bool = False) -> Strategy:
    """The cheapest strategy. `materialize` forces that route."""
    routes = [Route.MATERIALIZED] if materialize else _promising_routes(conversion, chip)
    widths = (False, True) if pairing and whole_pairs(holders_of(conversion.target).tiles).any() else (False,)
    options = [Strategy(route, paired) for route in routes for paired in widths]
    if len(options) == 1:
        return options.pop()
    costs = {option: _cost(reshards, chip) for option in options if (reshards := reshards_of(conversion, option, chip))}
    return min(costs, key=lambda option: costs[option].weighed(CONVERSION_BYTE_PRICE))


def _promising_routes(conversion: Conversion, chip: Target) -> list[Route]:
    target = conversion.target
    if not runs_suit_the_fabric(conversion):
        # Tiles that share a block would each rearrange all of it, which only a small block can justify.
        small = target.block_sizes.max() <= MAX_SHARED_STAGED_ELEMENTS
        if _can_pack(conversion, chip) and not small:
            return [Route.PACKED]
        geometry = geometry_of(conversion.source, conversion.view, target, conversion.zero_padded)
        if not small and is_splintered(geometry, len(target.members)) and _turned(conversion):
            return [Route.TURNED]
        return [Route.STAGED] * bool(small or not target.replicated) + [Route.MATERIALIZED, Route.PACKED]
    if not target.replicated:
        return [Route.DIRECT]
    elements, fragments, *_ = _summary(conversion)
    short = elements * conversion.precision.size_bytes <= MAX_RELAYED_RUN_BYTES * fragments
    if short and min(target.layout.group.parts, fragments // len(target.members)) >= MIN_RELAYED_COPIES:
        return [Route.RELAYED]
    return [Route.DIRECT] + [Route.RELAYED] * _fragmented(conversion, chip)


def _cost(reshards: tuple[Reshard, ...], chip: Target) -> Cost:
    cycles, row_bytes = CONTROL_CYCLES[chip.prices].exchange * any(reshard.staged for reshard in reshards[:-1]), 0
    for traffic in (traffic_of(reshard, chip) for reshard in reshards):
        cycles += int(traffic.before_cycles.max()) + predicted_horizon([traffic]) + int(traffic.after_cycles.max())
        row_bytes += int(traffic.row_bytes.max())
    return Cost(cycles, row_bytes=row_bytes)


@functools.lru_cache(maxsize=256)
def _packing_layout(target: ResolvedLayout, chip: Target) -> ResolvedLayout:
    def cycles(extents: Ints) -> Ints:
        packing = Variant("pack_block_major", Precision.F16, Precision.F16)
        return np.asarray(extents[:, :-2].prod(axis=1) * prices.cycles(chip, packing, *extents[:, -2:].T))

    return subdivided(target, cycles)


def _can_pack(conversion: Conversion, chip: Target) -> bool:
    if conversion.precision is not Precision.F16 or conversion.target.layout.order.form is not Form.AMP_RIGHT:
        return False
    return runs_suit_the_fabric(conversion.to(row_major(_packing_layout(conversion.target, chip))))


@functools.lru_cache(maxsize=4096)
def _summary(conversion: Conversion) -> Summary:
    return geometry_of(conversion.source, conversion.view, conversion.target, conversion.zero_padded).summary()


def _whole_words(conversion: Conversion) -> bool:
    return _summary(conversion).alignment * conversion.precision.size_bytes % WORD_BYTES == 0


def runs_suit_the_fabric(conversion: Conversion) -> bool:
    elements, fragments, _, contiguous = _summary(conversion)
    long_enough = elements * conversion.precision.size_bytes >= MIN_DIRECT_RUN_BYTES * fragments
    return (long_enough or contiguous) and _whole_words(conversion)


def _fragmented(conversion: Conversion, chip: Target) -> bool:
    words = conversion.target.block_sizes.sum() * conversion.precision.size_bytes // WORD_BYTES
    return bool(words < MAX_RELAYED_MESSAGE_EVENTS * traffic_of(conversion.reshard(), chip).messages)
