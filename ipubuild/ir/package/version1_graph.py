"""Version 1 kept an imported model's host steps in a section of their own. Here they join its graph, as plain data."""

from typing import Any

Plain = dict[str, Any]

_UNSET = {"axis": 0, "order": (), "starts": (), "steps": (), "epsilon": 0.0, "value": 0.0, "head_width": 0}


def with_one_graph(old: Plain) -> Plain:
    """The steps come first, so every number of a node rises by their count. A random stream keeps the old number."""
    front = old["front"] or {"steps": (), "constants": {}, "feeds": ()}
    graph, host, steps, shift = old["graph"], old["host"], front["steps"], len(front["steps"])
    slots = [index for index, node in enumerate(graph["nodes"]) if node["op"] == "input"]
    feeds = dict(zip(slots, front["feeds"], strict=True)) if old["front"] else {}

    def shifted(records: tuple[Plain, ...], *keys: str) -> tuple[Plain, ...]:
        return tuple(record | {key: record[key] + shift for key in keys} for record in records)

    def chip_node(index: int, node: Plain) -> Plain:
        operands = (feeds[index],) if index in feeds else tuple(operand + shift for operand in node["operands"])
        result, field = node["type"], "order" if node["op"] == "transpose" else "starts"
        attributes = {field: node["arguments"], "epsilon": node["epsilon"]}
        return _node(node["op"], operands, result["shape"], result["precision"], result["scale"], attributes)

    data = {
        node + shift: values | {"stream": node} if isinstance(values, dict) else values
        for node, values in old["weights"]["data"].items()
        if node not in feeds
    }
    typed = zip(old["names"]["outputs"], graph["outputs"], front["output_dtypes"], strict=True) if old["front"] else ()
    outputs = [{"name": name, "node": node + shift, "dtype": dtype} for name, node, dtype in typed]
    return {name: section for name, section in old.items() if name != "front"} | {
        "graph": {
            "nodes": (*map(_host_node, steps), *(chip_node(*numbered) for numbered in enumerate(graph["nodes"]))),
            "outputs": tuple(output + shift for output in graph["outputs"]),
            "loops": shifted(graph["loops"], "first", "end"),
        },
        "names": old["names"] | {"nodes": (*(step["name"] for step in steps), *old["names"]["nodes"])},
        "weights": old["weights"] | {"data": front["constants"] | data},
        "source": old["front"] and {"digest": front["source"], "outputs": tuple(outputs), "state": {}},
        "notes": {name: shifted(notes, "node") for name, notes in old["notes"].items()},
        "probes": tuple(
            probe | {"port": probe["port"] | {"index": probe["port"]["index"] + shift}}
            for probe in shifted(old["probes"], "producer")
        ),
        "buffers": old["buffers"] | {"node": old["buffers"]["node"] + shift},
        "host": host | {name: shifted(host[name], "index") for name in ("weights", "inputs")},
        "calls": tuple(step | {"batches": shifted(step["batches"], "node")} for step in old["calls"]),
    }


def _host_node(step: Plain) -> Plain:
    attributes: Plain = {}
    match step["function"], step["arguments"]:
        case "transpose", order:
            attributes = {"order": order}
        case "slice", both:
            attributes = {"starts": both[: len(both) // 2], "steps": both[len(both) // 2 :]}
        case "attention_mask", [head_width]:
            attributes = {"head_width": head_width}
        case _, [axis]:
            attributes = {"axis": axis}
    return _node(step["function"], step["operands"], step["shape"], step["dtype"], 0, attributes)


def _node(op: str, operands: Any, shape: Any, dtype: str, scale: int, attributes: Plain) -> Plain:
    result = {"shape": shape, "dtype": dtype, "scale": scale}
    return {"op": op, "operands": operands, "type": result, "attributes": _UNSET | attributes}
