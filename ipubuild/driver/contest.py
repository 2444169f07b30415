"""Which finalist takes the fewest cycles, and which cannot. Ties go to the one that is first on the shortlist.

The finalist with the best estimate is built first. Every other one starts with a lower bound from its kernels and its
transfers, and its exchanges are scheduled a few at a time. It is dropped as soon as its bound passes the best score.
"""

from collections.abc import Sequence

from ipubuild.driver.outcome import Standing
from ipubuild.driver.records import Exchange, Linked, Placed, Scored
from ipubuild.engine.encoding import Ref
from ipubuild.ir.schedule import Problem
from ipubuild.ir.score import CycleTable
from ipubuild.support.arrays import Ints


class Contest:
    """Each finalist has a lower bound, which rises as exchanges are scheduled and scored. Use it from one thread."""

    def __init__(self, finalists: Sequence[Linked]) -> None:
        self.best: Scored | None = None
        self.standings = {
            linked.number: Standing(linked.finalist.estimate, linked.finalist.compute_cycles, _unplaced_bound(linked))
            for linked in finalists
        }
        """By number. A finalist that cannot be placed has none."""
        self.row_events: dict[Ref[Problem], Ints] = {}
        """By tile, for each problem that has been scheduled."""
        self._cycles: dict[tuple[Ref[Problem], str], int] = {}
        """Of one run of each exchange that has been scored, by its problem and its context."""

    def can_win(self, linked: Linked) -> bool:
        return self._beats_best(self.bound(linked), linked.number)

    def bound(self, linked: Linked) -> int:
        return self.standings[linked.number].bound or 0

    def tighten(self, placed: Placed) -> None:
        linked = placed.linked
        exchange_cycles = sum(exchange.bound.runs * self._least_cycles(exchange) for exchange in placed.exchanges)
        cycles = linked.finalist.compute_cycles + linked.bounds.loop_cycles + exchange_cycles
        self.standings[linked.number] = self.standings[linked.number]._replace(bound=cycles)

    def unscheduled(self, placed: Placed) -> list[Exchange]:
        """One exchange for each problem that could raise the bound, those that take the most cycles first."""
        exchanges = sorted(placed.exchanges, key=lambda exchange: -exchange.bound.runs * exchange.bound.horizon)
        wanted = (exchange for exchange in exchanges if exchange.bound.runs and exchange.problem not in self.row_events)
        return list({exchange.problem: exchange for exchange in wanted}.values())

    def enter(self, scored: Scored, table: CycleTable) -> None:
        placed, linked = scored.placed, scored.placed.linked
        cycles = [phase.exchange for phase in table.phases if phase.exchange]
        for exchange, one_run in zip(placed.exchanges, cycles, strict=True):
            self._cycles[exchange.problem, exchange.bound.context] = one_run
        self.standings[linked.number] = self.standings[linked.number]._replace(score=scored.score.cycles)
        if self._beats_best(scored.score.cycles.total, linked.number):
            self.best = scored

    def _beats_best(self, cycles: int, number: int) -> bool:
        return not self.best or (cycles, number) < (self.best.score.cycles.total, self.best.placed.linked.number)

    def _least_cycles(self, exchange: Exchange) -> int:
        unscored = exchange.bound.least_cycles(self.row_events.get(exchange.problem))
        return self._cycles.get((exchange.problem, exchange.bound.context), unscored)


def _unplaced_bound(linked: Linked) -> int:
    exchange_cycles = sum(bound.runs * bound.least_cycles() for bound in linked.bounds.exchanges)
    return linked.finalist.compute_cycles + linked.bounds.loop_cycles + exchange_cycles
