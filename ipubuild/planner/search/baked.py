"""Baked subgraphs, which are planned on their own and then keep their plans wherever they are used."""

import dataclasses

from ipubuild.ir.graph import Graph, Op
from ipubuild.ir.model import Region
from ipubuild.planner.domain import Pins
from ipubuild.planner.ops.families import Plan


def standing_alone(region: Region) -> Graph:
    """The subgraph with operands that come from the chip, as they will, instead of free from the host."""
    nodes = tuple(it._replace(op=Op.ARGUMENT) if it.op is Op.INPUT else it for it in region.graph.nodes)
    return dataclasses.replace(region.graph, nodes=nodes)


def pins_for(region: Region, plans: dict[int, Plan]) -> dict[int, Pins]:
    """The subgraph's plans, for the nodes that it became."""
    return {
        region.nodes[node]: {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)}
        for node, plan in plans.items()
    }
