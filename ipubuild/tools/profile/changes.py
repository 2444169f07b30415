"""What moved between two packages, in cycles of one call, so that each table adds up to a total.

Operators are matched by name. Two plans may group the same transfers into different exchanges, so exchanges are not
matched one to one: each one's cycles are divided among the operators that it serves, and those parts are matched.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ipubuild.tools.profile.summary import Profile


class Change(NamedTuple):
    """A figure is None on the side that lacks the thing."""

    name: str
    before: int | None
    after: int | None
    decisions: tuple[tuple[str, str | None, str | None], ...] = ()
    """Those of an operator that differ: the name, then the value before and after."""
    node: int | None = None
    """An operator's, if the later package runs it in every call."""
    phases_before: tuple[int, ...] = ()
    phases_after: tuple[int, ...] = ()
    """These two are the phases of an exchange."""

    @property
    def difference(self) -> int:
        return (self.after or 0) - (self.before or 0)


class Breakdown(NamedTuple):
    """The differences of `moved` and `looping` add up to that of `total`."""

    moved: list[Change]
    """The largest move first."""
    looping: Change
    total: Change


class Changes(NamedTuple):
    totals: list[Change]
    operators: Breakdown
    exchanges: Breakdown


class _ExchangePart(NamedTuple):
    purpose: str
    phase: int
    cycles: int


def changes_between(before: Profile, after: Profile) -> Changes:
    totals = {change.name: change for change in _paired(_totals(before), _totals(after))}
    looping = Change("Looping, and starting and ending the call", before.loop_cycles, after.loop_cycles)
    return Changes(
        list(totals.values()),
        Breakdown(_moved(_operators(before, after)), looping, totals["Modelled cycles"]),
        Breakdown(_moved(_exchanges(before, after)), looping, totals["Exchange cycles"]),
    )


def _totals(profile: Profile) -> dict[str, int]:
    metrics = profile.metrics
    return {
        "Modelled cycles": profile.cycles,
        "Compute cycles": metrics["cycles"]["compute"],
        "Exchange cycles": metrics["cycles"]["exchange"],
        "Cycles over the exchanges' bounds": profile.excess_cycles,
        "Extra cycles of the first call": metrics["first_call_extra_cycles"],
        "Peak tile bytes": metrics["peak_tile_bytes"],
        "Most row bytes on a tile": metrics["row_bytes"],
        "Transfers": metrics["transfers"],
        "Exchanges": len(metrics["horizons"]),
        "Tiles": metrics["tiles"],
    }


def _operators(before: Profile, after: Profile) -> list[Change]:
    old_plans, new_plans = ({it.name: it.plan for it in side.operators} for side in (before, after))
    old_cycles, new_cycles = ({it.name: it.cycles for it in side.operators} for side in (before, after))
    nodes = {it.name: it.node for it in after.operators if it.cycles}
    return [
        change._replace(
            decisions=_decisions(old_plans.get(change.name), new_plans.get(change.name)), node=nodes.get(change.name)
        )
        for change in _paired(old_cycles, new_cycles)
    ]


def _exchanges(before: Profile, after: Profile) -> list[Change]:
    old, new = list(_exchange_parts(before)), list(_exchange_parts(after))

    def cycles(parts: list[_ExchangePart]) -> Counter[str]:
        by_purpose = Counter[str]()
        for part in parts:
            by_purpose[part.purpose] += part.cycles
        return by_purpose

    def phases(parts: list[_ExchangePart], purpose: str) -> tuple[int, ...]:
        return tuple(part.phase for part in parts if part.purpose == purpose)

    return [
        change._replace(phases_before=phases(old, change.name), phases_after=phases(new, change.name))
        for change in _paired(cycles(old), cycles(new))
    ]


def _exchange_parts(profile: Profile) -> Iterator[_ExchangePart]:
    """Each operator's part of each exchange that every call runs."""
    summing = {(task.superstep, task.node) for task in profile.contents.notes.tasks if "partials" in task.what.split()}
    for exchange in profile.exchanges:
        for node, cycles in exchange.figures.shares.items() if exchange.runs else ():
            carries = "partial sums" if (exchange.phase, node) in summing else "operands"
            yield _ExchangePart(f"{profile.names[node]}: {carries}", exchange.phase, exchange.runs * cycles)


def _paired(before: Mapping[str, int], after: Mapping[str, int]) -> list[Change]:
    return [Change(name, before.get(name), after.get(name)) for name in {**after, **before}]


def _decisions(
    before: dict[str, str] | None, after: dict[str, str] | None
) -> tuple[tuple[str, str | None, str | None], ...]:
    if before is None or after is None:
        return ()
    return tuple(
        (name, before.get(name), after.get(name)) for name in after | before if before.get(name) != after.get(name)
    )


def _moved(changes: list[Change]) -> list[Change]:
    return sorted(
        (change for change in changes if change.before != change.after or change.decisions),
        key=lambda change: -abs(change.difference),
    )
