"""Terms that the host computes become the steps of a front."""

from collections.abc import Mapping

import numpy as np

from ipubuild.engine.encoding import digest
from ipubuild.frontend.onnx.reader import Port
from ipubuild.frontend.onnx.terms import Term, in_order
from ipubuild.ir.data import stored_as
from ipubuild.ir.front import CONSTANT, INPUT, HostStep
from ipubuild.support.arrays import Array
from ipubuild.target.precision import Precision


def fingerprint_of(values: Array) -> tuple[object, ...]:
    return values.shape, values.dtype.name, digest(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


class HostSide:
    """Equal steps are made once: exporters often prepare the same mask again in each layer."""

    def __init__(self, inputs: Mapping[str, Port], precision: Precision) -> None:
        self.steps = [HostStep(name, INPUT, (), it.term.shape, it.dtype) for name, it in inputs.items()]
        self.constants: dict[int, Array] = {}
        self._precision = precision
        self._by_term = {it.term: index for index, it in enumerate(inputs.values())}
        self._by_content: dict[tuple[object, ...], int] = {}

    def step_of(self, root: Term) -> int:
        for term in in_order([root], lambda it: [] if it in self._by_term else it.operands):
            if term not in self._by_term:
                self._by_term[term] = self._add(term)
        return self._by_term[root]

    def _add(self, term: Term) -> int:
        operands, name = tuple(self._by_term[it] for it in term.operands), term.origin.name if term.origin else term.op
        step = HostStep(name, term.op, operands, term.shape, term.dtype, term.arguments)
        content = step[1:] if term.value is None else fingerprint_of(term.value)
        if content not in self._by_content:
            self._by_content[content] = len(self.steps)
            if term.value is not None:
                self.constants[len(self.steps)] = term.value
                step = step._replace(function=CONSTANT, dtype=term.value.dtype.name)
            if term.op == "look_up":
                self._narrow(operands[0])
            self.steps.append(step)
        return self._by_content[content]

    def _narrow(self, table: int) -> None:
        """Its rows go to the chip, so more digits would only make the package larger."""
        self.constants[table] = stored_as(self.constants[table], self._precision, self.steps[table].name)
        self.steps[table] = self.steps[table]._replace(dtype=self.constants[table].dtype.name)
