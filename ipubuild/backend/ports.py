"""Where the host finds a placed program's tensors."""

import dataclasses
from typing import NamedTuple

import numpy as np

from ipubuild.ir.graph import Graph, Op
from ipubuild.ir.package.contents import Host, Port, Probe
from ipubuild.ir.program import Program
from ipubuild.ir.program_plan import Binding, ProgramPlan
from ipubuild.support.arrays import Ints


class Ports(NamedTuple):
    graph: Graph
    program: Program
    address: Ints

    def host(self, program_plan: ProgramPlan) -> Host:
        written = [self._written(binding) for binding in program_plan.writes]
        weights, inputs = (
            tuple(port for port in written if self.graph.nodes[port.index].op in ops)
            for ops in ((Op.WEIGHT, Op.STATE), (Op.INPUT,))
        )
        return Host(program_plan.tile_count, weights, inputs, tuple(map(self._read, program_plan.reads)))

    def probes(self, program_plan: ProgramPlan) -> tuple[Probe, ...]:
        return tuple(
            Probe(result.producer, self._port(Binding(node, result.view, result.layout, result.buffer), node))
            for node, result in sorted(program_plan.results.items())
            if result.producer is not None
        )

    def _written(self, binding: Binding) -> Port:
        node, port = self.graph.nodes[binding.which], self._port(binding, binding.which)
        if node.op != Op.EACH:
            return port
        return dataclasses.replace(
            port, index=node.operands[0], iterations=self.graph.nodes[node.operands[0]].type.shape[0]
        )

    def _read(self, binding: Binding) -> Port:
        node = self.graph.outputs[binding.which]
        output, port = self.graph.nodes[node], self._port(binding, node)
        return dataclasses.replace(port, iterations=output.type.shape[0]) if output.op == Op.STACK else port

    def _port(self, binding: Binding, node: int) -> Port:
        tensor, layout = self.graph.nodes[node].type, binding.layout
        tile, block, first, size = layout.shards
        boxes = map(layout.by_block, ("start", "stop", "extent"))
        places = self.address[binding.buffer, tile], self.program.stride_bytes(binding.buffer)[tile]
        arrays = (array.astype(np.int32) for array in (*boxes, block, first, size, tile, *places))
        digits = layout.layout.order.digits(len(layout.shape))
        return Port(binding.which, binding.view, tensor.precision, tensor.scale, 0, digits, *arrays)
