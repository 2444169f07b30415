"""The search's estimates against scheduled totals, over varied forced plans."""

import dataclasses
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ipubuild.driver import pipeline
from ipubuild.driver.catalog import model_of
from ipubuild.driver.layers import Layer
from ipubuild.driver.settings.params import overrides_from
from ipubuild.driver.settings.request import Request
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Op
from ipubuild.ir.layout.spread import part_counts
from ipubuild.planner.fusion import sites
from ipubuild.planner.ops.gemm_plan import Orientation, problem_of
from ipubuild.planner.signature import Signature
from ipubuild.support.errors import InputError

_BUSY_SHARE = 0.9
"""Grids use at least this share of the tiles that the largest one does, so that their order is not obvious."""
_MAX_CONTRACTION_PARTS = 32
_ATTEMPTS_PER_PLAN = 10


def compare_estimates(run: Run, request: Request, count: int) -> Iterator[dict[str, Any]]:
    model = model_of(run, request.name, request.settings.model(request.name))
    names, rng, done = run.load(model.names).nodes, random.Random(0), 0
    operators = sites(run.load(model.graph), request.target)
    gemms = {names[node]: site.signature for node, site in operators.items() if site.signature.op == Op.GEMM}
    for _ in range(count * _ATTEMPTS_PER_PLAN):
        forced = {name: _random_plan(rng, signature, request.tiles) for name, signature in gemms.items()}
        domain = {"search.weight_copies": rng.choice([1, 1, None]), "search.pairing": rng.random() < 0.5}
        settings = request.settings.overridden(overrides_from({"diagnostics.gemm": forced, **domain}))
        varied = dataclasses.replace(request, settings=settings, finalists=1)
        try:
            (finalist,) = pipeline.build(run, varied, model, until=Layer.SCORE).finalists
        except InputError:  # It does not fit.
            continue
        assert finalist.score
        yield {
            **forced,
            "estimate": finalist.estimate,
            "scheduled": finalist.score.total,
            "kernel cycles": "equal" if finalist.compute_cycles == finalist.score.compute else "DIFFER",
        }
        if (done := done + 1) == count:
            return


def agreement(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    estimate, scheduled = (np.array([row[name] for row in rows], float) for name in ("estimate", "scheduled"))
    varied = len(rows) > 1 and np.ptp(estimate) and np.ptp(scheduled)
    return {
        "rank correlation": round(float(np.corrcoef(_ranks(estimate), _ranks(scheduled))[0, 1]), 4) if varied else None,
        "largest error": f"{np.abs(estimate / scheduled - 1).max(initial=0):.1%}",
    }


def _ranks(values: Any) -> Any:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")


def _random_plan(rng: random.Random, signature: Signature, tile_count: int) -> str:
    grids = part_counts([*problem_of(signature, Orientation.NORMAL).grains], tile_count, evens=True)
    grids = grids[(grids[:, 2] <= _MAX_CONTRACTION_PARTS) & (grids[:, 0] <= _MAX_CONTRACTION_PARTS)]
    m, n, k = rng.choice(grids[grids.prod(axis=1) >= _BUSY_SHARE * grids.prod(axis=1).max()].tolist())
    owners = rng.choice(["", "", f"/{k}x1"])
    return f"{m}x{n}x{k}{owners}" + (f" stage={rng.randint(2, k - 1)}" if k > 2 and rng.random() < 0.25 else "")
