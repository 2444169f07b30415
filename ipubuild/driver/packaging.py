"""The wiring of the `package` layer. It works section by section, so an edit redoes only its own."""

from typing import Any

from ipubuild.backend.packing import concatenate, describe, encode_section, measure
from ipubuild.backend.scoring import price_calls
from ipubuild.driver.checking import Checkable
from ipubuild.driver.outcome import Assembled
from ipubuild.driver.records import Scored
from ipubuild.driver.settings.plan_file import plan_text
from ipubuild.driver.settings.request import Request
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run, by_ref
from ipubuild.ir.graph import Numbering
from ipubuild.ir.machine_code import MachineCode
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.package.container import by_section


def assemble(
    run: Run, request: Request, model: ModelRefs, numbering: Numbering, winner: Scored, code: Ref[MachineCode]
) -> tuple[Assembled, Checkable]:
    name, placed, finalist = request.name, winner.placed, winner.placed.linked.finalist
    program, placement = by_ref(placed.linked.program), by_ref(placed.placement)
    graph, plans, program_plan = by_ref(model.graph), by_ref(finalist.plans), by_ref(finalist.program_plan)
    described = run.load(run.cached(describe, name)(graph, numbering, plans, program_plan, program, placement))
    fields: dict[str, Any] = {
        **described.fields,
        "names": model.names,
        "graph": model.graph,
        "tolerance": model.tolerance,
        "cycles": winner.score.table,
        "call_cycles": run.cached(price_calls, name)(program, request.target),
        "transfers": placed.phases,
        "rows": winner.rows,
        "code": code,
    }
    parts = by_section(fields)
    sections = run.map(lambda part: (part, run.cached(encode_section, f"{name}/{part}")(parts[part])), parts)
    file, digest = run.load(
        run.call(concatenate, tuple(sections), request.seed, model.data, model.source, label=f"{name}/file")
    )
    measured = (fields[field] for field in ("host", "buffers", "cycles", "transfers", "rows", "code"))
    metrics = run.load(run.cached(measure, f"{name}/metrics")(*measured))
    plan = plan_text(run.load(model.graph), run.load(model.names), run.load(fields["notes"]))
    checkable = Checkable(described.memory, fields["row_start"], placed.phases, winner.rows, code)
    return Assembled(file, digest, metrics, plan), checkable
