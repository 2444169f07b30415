"""What `ipubuild log` shows: the list of runs, one run's steps, and its trace."""

from collections.abc import Sequence
from typing import Any

from ipubuild.engine.history.runs import PastRun
from ipubuild.support.table import table

_MICROSECONDS = 1e6


def run_summary(run: PastRun) -> dict[str, Any]:
    return {
        "run": run.id,
        "command": run.command,
        "outcome": run.outcome,
        "ran": len(run.of_kind("ran")),
        "reused": len(run.of_kind("reused")),
        "seconds": round(run.seconds, 3),
    }


def runs_text(summaries: Sequence[dict[str, Any]]) -> str:
    return (
        table(list(summaries[0]), [list(summary.values()) for summary in summaries])
        if summaries
        else "No run is logged"
    )


def run_details(run: PastRun) -> dict[str, Any]:
    steps = [
        {
            "layer": event["layer"],
            "label": event["label"],
            "outcome": "fetched" if "remote" in event else event["event"].replace("began", "in flight"),
            "start": round(event["time"] - event.get("seconds", 0.0) - run.events[0]["time"], 6),
            "seconds": event.get("seconds", 0.0),
            **{field: event.get(field) for field in ("key", "result", "worker", "error")},
        }
        for event in (*run.of_kind("ran", "reused", "failed"), *run.in_flight)
    ]
    return {
        **run_summary(run),
        **{field: run.start.get(field) for field in ("commit", "parameters", "remote", "cluster")},
        "steps": steps,
        "artifacts": [event["path"] for event in run.of_kind("artifact")],
    }


def heading(summary: dict[str, Any]) -> str:
    return f"Run {summary['run']}: {summary['command']}, {summary['outcome']}, {summary['seconds']:.2f} s"


def details_text(details: dict[str, Any]) -> str:
    lines = [heading(details), *(f"{key}: {details[key]}" for key in ("commit", "remote", "cluster") if details[key])]
    rows = [
        (
            step["layer"],
            step["label"],
            step["outcome"],
            step["start"],
            step["seconds"] * 1000,
            step["error"] or step["worker"] or "",
        )
        for step in details["steps"]
    ]
    if rows:
        lines += ["", table(("layer", "label", "outcome", "start s", "took ms", ""), rows)]
    return "\n".join([*lines, *(f"Wrote {path}" for path in details["artifacts"])])


def chrome_trace(details: dict[str, Any]) -> dict[str, Any]:
    """For Perfetto or chrome://tracing. Steps that overlap in time get lanes of their own; lane 0 has the rest."""
    busy_until: list[float] = []
    events = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": heading(details)}}]
    for step in sorted(details["steps"], key=lambda step: step["start"]):
        shape: dict[str, Any] = {"ph": "i", "s": "t", "tid": 0}
        if step["outcome"] == "ran":
            lane = next((number for number, end in enumerate(busy_until) if end <= step["start"]), len(busy_until))
            busy_until[lane : lane + 1] = [step["start"] + step["seconds"]]
            shape = {"ph": "X", "dur": step["seconds"] * _MICROSECONDS, "tid": lane + 1}
        name = f"{step['layer']} {step['label']}"
        events.append(
            {"name": name, "cat": step["layer"], "pid": 1, "ts": step["start"] * _MICROSECONDS, "args": step, **shape}
        )
    return {"traceEvents": events, "displayTimeUnit": "ms"}
