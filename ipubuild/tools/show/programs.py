"""The views of `expand`, `transfers`, `link` and `score`: a finalist's calls and messages, with no addresses."""

from collections.abc import Iterable

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.program import PlacementConstraints, Program
from ipubuild.ir.program_plan import ProgramPlan
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.score import CycleTable, Score
from ipubuild.ir.transfers import Pieces, TransferPlan
from ipubuild.ir.work import Work
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.report import Facts, Report, Table


def listed(words: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(words))


def _program_plan(build: PastBuild, done: Done) -> ProgramPlan:
    """That of the finalist which a step is a part of."""
    finalists = build.earlier_result("plan", build.model, "search", done).finalists
    program_plan: ProgramPlan = build.load(finalists[int(done.parent.rpartition("/")[2])].program_plan)
    return program_plan


def _calls_table(title: str, calls: Calls) -> Table:
    names = calls.variant.kernel.arguments.replace("|", " ").split()
    offsets = {f"offset {number}": column for number, column in enumerate(calls.operands.T)}
    columns = {"tile": calls.tile, **dict(zip(names, calls.arguments.T, strict=True)), **offsets}
    return Table(f"{title}: {calls.variant.label} {calls.variant.precision}", columns, long=True)


def _expansion(build: PastBuild, done: Done) -> Facts:
    batches: tuple[Calls, ...] = build.load(done.result)
    works: dict[int, dict[Work, None]] = {}
    for task in _program_plan(build, done).tasks():
        if not isinstance(task.subject, Reshard):
            works.setdefault(task.node, {})[task.subject] = None
    wanted = build.argument(done, "works")
    return {
        "operators": listed(build.names[node] for node, own in works.items() if tuple(own) == wanted),
        "kernels": listed(calls.variant.label for calls in batches),
        "calls": sum(len(calls.tile) for calls in batches),
    }


def _expansion_tables(build: PastBuild, done: Done) -> Report:
    return [_calls_table("Calls", calls) for calls in build.load(done.result)]


def _conversion(build: PastBuild, done: Done) -> Facts:
    plan: TransferPlan = build.load(done.result)
    reshard, tasks = build.argument(done, "reshard"), _program_plan(build, done).tasks()
    return {
        "operators": listed(build.names[task.node] for task in tasks if task.subject == reshard),
        "messages": len(plan.paired),
        "paired": int(plan.paired.sum()),
        "receivers": plan.receivers.shape[1],
        "bytes sent": int(plan.messages.size_bytes.sum()),
        "bytes copied": int(plan.copies.size_bytes.sum()),
    }


def _conversion_tables(build: PastBuild, done: Done) -> Report:
    plan: TransferPlan = build.load(done.result)
    reshard: Reshard = build.argument(done, "reshard")

    def columns(pieces: Pieces, target_tile: np.ndarray) -> Facts:
        source = {"from tile": pieces.source_tile, "from offset": pieces.source_offset}
        return source | {"to tile": target_tile, "to offset": pieces.target_offset, "bytes": pieces.size_bytes}

    ends = {"from": f"{reshard.source} {reshard.view}".strip(), "to": str(reshard.target), "lands": reshard.landing}
    messages = columns(plan.messages, plan.receivers[plan.messages.holder, 0]) | {"paired": plan.paired}
    return [
        Table.of("Conversion", [ends]),
        *(_calls_table("Fills", calls) for calls in plan.fills),
        Table("Copies", columns(plan.copies, plan.copies.source_tile), long=True),
        Table("Messages, each with its first receiver", messages, long=True),
        *(_calls_table("Afterwards", calls) for calls in plan.after),
    ]


def _link(build: PastBuild, done: Done) -> Facts:
    linked = build.load(done.result)
    steps, constraints = build.load(linked.program).steps, build.load(linked.constraints)
    exchanges = sum(bool(step.sends) for step in steps)
    return {"phases": len(steps), "exchanges": exchanges, "buffers": len(constraints.buffers)}


def _link_tables(build: PastBuild, done: Done) -> Report:
    program: Program = build.load(build.load(done.result).program)
    constraints: PlacementConstraints = build.load(build.load(done.result).constraints)
    tasks, exchange = [], 0
    for number, (launches, sends, loop_context) in enumerate(program.steps):
        work = [(each.node, each.calls.variant.label, len(each.calls.tile), each.buffers) for each in launches]
        work += [
            (each.node, f"exchange {exchange}", len(each.plan.paired), (each.target, each.source)) for each in sends
        ]
        exchange += bool(sends)
        tasks += [
            {"phase": number, "runs": loop_context.per_call, "operator": build.names[node], "does": does}
            | {"calls or messages": count, "buffers, results first": " ".join(map(str, buffers))}
            for node, does, count, buffers in work
        ]
    buffers = [
        {"buffer": number, "of": f"{build.names[buffer.node]} ({buffer.label})", "role": buffer.role}
        | {"interleaved": bool(buffer.interleaved), "moments": f"{buffer.first} to {buffer.last}"}
        | {"most bytes": int(buffer.size_bytes.max())}
        for number, buffer in enumerate(constraints.buffers)
    ]
    return [Table.of("Tasks", tasks), Table.of("Buffers", buffers)]


def _bounds_tables(build: PastBuild, done: Done) -> Report:
    rows = [
        {"exchange": number, "runs": bound.runs, "least horizon": bound.horizon, "least cycles": bound.least_cycles()}
        for number, bound in enumerate(build.load(done.result).exchanges)
    ]
    return [Table.of("Lower bounds", rows)]


def _score(build: PastBuild, done: Done) -> Facts:
    score: Score = build.load(done.result)
    outgrown = score.outgrown_row_bytes is not None
    outcome = "its rows outgrew their room" if outgrown else "won" if done.number == build.leader else "lost"
    cycles = score.cycles
    return {"cycles": cycles.total, "kernels": cycles.compute, "exchanges": cycles.exchange, "outcome": outcome}


def _score_tables(build: PastBuild, done: Done) -> Report:
    cycles: CycleTable = build.load(build.load(done.result).table)
    rows = [
        {"phase": number, "runs": step.loop_context.per_call, "kernels": phase.compute, "exchange": phase.exchange}
        | {"in a call": step.loop_context.per_call * (phase.compute + phase.exchange)}
        | {"operators": listed(build.names[node] for node in [task.node for task in step.launches + step.sends])}
        for number, (step, phase) in enumerate(zip(build.program(done.label, done).steps, cycles.phases, strict=True))
    ]
    return [Table.of("Modelled cycles", rows)]


VIEWS = {
    "expand": View(_expansion, _expansion_tables),
    "plan_transfers": View(_conversion, _conversion_tables),
    "link": View(_link, _link_tables),
    "bound_exchanges": View(lambda build, done: {"exchanges": len(build.load(done.result).exchanges)}, _bounds_tables),
    "score": View(_score, _score_tables),
}
