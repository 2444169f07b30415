"""Validation's wiring: outputs from the simulator, another machine or a file, set against a reference."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ipubuild.driver.playing import play_package
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.validation_log import Findings, validation_log
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Op
from ipubuild.ir.image import machine_code_of
from ipubuild.ir.package.contents import Contents
from ipubuild.support.arrays import Array
from ipubuild.support.errors import CheckError, InputError
from ipubuild.verify.checkpoints import checkpoints
from ipubuild.verify.simulate.call_tensors import CallTensors, NamedArrays, call_tensors, named_outputs, output_nodes
from ipubuild.verify.simulate.device import simulate
from ipubuild.verify.verdict import Outputs, compare, expect

MAX_KEPT_BYTES = 512 << 20
"""For the inputs and outputs of all calls, as F32."""


Supplied = tuple[dict[int, Array], ...]
"""By call and node: the tensors that do not take the package's values."""


class Execution(NamedTuple):
    outputs: Outputs
    findings: Findings


class Machine(Protocol):
    """Something that runs a package's machine code, in place of the simulator."""

    def findings(self) -> Findings:
        """What a log says of this machine, even if the run fails."""

    def execute(self, run: Run, contents: Contents, supplied: Supplied, label: str) -> Execution:
        """Some calls in a row. Raises `CheckError` if they do not finish."""


class DeviceRun(NamedTuple):
    """One call that happened elsewhere."""

    backend: str
    outputs: tuple[Array, ...]
    cycles: int | None


