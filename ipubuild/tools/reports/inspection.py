"""A package's plans, layouts, phases and buffers, as data and as tables."""

from typing import Any

from ipubuild.driver.progress import figures_text
from ipubuild.ir.graph import Graph, Names, Op
from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.table import table
from ipubuild.tools.show.memory import buffer_name


def inspection(contents: Contents, tile: int | None = None) -> dict[str, Any]:
    """With a tile, buffers are listed at their addresses there; without, at their largest size."""
    names, notes, buffers = contents.names.nodes, contents.notes, contents.buffers
    operators = [
        {
            "name": names[note.node],
            "operator": str(contents.graph.nodes[note.node].op),
            "type": str(contents.graph.nodes[note.node].type),
            "plan": dict(note.decisions),
            "layout": note.layout,
            "buffer": note.buffer,
            "reuse": note.reuse,
        }
        for note in notes.operators
    ]
    transfers, exchanges = iter(contents.transfers), iter(contents.rows)
    phases = [
        {
            "iterations": code_step.loop_context.per_call,
            "compute_cycles": cycles.compute,
            "horizon": next(exchanges).horizon if code_step.exchanges else None,
            "transfers": len(next(transfers).words) if code_step.exchanges else 0,
            "tasks": [
                {
                    "moment": note.moment,
                    "operator": names[note.node],
                    "does": note.what,
                    "buffers": list(note.buffers),
                    "frees": sorted({index for index in note.buffers if buffers.last[index] == note.moment}),
                }
                for note in notes.tasks
                if note.superstep == number
            ],
        }
        for number, (code_step, cycles) in enumerate(zip(contents.calls, contents.cycles.phases, strict=True))
    ]
    sizes = buffers.size_bytes.max(axis=1) if tile is None else buffers.size_bytes[:, tile]
    listed = [
        {
            "buffer": index,
            "of": buffer_name(contents, index),
            "role": buffers.roles[index],
            "memory": "interleaved" if buffers.interleaved[index] else "standard",
            "moments": [int(buffers.first[index]), int(buffers.last[index])],
            "tiles": int((buffers.size_bytes[index] > 0).sum()),
            "bytes": size_bytes,
            **({} if tile is None else {"address": int(buffers.address[index, tile])}),
        }
        for index, size_bytes in enumerate(sizes.tolist())
        if size_bytes
    ]
    host = _host_steps(contents.graph, contents.names)
    return {"metrics": metrics_of(contents), "host": host, "operators": operators, "phases": phases, "buffers": listed}


def _host_steps(graph: Graph, names: Names) -> list[dict[str, Any]]:
    fed = {operand for node in graph.nodes if node.op in (Op.INPUT, Op.STATE) for operand in node.operands}
    state = {operand for node in graph.nodes if node.op == Op.STATE for operand in node.operands}
    tail = graph.tail()
    return [
        {
            "step": index,
            "name": names.nodes[index],
            "function": node.op,
            "operands": list(node.operands),
            "type": str(node.type),
            "to_device": index in fed,
            "state": index in state,
            "after_call": index in tail,
        }
        for index, node in enumerate(graph.nodes)
        if node.on_host
    ]


def _sent(step: dict[str, Any]) -> str:
    return "state: only if given" if step["state"] else "yes" if step["to_device"] else ""


def _host_table(steps: list[dict[str, Any]]) -> str:
    rows = [
        (step["step"], step["name"], step["function"], _list(step["operands"]), step["type"], _sent(step))
        for step in steps
    ]
    return table(("step", "name", "does", "reads", "type", "to device"), rows) * bool(rows)


def inspection_text(found: dict[str, Any]) -> str:
    operators, phases, buffers = found["operators"], found["phases"], found["buffers"]
    plans = [
        (operator["name"], operator["operator"], " ".join(f"{k}={v}" for k, v in operator["plan"].items()))
        for operator in operators
        if operator["plan"]
    ]
    layouts = [
        (operator["name"], operator["type"], operator["layout"], operator["buffer"], operator["reuse"])
        for operator in operators
    ]
    timing = [
        (number, phase["iterations"], phase["compute_cycles"], phase["horizon"] or 0, phase["transfers"])
        for number, phase in enumerate(phases)
    ]
    tasks = [
        (
            number,
            task["moment"],
            task["operator"],
            task["does"],
            task["buffers"][0],
            _list(task["buffers"][1:]),
            _list(task["frees"]),
        )
        for number, phase in enumerate(phases)
        for task in phase["tasks"]
    ]
    memory = [
        (
            buffer["buffer"],
            buffer["of"],
            buffer["role"],
            buffer["memory"],
            "{} to {}".format(*buffer["moments"]),
            buffer["tiles"],
            buffer["bytes"],
            f"{buffer['address']:#x}" if "address" in buffer else "",
        )
        for buffer in buffers
    ]
    located = any("address" in buffer for buffer in buffers)
    parts = {
        "On the host, before each call": _host_table([step for step in found["host"] if not step["after_call"]]),
        "On the host, after each call": _host_table([step for step in found["host"] if step["after_call"]]),
        "Plans": table(("name", "operator", "decisions"), plans),
        "Layouts": table(("name", "type", "stored as", "buffer", "which is"), layouts),
        "Phases, in modelled cycles": table(("phase", "iterations", "compute", "horizon", "transfers"), timing),
        "Tasks": table(("phase", "moment", "operator", "does", "writes", "reads", "frees"), tasks),
        "Buffers": table(
            (
                "buffer",
                "of",
                "role",
                "memory",
                "moments",
                "tiles",
                "bytes" if located else "most bytes",
                "address" * located,
            ),
            memory,
        ),
    }
    return "\n\n".join([figures_text(found["metrics"]), *(f"{title}\n{text}" for title, text in parts.items() if text)])


def _list(numbers: list[int]) -> str:
    return " ".join(map(str, numbers))
