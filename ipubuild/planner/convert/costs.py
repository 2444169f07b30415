"""Conversions as nested steps. Most of a search's time goes into their geometry, which few edits change."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from ipubuild.engine.nested import call_nested
from ipubuild.engine.step import Step, step
from ipubuild.ir.reshard import Reshard
from ipubuild.planner.convert.strategy import STRATEGIES, Conversion, choose, is_alias, reshards_of
from ipubuild.planner.convert.traffic import Traffic, traffic_of
from ipubuild.target.chip import Target

R = TypeVar("R")

MIN_CACHED_TILES = 128
"""On fewer tiles, a conversion is quicker to plan again than to store."""


class Routing(NamedTuple):
    """How a conversion is done."""

    strategy: str
    reshards: tuple[Reshard, ...]
    traffics: tuple[Traffic, ...]


@step(layer="plan")
def route(conversion: Conversion, target: Target, pairing: bool, materialize: bool, wanted: str | None) -> Routing:
    """By the wanted strategy if that can do it, and else by the cheapest."""
    if not (wanted and (reshards := reshards_of(conversion, STRATEGIES[wanted], target))):
        strategy = choose(conversion, target, pairing=pairing, materialize=materialize)
        wanted, reshards = str(strategy), reshards_of(conversion, strategy, target)
    assert reshards
    return Routing(wanted, reshards, tuple(traffic_of(reshard, target) for reshard in reshards))


@step(layer="plan")
def reshard_traffic(reshard: Reshard, target: Target) -> Traffic:
    return traffic_of(reshard, target)


@step(layer="plan")
def aliases(conversion: Conversion) -> bool:
    return is_alias(conversion)


class Conversions:
    """The conversions that one search has asked for."""

    def __init__(self, target: Target, *, pairing: bool, materialize: bool) -> None:
        self._target, self._options = target, (pairing, materialize)
        self.traffics: dict[Reshard, Traffic] = {}

    def is_alias(self, conversion: Conversion) -> bool:
        source, target = conversion.source, conversion.target
        if source == target and not conversion.view.moves:
            return conversion.zero_padded
        possible = not target.replicated and source.tile_sizes.tobytes() == target.tile_sizes.tobytes()
        return possible and self._call(aliases, conversion)

    def route(self, conversion: Conversion, wanted: str | None) -> Routing:
        routing = self._call(route, conversion, self._target, *self._options, wanted)
        self.traffics.update(zip(routing.reshards, routing.traffics, strict=True))
        return routing

    def traffic(self, reshard: Reshard) -> Traffic:
        if (known := self.traffics.get(reshard)) is None:
            known = self.traffics[reshard] = self._call(reshard_traffic, reshard, self._target)
        return known

    def _call(self, function: Step[..., R], *arguments: Hashable) -> R:
        call: Any = call_nested if self._target.tile_count >= MIN_CACHED_TILES else _remembered
        result: R = call(function, *arguments)
        return result


@functools.lru_cache(maxsize=4096)
def _remembered(function: Step[..., R], *arguments: Hashable) -> R:
    return function(*arguments)
