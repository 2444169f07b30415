"""What got better and worse between two runs of `schedule`."""

from collections import Counter
from collections.abc import Iterator

from ipubuild.tools.schedule.results import Figures, Results

_COMPARED = {"horizon": "horizonCycles", "row words": "rowWords", "ms": "scheduleCodegenMedianMs"}
_IDENTITY = ("transfers", "destinations")


def compare(before: Results, after: Results) -> Iterator[str]:
    """A line for each phase of `after`, and totals for each snapshot. The horizon gives the verdict."""
    if len(before) == len(after) == 1:  # There is nothing else that either could be meant for.
        before = dict(zip(after, before.values(), strict=True))
    for name, phases in after.items():
        if name not in before:
            yield f"{name}: not compared; the earlier results are for {', '.join(before)}"
            continue
        yield f"{name}:"
        pairs = []
        for number, new in phases.items():
            old = before[name].get(number)
            if old is None:
                yield f"  phase {number}: not compared; the earlier results lack it"
            elif any(old.get(key, new[key]) != new[key] for key in _IDENTITY):
                yield f"  phase {number}: not compared; its transfers are not the same"
            else:
                pairs.append((old, new))
                yield f"  phase {number}: {_verdict(old, new):6}  {_changes([(old, new)])}"
        if pairs:
            verdicts = Counter(_verdict(*pair) for pair in pairs)
            counts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("better", "worse", "same"))
            yield f"  total: {counts}  {_changes(pairs)}"


def _verdict(old: Figures, new: Figures) -> str:
    change = new["horizonCycles"] - old["horizonCycles"]
    return "better" if change < 0 else "worse" if change > 0 else "same"


def _changes(pairs: list[tuple[Figures, Figures]]) -> str:
    changes = []
    for label, key in _COMPARED.items():
        if all(key in old for old, _ in pairs):
            old_sum, new_sum = (sum(side[key] for side in sides) for sides in zip(*pairs, strict=True))
            percent = f" ({new_sum / old_sum - 1:+.1%})" if old_sum else ""
            digits = 1 if key.endswith("Ms") else 0
            changes.append(f"{label} {old_sum:.{digits}f} -> {new_sum:.{digits}f}{percent}")
    return "  ".join(changes)
