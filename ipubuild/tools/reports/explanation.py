"""What `ipubuild explain` shows: each root cause once, with the layers that it reached."""

from typing import Any

from ipubuild.engine.history.causes import explain, suspects
from ipubuild.engine.history.log import Event
from ipubuild.engine.history.runs import History, PastRun
from ipubuild.support.text import printable
from ipubuild.support.units import counted
from ipubuild.tools.reports.runs import heading, run_summary


def explanation(history: History, run: PastRun) -> dict[str, Any]:
    found, changed = explain(history, run), suspects(history, run)
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for ((causes, direct), layer), count in found.ran.items():
        group = groups.setdefault(causes, {"because": list(causes), "ran": {}, "ran_as_a_result": {}})
        group["ran" if direct else "ran_as_a_result"][layer] = count

    def unfinished(event: Event) -> dict[str, Any]:
        return {"layer": event["layer"], "label": event["label"], "changed": list(changed.get(event["key"], ()))}

    return {
        **run_summary(run),
        "causes": list(groups.values()),
        "unchanged_outputs": found.cut_off,
        "failed": [unfinished(event) | {"error": event["error"]} for event in run.of_kind("failed")],
        "in_flight": [unfinished(event) for event in run.in_flight],
        "saved_seconds": round(found.saved_seconds, 3),
    }


def explanation_text(found: dict[str, Any]) -> str:
    lines = [heading(found)]
    for group in found["causes"]:
        lines.append(f"{_ran(group['ran'] or group['ran_as_a_result'])} because {_listed(group['because'])}")
        if group["ran"] and group["ran_as_a_result"]:
            lines.append(f"  and so {_ran(group['ran_as_a_result'])}")
    reran = {layer for group in found["causes"] for layer in (*group["ran"], *group["ran_as_a_result"])}
    for layer, before in found["unchanged_outputs"].items():
        outputs = _listed([f"{layer}'s" for layer in before])
        lines.append(f"{layer} was {'partly ' * (layer in reran)}reused because {outputs} output did not change")
    for step in (*found["failed"], *found["in_flight"]):
        fate = (
            f"failed for {step['label']}: {step['error']}" if "error" in step else f"was in flight for {step['label']}"
        )
        lines.append(f"{step['layer']} {fate}")
        if step["changed"]:
            lines.append(f"  since it last worked, {_listed(step['changed'])}")
    if not (found["ran"] or found["failed"] or found["in_flight"]):
        lines.append("No step ran")
    if found["reused"]:
        lines.append(f"Reusing {counted(found['reused'], 'step')} saved {found['saved_seconds']:.2f} s")
    return "\n".join(map(printable, lines))


def _ran(counts: dict[str, int]) -> str:
    times = [(layer, "once" if count == 1 else f"{count:,} times") for layer, count in counts.items()]
    return _listed([f"{layer} {'ran ' * (number == 0)}{text}" for number, (layer, text) in enumerate(times)])


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
