"""Baked subgraphs, which are planned on their own and then keep their plans wherever they are used."""

import dataclasses

from ipubuild.ir.graph import Graph, Op
from ipubuild.ir.model import Region


def standing_alone(region: Region) -> Graph:
    """The subgraph with operands that come from the chip, as they will, instead of free from the host."""
    nodes = tuple(node._replace(op=Op.ARGUMENT) if node.op == Op.INPUT else node for node in region.graph.nodes)
    return dataclasses.replace(region.graph, nodes=nodes)
