"""The figures and timings that an archive takes from each command's output."""

from typing import Any

from ipubuild.ir.package.contents import Contents
from ipubuild.tools.archive.contents import Measurement
from ipubuild.tools.bench.process import Finished
from ipubuild.tools.profile.operators import profile_operators
from ipubuild.tools.profile.phases import profile_phases
from ipubuild.tools.reports.breakdown import breakdown
from ipubuild.tools.schedule.results import Figures

LOWER_IS_BETTER = ("modelled cycles", "peak tile bytes", "horizon", "row words")
HIGHER_IS_BETTER = ("fits", "passed", "solved")
"""With those above, the figures that can regress."""


def of_build(command: str, done: Finished) -> Measurement:
    found = done.json
    steps = {f"{layer} steps {kind}": count for layer, it in found["steps"].items() for kind, count in it.items()}
    figures = {
        "fits": True,
        "package": found["digest"],
        "modelled cycles": found["cycles"]["total"],
        "compute cycles": found["cycles"]["compute"],
        "exchange cycles": found["cycles"]["exchange"],
        "input bytes": found["host_bytes"]["inputs"],
        "input batches": found["host_batches"]["inputs"],
        "peak tile bytes": found["peak_tile_bytes"],
        "finalists": len(found["finalists"]),
    }
    return Measurement(commands=[command], figures=figures | steps, timings=_cost("build", done))


def of_package(contents: Contents) -> Measurement:
    operators = profile_operators(contents, contents.names.nodes, profile_phases(contents))
    figures = {f"cycles of {item}": cycles for item, cycles in breakdown(contents).items()}
    return Measurement(
        figures=figures | {"floor cycles": round(sum(operator.cycles_at_peak for operator in operators))}
    )


def of_validation(command: str, done: Finished) -> Measurement:
    log = done.json
    errors, cosines = ([it[key] for it in log["outputs"] if it[key] is not None] for key in ("max_error", "cosine"))
    figures = {
        "backend": log["backend"],
        "passed": log["passed"],
        "calls": len({it["call"] for it in log["outputs"]}),
        "largest error": max(errors, default=None),
        "least cosine": min(cosines, default=None),
    }
    return Measurement(commands=[command], figures=figures, timings=_cost("validation", done))


def of_benchmark(name: str, command: str, found: dict[str, Any]) -> dict[str, Measurement]:
    """One measurement for the summary, and one for each row."""
    summary = {key: value for key, value in found.items() if key != "rows"}
    measurements = {name: Measurement(commands=[command], figures=summary)}
    for number, row in enumerate(found["rows"]):
        timings = {key: [round(it, 3)] for key, it in row.items() if isinstance(it, float) or key.endswith("MiB")}
        figures = {key: it for key, it in row.items() if key not in (*timings, "case")}
        measurements[f"{name}/{row.get('case', number)}"] = Measurement(figures=figures, timings=timings)
    return measurements


def of_schedule(command: str, phases: dict[int, Figures], done: Finished) -> Measurement:
    def total(key: str) -> Any:
        return sum(it[key] for it in phases.values())

    figures = {
        "phases": len(phases),
        "transfers": total("transfers"),
        "endpoint bound": total("endpointLowerBoundCycles"),
        "proven bound": total("provenLowerBoundCycles"),
        "horizon": total("horizonCycles"),
        "horizon by phase": " ".join(str(it["horizonCycles"]) for it in phases.values()),
        "row words": total("rowWords"),
    }
    timings = {
        "scheduling seconds": [round(total("scheduleCodegenMedianMs") / 1000, 4)],
        "checking seconds": [round(total("validationMedianMs") / 1000, 4)],
    }
    return Measurement(commands=[command], figures=figures, timings=timings | _cost("command", done))


def joined(first: Measurement, second: Measurement) -> Measurement:
    return Measurement(
        commands=first.commands + second.commands,
        figures=first.figures | second.figures,
        timings=first.timings | second.timings,
    )


def _cost(what: str, done: Finished) -> dict[str, list[float]]:
    return {f"{what} seconds": [round(done.seconds, 3)], f"{what} MiB": [done.peak_mib]}
