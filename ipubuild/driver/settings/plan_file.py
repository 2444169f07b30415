"""Plan files: every decision of a build as YAML, to read, to edit and to replay.

Format 1 spelt concatenations, scalars and sums as other operators. An entry for one that no longer exists is passed
over.
"""

import re
from pathlib import Path

from ipubuild.driver.settings.yaml_file import YamlFile, read_yaml, scalar_text
from ipubuild.ir.graph import Graph, Names
from ipubuild.ir.package.contents import Notes
from ipubuild.planner.domain import Restrictions
from ipubuild.planner.notation import parse_decision
from ipubuild.planner.signature import planned_nodes
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion

FORMAT_VERSION = 2

_HEADER = """\
# Replay this with `ipubuild build MODEL --plan FILE`. Decisions that you delete are searched again.
format: {version}
operators:
"""

_LOWERED_OTHERWISE = re.compile(
    r"(add|subtract|multiply|divide|relu|tanh|erf|sqrt|cast|softmax|layer_norm)\(.*|gemm\(.*x1]"
)
"""Format 1 spelt concatenations, scalars, sums and odd norms as these. Where one is gone, its entry is passed over."""
_TYPES = re.compile(r"^\w+|f(?:32|16|p8\(-?\d+\))\[\w+]")
"""What `computes` says apart from names, which differ where an operand was one of those."""


def plan_text(graph: Graph, names: Names, notes: Notes, version: int = FORMAT_VERSION) -> str:
    lines = []
    for note in notes.operators:
        if note.decisions:
            fields = {"computes": _describe(graph, names, note.node), **dict(note.decisions)}
            lines.append(f"  {scalar_text(names.nodes[note.node])}:\n")
            lines += [f"    {name}: {scalar_text(value)}\n" for name, value in fields.items()]
    return _HEADER.format(version=version) + "".join(lines)


def read_plan(path: Path, graph: Graph, names: Names) -> tuple[Restrictions, dict[int, str]]:
    """The decisions that the file holds, and where it holds each operator's."""
    file = read_yaml(path)
    operators = _operators(file)
    nodes = {names.nodes[node]: node for node in planned_nodes(graph)}
    restrictions, places = Restrictions(), {}
    for name, entry in operators.items():
        place, entry = file.place(("operators", name)), entry or {}
        if not isinstance(entry, dict):
            raise InputError(f"{place}: {name} must hold `decision: value` lines")
        stated = entry.pop("computes", None)
        computes = _describe(graph, names, nodes[name]) if name in nodes else None
        if file.data["format"] == 1 and stated and stated != computes:
            if _LOWERED_OTHERWISE.fullmatch(str(stated)):
                continue
            stated = computes if _TYPES.findall(str(stated)) == _TYPES.findall(computes or "") else stated
        if name not in nodes:
            raise InputError(
                f"{place}: the plan is for another graph: this one has no operator {name}; {suggestion(name, nodes)}"
            )
        node = nodes[name]
        places[node] = place
        if stated not in (None, computes):
            raise InputError(
                f"{place}: the plan is for another graph: its {name} is {stated}, but here {name} is {computes}; "
                "build without --plan, or delete that operator from the file"
            )
        if file.data["format"] == 1 and "ownership" in entry:
            entry.setdefault("parts", 0)  # It knew only the longest rows.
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
    if file.data.get("format") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{file.place(['format'])}: the format is {file.data.get('format')}, but this ipubuild reads "
            f"1 to {FORMAT_VERSION}; give a plan.yaml that `build` wrote, or upgrade ipubuild"
        )
    operators = file.data.get("operators") or {}
    if not isinstance(operators, dict):
        raise InputError(f"{file.place(['operators'])}: operators must hold one entry for each operator's name")
    return operators


def _describe(graph: Graph, names: Names, index: int) -> str:
    node = graph.nodes[index]
    operands = ", ".join(f"{names.nodes[source]} {graph.nodes[source].type}" for source in node.operands)
    return f"{node.op}({operands}) -> {node.type}"
