"""The text of `schedule --explain`."""

from collections.abc import Iterator

from ipubuild.backend.schedule.chain import Cause, Link
from ipubuild.ir.phase import Phase
from ipubuild.tools.schedule.diagnosis import Spent, diagnose
from ipubuild.tools.schedule.replay import Replay

_SHOWN_AT_EACH_END = 8
_LABELS = [field.replace("_", " ") for field in Spent._fields]
_CAUSES = {
    Cause.BARRIER: "the barrier",
    Cause.SENDER: "sender {tile}",
    Cause.RECEIVER: "receiver {tile}",
    Cause.ELEMENT: "an element of {tile}",
    Cause.ORDER: "list order",
}


def explain(phase: Phase, replay: Replay, whole_chain: bool) -> Iterator[str]:
    """Indented lines: the bounds, where the horizon's events went, and the critical chain."""
    start, figures = replay.schedule.start_event, replay.figures
    chain, before, total = diagnose(replay.claims, start)
    yield (
        f"  horizon {replay.rows.horizon}; endpoint bound {figures['endpointLowerBoundCycles']}; "
        f"proven lower bound {figures['provenLowerBoundCycles']}"
    )
    if not chain:
        return
    for label, events in zip(_LABELS, total, strict=True):
        yield f"  {label:18}{events:9}{events / replay.rows.horizon:8.1%}"
    yield f"  critical chain, of length {len(chain)}:"
    yield f"  {'transfer':>9}{'start':>9}{'items':>6}  {'tiles':22}{'waited for':20}events since the line above"
    lines = [
        _link_line(phase, link, int(start[link.transfer]), spent) for link, spent in zip(chain, before, strict=True)
    ]
    hidden = len(lines) - 2 * _SHOWN_AT_EACH_END
    if hidden > 1 and not whole_chain:
        lines[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = [f"  {'...':>9}  {hidden} more; --phase shows them all"]
    yield from lines


def _link_line(phase: Phase, link: Link, start_event: int, spent: Spent) -> str:
    transfer = link.transfer
    first, end = phase.destination_first[transfer : transfer + 2]
    others = f" +{end - first - 1}" if end - first > 1 else ""
    tiles = f"{phase.source_tile[transfer]} -> {phase.destination_tile[first]}{others}"
    items = phase.words[transfer] >> phase.paired[transfer]
    cause = _CAUSES[link.cause].format(tile=link.tile)
    events = ", ".join(f"{label} {count}" for label, count in zip(_LABELS, spent, strict=True) if count)
    return f"  {transfer:9}{start_event:9}{items:6}  {tiles:22}{cause:20}{events}".rstrip()
