"""From partitioned terms to a graph and its front."""

import re
from collections.abc import Mapping

import numpy as np

from ipubuild.frontend.builder import GraphBuilder
from ipubuild.frontend.draft import Value
from ipubuild.frontend.onnx.host_side import HostSide, fingerprint_of
from ipubuild.frontend.onnx.partition import Partition, is_computed
from ipubuild.frontend.onnx.reader import Port
from ipubuild.frontend.onnx.terms import VIEWS, Term
from ipubuild.ir.data import stored_as
from ipubuild.ir.graph import BINARY_OPS
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision

_F16_SMALLEST, _F16_SMALLEST_FACTOR = 2.0**-24, 2.0**-17
"""Below the second, F16 has fewer than eight bits for a number."""


class Lowering:
    def __init__(self, partition: Partition, inputs: Mapping[str, Port], precision: Precision) -> None:
        self.graph, self.host = GraphBuilder(), HostSide(inputs, precision)
        self.feeds: dict[int, Value] = {}
        """By host step, in the order of the graph's inputs."""
        self.reductions: set[str] = set()
        """The GEMMs that only add up."""
        self._precision, self._names = precision, set[str]()
        self._values: dict[Term, Value] = {}
        self._shared: dict[object, Value] = {}
        for term in partition.terms:
            if is_computed(term):
                operands = [self.value(it, term, n) for n, it in enumerate(partition.operands(term))]
                self._values[term] = self._computed(term, self._name(term), *operands)

    def value(self, term: Term, reader: Term | None = None, position: int = 0) -> Value:
        if term.value is not None:
            return self._weight(term, term.value, reader, position)
        if term in self._values:
            return self._values[term]
        if (step := self.host.step_of(term)) not in self.feeds:
            self.feeds[step] = self.graph.input(self._name(term), term.shape, self._precision)
        return self.feeds[step]

    def _weight(self, term: Term, values: Array, reader: Term | None, position: int) -> Value:
        """Exporters merge initializers that happen to be equal, so only matrices and masks are ever shared."""
        op, identity = reader.op if reader else "", object()
        if op == "attention" and position == 3:
            identity = fingerprint_of(values)
        elif sum(n > 1 for n in values.shape) > 1:
            identity = term, op in BINARY_OPS
        if identity not in self._shared:
            name = self._name(term)
            if reader and op in BINARY_OPS:
                values = self._as_row(values, reader, position, name)
            self._shared[identity] = self.graph.weight(name, stored_as(values, self._precision, name), self._precision)
        return self._shared[identity]

    def _as_row(self, values: Array, reader: Term, position: int, name: str) -> Array:
        """The kernels for rows are the quickest, so a number is written out as one."""
        if values.size > 1:
            return values
        number = float(values.flat[0])
        if self._precision is Precision.F16 and 0 < abs(number) < _F16_SMALLEST_FACTOR:
            if reader.op in ("multiply", "divide"):
                raise InputError(f"{name} is {number:g}, which f16 cannot scale by; use `precision: f32`")
            number = np.copysign(max(abs(number), _F16_SMALLEST), number)  # An epsilon must not become 0.
        lone = reader.operands[1 - position].shape != reader.shape
        return np.full(values.shape if lone else reader.shape[-1:], number)

    def _computed(self, term: Term, name: str, x: Value, *rest: Value) -> Value:
        graph = self.graph
        match term.op:
            case "reshape":
                return graph.reshape(x, term.shape, name)
            case "transpose":
                return graph.transpose(x, term.arguments, name)
            case "broadcast":
                return graph.broadcast(x, term.shape, name)
            case "slice":
                axis = next(it for it in range(term.rank) if term.shape[it] != x.shape[it])
                return graph.slice(x, axis, term.arguments[axis], term.arguments[axis] + term.shape[axis], name)
            case "concat":
                return graph.concat([x, *rest], term.arguments[0], name)
            case "matmul" | "reduce":
                self.reductions |= {name} if term.op == "reduce" else set()
                return graph.gemm(x, rest[0], name)
            case "layer_norm":
                return graph.layer_norm(x, rest[0], rest[1], term.number, name)
            case "row_softmax" | "attention":
                # Their kernels exist in F16 only.
                first, *others = (graph.cast(it, "f16", self._fresh(f"{name}/in")) for it in (x, *rest))
                if others:
                    result = graph.attention(first, others[0], others[1], name, mask=next(iter(others[2:]), None))
                else:
                    result = graph.softmax(first, name)
                return graph.cast(result, self._precision, self._fresh(f"{name}/out"))
        return graph.pointwise(term.op, x, *rest, name=name)

    def _name(self, term: Term) -> str:
        """The node's own name goes to the first of its terms that is no view."""
        name = re.sub(r"[^!-~]", "_", term.origin.name if term.origin else "") or term.op
        taken = name in self._names or (term.op in VIEWS and term.origin and term.origin.kind.lower() != term.op)
        return self._fresh(f"{name}/{term.op}" if taken else name)

    def _fresh(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._names:
            name, count = f"{wanted}_{count + 1}", count + 1
        self._names.add(name)
        return name
