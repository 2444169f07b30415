"""What `ipubuild cache` shows: size and hit rate by layer."""

from collections import Counter, defaultdict
from typing import Any

from ipubuild.engine.history.runs import History
from ipubuild.support.table import table
from ipubuild.support.units import counted, size_text


def usage(history: History) -> dict[str, Any]:
    """An object counts for the first layer that produced it."""
    unclaimed = {name: status.st_size for name, status in history.store.objects().items()}
    totals = {"objects": len(unclaimed), "bytes": sum(unclaimed.values())}
    layers: dict[str, Counter[str]] = defaultdict(lambda: Counter(ran=0, reused=0, objects=0, bytes=0))
    for event in history.events("ran", "reused"):
        record = history.record(event["record"])
        names = {event["record"], event["result"], *(record.outputs if record else ())}
        sizes = [unclaimed.pop(name) for name in names if name in unclaimed]
        layers[event["layer"]].update({event["event"]: 1, "objects": len(sizes), "bytes": sum(sizes)})
    return {
        "cache": str(history.store.folder),
        **totals,
        "runs": len(history.ids),
        "pinned": sorted(history.pinned()),
        "layers": {
            name: {**counts, "hit_rate": counts["reused"] / (counts["ran"] + counts["reused"])}
            for name, counts in layers.items()
        },
        "other": {"objects": len(unclaimed), "bytes": sum(unclaimed.values())},
    }


def usage_text(found: dict[str, Any]) -> str:
    rows = [
        (
            layer,
            counts["objects"],
            counts["bytes"] / 1e6,
            counts["ran"],
            counts["reused"],
            round(100 * counts["hit_rate"]),
        )
        for layer, counts in found["layers"].items()
    ]
    rows.append(("(other)", found["other"]["objects"], found["other"]["bytes"] / 1e6, "", "", ""))
    total = f"{size_text(found['bytes'])} in {counted(found['objects'], 'object')}, {counted(found['runs'], 'run')}"
    lines = [table(("layer", "objects", "MB", "ran", "reused", "hit %"), rows), "", f"{found['cache']}: {total}"]
    return "\n".join(lines + [f"Pinned: {run_id}" for run_id in found["pinned"]])
