"""Two sets of measurements, figure by figure."""

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ipubuild.tools.archive.contents import Figure, Measurement
from ipubuild.tools.archive.figures import HIGHER_IS_BETTER, LOWER_IS_BETTER


class Verdict(enum.StrEnum):
    IDENTICAL = "identical"
    DIFFERENT = "different"
    BETTER = "better"
    REGRESSION = "REGRESSION"
    TIMING = ""
    """Timings always differ, so only a limit judges them."""


class Change(NamedTuple):
    measurement: str
    figure: str
    before: Figure
    after: Figure
    verdict: Verdict
    timed: bool = False

    @property
    def percent(self) -> float | None:
        before, after = self.before, self.after
        if isinstance(before, bool | str | None) or isinstance(after, bool | str | None) or not before:
            return None
        return 100 * (after - before) / abs(before)

    @property
    def headline(self) -> bool:
        """Whether it is worth a row even if it is identical."""
        return self.figure in ("package", *LOWER_IS_BETTER, *HIGHER_IS_BETTER) and self.figure != "fits"


class Limits(NamedTuple):
    tolerance_percent: float = 0.0
    slowdown_percent: float | None = None


def compare(before: Mapping[str, Measurement], after: Mapping[str, Measurement], limits: Limits) -> Iterator[Change]:
    """Losing a measurement, or a figure that can regress, is a regression: a check must not pass by measuring less."""
    for name in {**before, **after}:
        if name not in after:
            yield Change(name, "measured", True, False, Verdict.REGRESSION)
        elif name not in before:
            yield Change(name, "measured", False, True, Verdict.DIFFERENT)
        else:
            old, new = before[name], after[name]
            for figure in old.figures | new.figures:
                change = Change(name, figure, old.figures.get(figure), new.figures.get(figure), Verdict.IDENTICAL)
                yield change._replace(verdict=_verdict(change, limits.tolerance_percent))
            for timing in filter(new.timings.__contains__, old.timings):
                change = Change(name, timing, old.median(timing), new.median(timing), Verdict.TIMING, timed=True)
                limit = limits.slowdown_percent
                slower = limit is not None and "MiB" not in timing and (change.percent or 0) > limit
                yield change._replace(verdict=Verdict.REGRESSION) if slower else change


def _verdict(change: Change, tolerance_percent: float) -> Verdict:
    before, after = change.before, change.after
    if before == after:
        return Verdict.IDENTICAL
    sign = (change.figure in LOWER_IS_BETTER) - (change.figure in HIGHER_IS_BETTER)
    if sign and (after is None or after is False):
        return Verdict.REGRESSION
    if not (sign and isinstance(before, int | float) and isinstance(after, int | float)):
        return Verdict.DIFFERENT
    if sign * (after - before) < 0:
        return Verdict.BETTER
    return Verdict.REGRESSION if abs(after - before) > abs(before) * tolerance_percent / 100 else Verdict.DIFFERENT
