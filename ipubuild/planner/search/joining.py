"""The dynamic program that joins the regions' options into whole programs."""

from collections.abc import Sequence
from typing import NamedTuple

from ipubuild.planner.cost import BYTE_PRICES, Cost, pareto
from ipubuild.planner.ops.elementwise import Resident
from ipubuild.planner.ops.families import Plan
from ipubuild.planner.search.regions import Option, Options, RegionUse

FASTEST_KEPT, LEANER_KEPT = 6, 18
"""Of the programs so far that hand on the same layout."""
UNADAPTED_SLOWER_BY = 1.05
"""The guess for a region that is handed a layout which it was not searched with."""


class Path(NamedTuple):
    """An option for each region up to some point."""

    cost: Cost
    """An estimate: what lasts is added up, though different tiles may be the fullest with it."""
    option: Option | None = None
    before: "Path | None" = None

    def then(self, option: Option, iterations: int) -> "Path":
        mine, added = self.cost, option.cost
        passing = max(mine.peak_bytes - mine.resident_bytes, added.peak_bytes - added.resident_bytes)
        resident = mine.resident_bytes + iterations * added.resident_bytes
        cycles, row_bytes = mine.cycles + iterations * added.cycles, mine.row_bytes + added.row_bytes
        return Path(Cost(cycles, passing + resident, 0, row_bytes, resident), option, self)

    @property
    def options(self) -> list[Option]:
        """In the regions' order."""
        options, path = [], self
        while path.option and path.before:
            options.append(path.option)
            path = path.before
        return options[::-1]

    def plans(self, uses: Sequence[RegionUse], searched: Sequence[Sequence[Options]]) -> dict[int, Plan]:
        plans: dict[int, Plan] = {}
        for use, (options, *_), option in reversed(list(zip(uses, searched, self.options, strict=True))):
            chosen = zip(options.nodes, option.plans, strict=True)
            plans |= {use.nodes[node]: plan for node, plan in chosen if node < len(use.nodes)}
        return plans

    def differing_cycles(self, other: "Path", uses: Sequence[RegionUse]) -> int:
        """Of the regions in which the other has different plans."""
        regions = zip(uses, self.options, other.options, strict=True)
        return sum(use.iterations * mine.cost.cycles for use, mine, theirs in regions if mine.plans != theirs.plans)


def join(uses: Sequence[RegionUse], searched: Sequence[Sequence[Options]]) -> list[Path]:
    """Whole programs, fastest first. `searched` has each region's options for each layout that it was handed."""
    paths: dict[Resident | None, list[Path]] = {None: [Path(Cost(0))]}
    for use, found in zip(uses, searched, strict=True):
        by_layout, longer = {options.handed: options.options for options in found}, dict[Resident | None, list[Path]]()
        for layout, shorter in paths.items():
            known = by_layout.get(layout if use.follows else None)
            for option in known or map(_unadapted, by_layout[None]):
                longer.setdefault(option.hands_on, []).extend(path.then(option, use.iterations) for path in shorter)
        paths = {layout: _thinned(alike) for layout, alike in longer.items()}
    return sorted((path for alike in paths.values() for path in alike), key=lambda path: path.cost)


def _unadapted(option: Option) -> Option:
    return option._replace(cost=option.cost._replace(cycles=int(UNADAPTED_SLOWER_BY * option.cost.cycles)))


def _thinned(paths: list[Path]) -> list[Path]:
    """The fastest few, the best at each price of a byte, and an even choice from the rest of the Pareto set."""
    ranked = sorted(paths, key=lambda path: path.cost)
    front = pareto(ranked, lambda path: Cost(path.cost.cycles, path.cost.total_bytes), lambda _: None)
    priced = [min(ranked, key=lambda path: path.cost.weighed(price)) for price in BYTE_PRICES]
    fewest_rows = min(ranked, key=lambda path: path.cost.row_bytes)
    kept = [*ranked[:FASTEST_KEPT], *front[:: 1 + len(front) // LEANER_KEPT], front[-1], *priced, fewest_rows]
    return list({path.cost: path for path in reversed(kept)}.values())
