"""What moved between two packages. Operators are matched by name, and exchanges by the operators that they serve."""

from collections import Counter
from typing import NamedTuple

from ipubuild.tools.profile.summary import Profile


class Change(NamedTuple):
    """A figure is None on the side that lacks the thing."""

    name: str
    before: int | None
    after: int | None
    decisions: tuple[tuple[str, str | None, str | None], ...] = ()
    """Those that differ: the name, then the value before and after."""

    @property
    def difference(self) -> int:
        return (self.after or 0) - (self.before or 0)


class Changes(NamedTuple):
    totals: list[Change]
    operators: list[Change]
    exchanges: list[Change]
    """These two hold only what moved, the largest move first."""


def changes_between(before: Profile, after: Profile) -> Changes:
    plans = [{operator.name: operator.plan for operator in side.operators} for side in (before, after)]
    operators = [
        change._replace(decisions=_decisions(*(side.get(change.name) for side in plans)))
        for change in _paired(
            *({operator.name: operator.cycles for operator in side.operators} for side in (before, after))
        )
    ]
    exchanges = _paired(_horizons(before), _horizons(after))
    return Changes(_paired(_totals(before), _totals(after)), _moved(operators), _moved(exchanges))


def _totals(profile: Profile) -> dict[str, int]:
    metrics = profile.metrics
    return {
        "Modelled cycles": profile.cycles,
        "Compute cycles": metrics["cycles"]["compute"],
        "Exchange cycles": metrics["cycles"]["exchange"],
        "Cycles over the exchanges' bounds": profile.excess_cycles,
        "Peak tile bytes": metrics["peak_tile_bytes"],
        "Most row bytes on a tile": metrics["row_bytes"],
        "Transfers": metrics["transfers"],
        "Exchanges": len(metrics["horizons"]),
        "Tiles": metrics["tiles"],
    }


def _horizons(profile: Profile) -> dict[str, int]:
    seen, horizons = Counter[str](), {}
    for exchange in profile.exchanges:
        seen[exchange.serves] += 1
        horizons[f"{exchange.serves} #{seen[exchange.serves]}"] = exchange.figures.horizon
    return horizons


def _paired(before: dict[str, int], after: dict[str, int]) -> list[Change]:
    return [Change(name, before.get(name), after.get(name)) for name in after | before]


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
