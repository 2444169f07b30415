"""Plan files: every decision of a build as YAML, to read, to edit and to replay."""

from pathlib import Path

from ipubuild.driver.settings.yaml_file import YamlFile, read_yaml, scalar_text
from ipubuild.ir.graph import Graph, Names
from ipubuild.ir.package.contents import Notes
from ipubuild.planner.domain import Restrictions, signatures
from ipubuild.planner.notation import parse_decision
from ipubuild.support.errors import InputError, suggestion

FORMAT_VERSION = 1

_HEADER = f"""\
# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: {FORMAT_VERSION}
operators:
"""


def plan_text(graph: Graph, names: Names, notes: Notes) -> str:
    lines = []
    for note in notes.operators:
        if note.decisions:
            fields = {"computes": _describe(graph, names, note.node), **dict(note.decisions)}
            lines.append(f"  {scalar_text(names.nodes[note.node])}:\n")
            lines += [f"    {name}: {scalar_text(value)}\n" for name, value in fields.items()]
    return _HEADER + "".join(lines)


def read_plan(path: Path, graph: Graph, names: Names) -> tuple[Restrictions, dict[int, str]]:
    """The decisions that the file holds, and where it holds each operator's."""
    file = read_yaml(path)
    operators = _operators(file)
    nodes = {names.nodes[node]: node for node in signatures(graph)}
    restrictions, places = Restrictions(), {}
    for name, entry in operators.items():
        place, entry = file.place(("operators", name)), entry or {}
        if not isinstance(entry, dict):
            raise InputError(f"{place}: {name} must hold `decision: value` lines")
        if name not in nodes:
            raise InputError(
                f"{place}: the plan is for another graph: this one has no operator {name}; {suggestion(name, nodes)}"
            )
        node = nodes[name]
        places[node], computes = place, _describe(graph, names, node)
        if (stated := entry.pop("computes", computes)) != computes:
            raise InputError(
                f"{place}: the plan is for another graph: its {name} is {stated}, but here {name} is {computes}; "
                "build without --plan, or delete that operator from the file"
            )
        for field, value in entry.items():
            try:
                key, decision = parse_decision(graph.nodes[node], field, value)
            except ValueError as error:
                raise InputError(f"{file.place(('operators', name, field))}: {name}.{field} {error}") from None
            if isinstance(key, int):
                restrictions.strategies[node, key] = decision
            else:
                restrictions.pins.setdefault(node, {})[key] = decision
    return restrictions, places


def _operators(file: YamlFile) -> dict[str, object]:
    for key in file.data.keys() - {"format", "operators"}:
        raise InputError(
            f"{file.place([key])}: {key} is no part of a plan file; {suggestion(key, ['format', 'operators'])}"
        )
    if file.data.get("format") != FORMAT_VERSION:
        raise InputError(
            f"{file.place(['format'])}: the format is {file.data.get('format')}, but this ipubuild reads "
            f"{FORMAT_VERSION}; give a plan.yaml that `build` wrote, or upgrade ipubuild"
        )
    operators = file.data.get("operators") or {}
    if not isinstance(operators, dict):
        raise InputError(f"{file.place(['operators'])}: operators must hold one entry for each operator's name")
    return operators


def _describe(graph: Graph, names: Names, index: int) -> str:
    node = graph.nodes[index]
    operands = ", ".join(f"{names.nodes[it]} {graph.nodes[it].type}" for it in node.operands)
    return f"{node.op}({operands}) -> {node.type}"
