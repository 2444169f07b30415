"""The best schedule so far, kept part by part, so that an attempt can win in one part and lose in another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipubuild.backend.schedule.claims import Claims
from ipubuild.backend.schedule.dispatch import Dispatcher
from ipubuild.backend.schedule.footprint import saved_words
from ipubuild.backend.schedule.parts import label_parts, select
from ipubuild.ir.phase import MAX_EVENTS
from ipubuild.support.arrays import Bools, Ints, totals


@dataclass(frozen=True)
class Focus:
    """Some whole parts of a problem, as a problem of their own."""

    transfers: Ints
    part: Ints
    claims: Claims

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return Dispatcher(self.claims, self.part)


class Search:
    """Until a schedule has been offered for a part, its transfers start later than any schedule ends."""

    def __init__(self, claims: Claims) -> None:
        self._claims, self._part = claims, label_parts(claims)
        self._horizons = np.full(self._part.max() + 1, np.iinfo(np.int64).max)
        self.everything = self._latest = Focus(np.arange(len(self._part)), self._part, claims)
        self.start = np.full(len(self._part), MAX_EVENTS, np.int64)

    @property
    def horizon(self) -> int:
        return int(self._horizons.max())

    def focus(self, horizon: int) -> Focus:
        """The parts that last until `horizon` or longer."""
        transfers = np.flatnonzero((self._horizons >= horizon)[self._part])
        if len(transfers) == len(self._part):
            return self.everything
        if not np.array_equal(transfers, self._latest.transfers):
            self._latest = Focus(transfers, self._part[transfers], select(self._claims, transfers))
        return self._latest

    def offer(self, focus: Focus, start: Ints) -> None:
        """Take `start` in each part where it is strictly shorter, or as long with shorter rows."""
        horizons = self._part_horizons(focus, start)
        ties = (horizons == self._horizons) & self._any(focus, start != self.start[focus.transfers])
        self._take(focus, start, horizons, (horizons < self._horizons) | self._saving(focus, start, ties))

    def offer_for_rows(self, start: Ints) -> None:
        """Take `start` in each part where it has shorter rows, and does not lengthen the phase."""
        focus = self.everything
        horizons = self._part_horizons(focus, start)
        eligible = (horizons <= self.horizon) & self._any(focus, start != self.start)
        self._take(focus, start, horizons, self._saving(focus, start, eligible))

    def _part_horizons(self, focus: Focus, start: Ints) -> Ints:
        """Of every part, those outside the focus as they are."""
        horizons = self._horizons.copy()
        horizons[focus.part] = 0
        np.maximum.at(horizons, focus.part, start + focus.claims.tail)
        return horizons

    def _any(self, focus: Focus, by_transfer: Bools) -> Bools:
        return np.bincount(focus.part[by_transfer], minlength=len(self._horizons)) > 0

    def _saving(self, focus: Focus, start: Ints, among: Bools) -> Bools:
        """Those of the parts `among` whose rows `start` shortens."""
        if not among.any():
            return among
        gain = saved_words(focus.claims, start) - saved_words(focus.claims, self.start[focus.transfers])
        return among & (totals(focus.part, gain, len(among)) > 0)

    def _take(self, focus: Focus, start: Ints, horizons: Ints, parts: Bools) -> None:
        taken = parts[focus.part]
        self.start[focus.transfers[taken]] = start[taken]
        self._horizons[parts] = horizons[parts]
