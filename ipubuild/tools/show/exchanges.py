"""The views of `phases`, `schedule` and `encode`. An exchange's label ends in its finalist and its number."""

import numpy as np

from ipubuild.backend.schedule.timing import time_receives
from ipubuild.driver.illegal import operators_by_transfer
from ipubuild.ir.phase import Phase, owners
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.support.arrays import Array
from ipubuild.target.fabric import WRITE_DRAIN_EVENTS
from ipubuild.tools.show.instructions import statements
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.programs import listed
from ipubuild.tools.show.report import Facts, Report, Table

_FURTHEST, _LAST = 5, 8


def operators_of(build: PastBuild, done: Done) -> Array:
    """By transfer."""
    return operators_by_transfer(build.program(done.parent, done), done.number, build.names)


def _served(build: PastBuild, done: Done) -> Facts:
    step = [step for step in build.program(done.parent, done).steps if step.sends][done.number]
    return {"operators": listed(build.names[send.node] for send in step.sends), "runs": step.loop_context.per_call}


def _transfers(build: PastBuild, done: Done, transfers: Phase | Problem) -> dict[str, Array]:
    return {
        "transfer": np.arange(len(transfers.paired)),
        "operator": operators_of(build, done),
        "from tile": transfers.source_tile,
        "to tile": transfers.destination_tile[transfers.destination_first[:-1]],
        "receivers": np.diff(transfers.destination_first),
        "items": transfers.items,
        "paired": transfers.paired,
    }


def _addressed_tables(build: PastBuild, done: Done) -> Report:
    phases: list[Phase] = list(map(build.load, build.load(done.result)))
    rows = [
        {"exchange": number, "transfers": len(phase.words), "destinations": len(phase.destination_tile)}
        | {"bytes sent": 4 * int(phase.words.sum()), "sources move": phase.stride_bytes is not None}
        for number, phase in enumerate(phases)
    ]
    return [Table.of("Exchanges", rows)]


def _problem(build: PastBuild, done: Done) -> Facts:
    problem: Problem = build.load(done.result)
    return _served(build, done) | {
        "transfers": len(problem.items),
        "destinations": len(problem.destination_tile),
        "sends in conflict": int(np.count_nonzero(problem.send_conflicts)),
        "ordered pairs": len(problem.order.earlier),
    }


def _problem_tables(build: PastBuild, done: Done) -> Report:
    problem: Problem = build.load(done.result)
    phase: Phase = build.argument(done, "phase")
    sends = {"source address": phase.source_address, "conflicts": problem.send_conflicts}
    receives = {"transfer": owners(phase.destination_first), "tile": phase.destination_tile}
    receives |= {"address": phase.destination_address, "conflicts": problem.receive_conflicts}
    return [
        Table("Transfers", _transfers(build, done, phase) | sends, long=True),
        Table("Destinations", receives, long=True),
        Table("Order", problem.order._asdict(), long=True),
    ]


def _schedule(build: PastBuild, done: Done) -> Facts:
    schedule: Schedule = build.load(done.result)
    bound = build.earlier_result("link", f"{done.parent}/bounds", "bound_exchanges", done).exchanges[done.number]
    figures = {"transfers": len(schedule.start_event), "horizon": int(schedule.horizon), "bound": bound.horizon}
    return _served(build, done) | figures | {"above": int(schedule.horizon) - bound.horizon}


def furthest_above_bound(build: PastBuild, steps: list[Done]) -> Report:
    leading = [done for done in steps if done.parent == f"{build.model}/{build.leader}"]
    rows = [{"label": done.label, **_schedule(build, done)} for done in leading if build.function(done) == "schedule"]
    rows = [row | {"above in a call": row["runs"] * row["above"]} for row in rows]
    furthest = sorted(rows, key=lambda row: -row["above"])[:_FURTHEST]
    return [Table.of("The winner's exchanges that are furthest above their bounds", furthest)]


def _schedule_tables(build: PastBuild, done: Done) -> Report:
    problem: Problem = build.argument(done, "problem")
    start, receives = build.load(done.result).start_event, time_receives(problem)
    drained = np.maximum.reduceat(receives.write_offset, problem.destination_first[:-1]) + WRITE_DRAIN_EVENTS
    end = start + problem.items + np.maximum(drained, 0)
    columns = _transfers(build, done, problem) | {"start": start, "end": end}
    last = np.argsort(-end, kind="stable")[:_LAST]
    return [
        Table("The transfers that end last", {heading: column[last] for heading, column in columns.items()}),
        Table("Transfers", columns, long=True),
    ]


def _rows(build: PastBuild, done: Done) -> Facts:
    rows: ExchangeRows = build.load(done.result)
    longest = int(np.diff(rows.first).max())
    return _served(build, done) | {"horizon": rows.horizon, "words": len(rows.words), "most on a tile": longest}


def _rows_tables(build: PastBuild, done: Done) -> Report:
    rows: ExchangeRows = build.load(done.result)
    tile, words = int(rows.events.argmax()), np.diff(rows.first)
    lines = [text for _, text in statements(rows.words[rows.first[tile] : rows.first[tile + 1]], 0)]
    return [
        Table("Rows", {"tile": np.arange(len(words)), "events": rows.events, "words": words}, long=True),
        Table("The row that ends last", {"tile": [tile] * len(lines), "instruction": lines}, long=True),
    ]


VIEWS = {
    "address_phases": View(lambda build, done: {"exchanges": len(build.load(done.result))}, _addressed_tables),
    "build_problem": View(_problem, _problem_tables),
    "schedule": View(_schedule, _schedule_tables),
    "encode": View(_rows, _rows_tables),
}
