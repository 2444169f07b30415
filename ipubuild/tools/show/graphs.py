"""The view of the `graph` layer."""

from ipubuild.ir.graph import Attributes, Graph, Names
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.report import Facts, Report, Table


def _summary(build: PastBuild, done: Done) -> Facts:
    graph: Graph = build.load(build.load(done.result).graph)
    on_host = sum(node.on_host for node in graph.nodes)
    return {"nodes": len(graph.nodes), "on the host": on_host, "loops": len(graph.loops), "outputs": len(graph.outputs)}


def _tables(build: PastBuild, done: Done) -> Report:
    """Nodes go by their names, so that adding one changes no other line."""
    model = build.load(done.result)
    graph: Graph = build.load(model.graph)
    names: Names = build.load(model.names)
    nodes = [
        {
            "name": names.nodes[index],
            "type": str(node.type),
            "runs": loop.iterations if (loop := graph.loop_of(index)) else None,
            "is": f"{node.op}({', '.join([*(names.nodes[n] for n in node.operands), *_settings(node.attributes)])})",
        }
        for index, node in enumerate(graph.nodes)
    ]
    outputs = [
        {"output": name, "is": names.nodes[node]} for name, node in zip(names.outputs, graph.outputs, strict=False)
    ]
    return [Table.of("Nodes", nodes), Table.of("Outputs", outputs)]


def _settings(attributes: Attributes) -> list[str]:
    return [f"{name}={value}" for name, value in attributes._asdict().items() if value]


VIEWS = {"any graph": View(_summary, _tables)}