class Validation:
    def __init__(
        self,
        contents: Contents,
        digest: str,
        given: NamedArrays | None,
        settings: Settings,
        original: Path | None,
        label: str,
    ) -> None:
        """`original` is the ONNX file of an imported model, unless it is to be looked for."""
        self._contents, self._digest, self._given, self._label = contents, digest, given, label
        self._how, self._calls_place = settings.params.validation, settings.place("validate", "calls")
        self._tolerance = contents.tolerance._replace(**self._how.model_dump(exclude={"calls"}, exclude_none=True))
        self._sections = {name: refer(getattr(contents, name)) for name in ("graph", "probes", "host", "calls")}
        self._weights = refer(contents.weights)
        self._files = None
        if contents.source or original:
            from ipubuild.driver.original import original_files

            self._files = original_files(contents.source, original, settings.models.values())

    def simulated(self, run: Run, *, trace: bool = False) -> dict[str, Any]:
        """Check and simulate the package. Returns the log, to which `trace` adds checkpoints."""
        package, label, findings = self._sections, self._label, Findings()
        tensors, supplied = self._tensors()
        try:
            moves, findings.broken_rule = play_package(run, self._contents, label)
            program = package["host"], package["calls"], moves, self._weights
        except CheckError as error:
            findings.broken_rule = str(error)
        else:
            sides: list[Callable[[], Any]] = [
                lambda: self._expected(run, tensors.named, supplied),
                lambda: run.load(run.call(simulate, *program, supplied, label=label)),
            ]
            expected, simulation = run.map(lambda side: side(), sides)
            findings.clipped, findings.overflows = simulation.clipped, simulation.overflows
            findings.verdicts = self._verdicts(run, tensors, simulation.outputs, expected)
            if trace:
                traced = run.call(checkpoints, package["graph"], package["probes"], *program, supplied[0], label=label)
                findings.checkpoints = run.load(traced)
        return self._logged(run, tensors.named[0], findings)

    def executed(self, run: Run, machine: Machine) -> dict[str, Any]:
        """Have a machine run the package. Returns the log."""
        machine_code_of(self._contents)
        tensors, supplied = self._tensors()
        expected = self._expected(run, tensors.named, supplied)
        try:
            outputs, findings = machine.execute(run, self._contents, tensors.supplied, self._label)
        except CheckError as error:
            findings = machine.findings()
            findings.broken_rule = str(error)
        else:
            findings.verdicts = self._verdicts(run, tensors, outputs, expected)
        return self._logged(run, tensors.named[0], findings)

    def of_device(self, run: Run, device: DeviceRun) -> dict[str, Any]:
        tensors = call_tensors(self._contents, self._given, 1)
        expected = self._expected(run, tensors.named, tuple(map(refer, tensors.supplied)))
        verdicts = compare(output_nodes(self._contents), (device.outputs,), expected, self._tolerance)
        for verdict, output in zip(verdicts, device.outputs, strict=True):
            verdict["digest"] = refer(output).digest
        return self._logged(run, tensors.named[0], Findings(device.backend, device.cycles, verdicts=verdicts))

    def _tensors(self) -> tuple[CallTensors, tuple[Ref[Any], ...]]:
        """The tensors of all calls, and references to those that are supplied."""
        if self._how.calls > (most := _most_calls(self._contents)):
            raise InputError(
                f"{self._calls_place}: validate.calls is {self._how.calls}, but the inputs and "
                f"outputs of all calls may take {MAX_KEPT_BYTES >> 20} MiB; give at most {most} for this model"
            )
        tensors = call_tensors(self._contents, self._given, self._how.calls)
        if self._given:  # What the user gave serves every call, and may hold all the weights.
            return tensors, (refer(tensors.supplied[0]),) * self._how.calls
        return tensors, tuple(map(refer, tensors.supplied))

    def _verdicts(self, run: Run, tensors: CallTensors, results: Outputs, expected: Outputs) -> list[dict[str, Any]]:
        """A tail can turn a rounding into another index. It passes if only the chip's rounding stands between."""
        verdicts, nodes = self._judged(tensors, results, expected), output_nodes(self._contents)
        tail = self._contents.graph.tail()
        if any(not verdict["passed"] and nodes[verdict["output"]] in tail for verdict in verdicts):
            supplied = tuple(map(refer, tensors.supplied))
            exact = run.load(run.call(expect, self._sections["graph"], self._weights, supplied, label=self._label))
            near = all(x["passed"] for x in compare(self._contents.names.outputs, results, exact, self._tolerance))
            for verdict, unrounded in zip(verdicts, self._judged(tensors, exact, expected), strict=True):
                if near and unrounded["passed"] and not verdict["passed"] and nodes[verdict["output"]] in tail:
                    verdict |= {"passed": True, "near_ties": True}
        return verdicts

    def _judged(self, tensors: CallTensors, results: Outputs, expected: Outputs) -> list[dict[str, Any]]:
        calls = zip(tensors.named, results, strict=True)
        outputs = tuple(tuple(named_outputs(self._contents, *call).values()) for call in calls)
        return compare(output_nodes(self._contents), outputs, expected, self._tolerance)

    def _expected(self, run: Run, named: tuple[dict[str, Array], ...], supplied: tuple[Ref[Any], ...]) -> Outputs:
        if not self._files:
            return run.load(run.call(expect, self._sections["graph"], self._weights, supplied, label=self._label))
        from ipubuild.frontend.onnx.importer import expect_from_onnxruntime

        assert self._contents.source
        outputs, state = tuple(output_nodes(self._contents)), self._contents.source.state
        return run.load(run.call(expect_from_onnxruntime, self._files, outputs, named, state, label=self._label))

    def _logged(self, run: Run, named: dict[str, Array], findings: Findings) -> dict[str, Any]:
        log = validation_log(self._contents, self._digest, named if self._given else {}, self._tolerance, findings)
        stored = run.store.put(refer(log))[0]
        run.record("validation", package=self._digest, backend=log["backend"], passed=log["passed"], object=stored)
        return log


def _most_calls(contents: Contents) -> int:
    """Any model may have two, since only a second call shows what the first one spoils."""
    graph = contents.graph
    kept = [node for node in graph.nodes if node.op == Op.INPUT] + [graph.nodes[index] for index in graph.outputs]
    call_bytes = 4 * sum(math.prod(node.type.shape) for node in kept)
    return max(MAX_KEPT_BYTES // max(call_bytes, 1), 2)
