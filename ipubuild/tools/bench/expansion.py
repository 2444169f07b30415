"""How long one finalist takes to expand and to price, with nothing cached on disk or in the process."""

import dataclasses
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ipubuild.backend.scoring import slowest_tile
from ipubuild.driver import pipeline
from ipubuild.driver.settings.request import Request
from ipubuild.engine.run import Run
from ipubuild.ir.cycles import Timing, add_up
from ipubuild.planner.convert.traffic import predicted_horizon, summarize
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.planner.lower.expand import expand
from ipubuild.planner.lower.link import link_program
from ipubuild.planner.search.programs import Finalist

_MOVING_KERNELS = ("copy", "zero_fill", "rearrange", "pack")


def time_expansions(run: Run, request: Request, limit: int) -> Iterator[dict[str, Any]]:
    """The best `limit` programs that the search priced; 0 means all."""
    model = pipeline.model_of(run, request.name, request.settings.model(request.name))
    build = pipeline.Build(run, model, dataclasses.replace(request, finalists=limit))
    next(layer for layer in build.layers() if layer == "plan")
    for number, candidate in enumerate(build.candidates):
        yield {"finalist": number, **_time_one(run, candidate.finalist)}


def _time_one(run: Run, finalist: Finalist) -> dict[str, Any]:
    outline = run.load(finalist.outline)
    _forget_memos()
    started = time.perf_counter()
    program = link_program(outline, tuple(map(expand, outline.works())), tuple(map(plan_transfers, outline.hops())))
    constructed = time.perf_counter()
    cycles = add_up(
        Timing(
            slowest_tile([launch.calls for launch in it.launches], program.tile_count),
            predicted_horizon(summarize(send.plan, program.tile_count) for send in it.sends) if it.sends else None,
            it.cadence,
        )
        for it in program.steps
    )
    costed = time.perf_counter()
    batches = [launch.calls for it in program.steps for launch in it.launches]
    plans = [send.plan for it in program.steps for send in it.sends]
    copies = sum(len(it.tile) for it in batches if it.variant.name.startswith(_MOVING_KERNELS))
    return {
        "estimate": cycles.total,
        "construction ms": 1000 * (constructed - started),
        "costing ms": 1000 * (costed - constructed),
        "shards": sum(int(np.count_nonzero(it.size_bytes)) for it in outline.buffers),
        "kernels": sum(len(it.tile) for it in batches) - copies,
        "copies": copies,
        "phases": sum(bool(it.launches) + bool(it.sends) for it in program.steps),
        "transfers": sum(len(it.paired) for it in plans),
        "recipients": sum(len(it.paired) * it.receivers.shape[1] for it in plans),
    }


def _forget_memos() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(("ipubuild.ir.", "ipubuild.planner.")):
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()
