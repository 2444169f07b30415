"""How long one finalist takes to expand and to price, with nothing cached on disk or in the process."""

import dataclasses
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipubuild.driver.catalog import model_of
from ipubuild.driver.planning import Planning
from ipubuild.driver.settings.request import Request
from ipubuild.engine.run import Run
from ipubuild.ir.kernels import KernelFamily
from ipubuild.planner.convert.traffic import summarize
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.planner.lower.expand import expand
from ipubuild.planner.lower.link import link_program
from ipubuild.planner.lower.pricing import price
from ipubuild.planner.search.programs import Finalist
from ipubuild.target.chip import Target


def time_expansions(run: Run, request: Request, limit: int) -> Iterator[dict[str, Any]]:
    """The best `limit` programs that the search priced; 0 means all."""
    model = model_of(run, request.name, request.settings.model(request.name))
    finalists = next(Planning(run, model, dataclasses.replace(request, finalists=limit)).shortlists())
    for number, finalist in enumerate(finalists):
        yield {"finalist": number, **_time_one(run, finalist, request.target)}


def _time_one(run: Run, finalist: Finalist, target: Target) -> dict[str, Any]:
    program_plan = run.load(finalist.program_plan)
    _forget_memos()
    started = time.perf_counter()
    transfers = {reshard: plan_transfers(reshard) for reshard in program_plan.reshards()}
    program = link_program(program_plan, tuple(map(expand, program_plan.works())), tuple(transfers.values()), target)
    constructed = time.perf_counter()
    traffics = {reshard: summarize(plan, reshard.precision, target) for reshard, plan in transfers.items()}
    cycles = price(program_plan, target, traffics.__getitem__).cost.cycles
    costed = time.perf_counter()
    batches = [launch.calls for step in program.steps for launch in step.launches]
    plans = [send.plan for step in program.steps for send in step.sends]
    copies = sum(len(calls.tile) for calls in batches if calls.variant.kernel.family is KernelFamily.MOVING)
    return {
        "estimate": cycles,
        "construction ms": 1000 * (constructed - started),
        "costing ms": 1000 * (costed - constructed),
        "shards": sum(int(np.count_nonzero(buffer.size_bytes)) for buffer in program_plan.buffers),
        "kernels": sum(len(calls.tile) for calls in batches) - copies,
        "copies": copies,
        "phases": sum(bool(step.launches) + bool(step.sends) for step in program.steps),
        "transfers": sum(len(plan.paired) for plan in plans),
        "recipients": sum(len(plan.paired) * plan.receivers.shape[1] for plan in plans),
    }


def _forget_memos() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(("ipubuild.ir.", "ipubuild.planner.")):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()
