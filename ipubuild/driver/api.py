"""Compiling and running from Python."""

import numbers
import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ipubuild.driver import pipeline
from ipubuild.driver.playing import moves_to_run
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import load_settings, overrides_from
from ipubuild.driver.settings.plan_file import plan_text
from ipubuild.driver.settings.request import Request
from ipubuild.driver.validating import Validation
from ipubuild.driver.validation_log import overflow_warning
from ipubuild.engine.encoding import digest
from ipubuild.engine.run import Run
from ipubuild.engine.store.files import write_atomically
from ipubuild.ir.graph import Op
from ipubuild.ir.model import Model
from ipubuild.ir.package.container import read_package, unpack, version_of
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.topology import MAX_TILES
from ipubuild.verify.simulate.call_tensors import NamedArrays, named_outputs
from ipubuild.verify.simulate.device import Device
from ipubuild.verify.simulate.host_nodes import HostNodes
from ipubuild.verify.simulate.state import given_state
from ipubuild.verify.simulate.tensors import Tensors, by_node

PathLike = str | os.PathLike[str]


def compile(
    model: Model,
    tiles: int = MAX_TILES,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    plan: PathLike | None = None,
    cache: PathLike | None = None,
) -> "Package":
    """Compile and check a model.

    `settings` has the dotted keys of params.yaml, such as `search.pairing`. `seed` chooses the values of
    `Random` tensors, and `plan` is a plan file to replay.
    """
    if not isinstance(model, Model):
        raise InputError(f"compile() got a {type(model).__name__}; give it what GraphBuilder.finish() returns")
    if not isinstance(tiles, numbers.Integral) or not 1 <= tiles <= MAX_TILES:
        raise InputError(f"tiles is {tiles!r}; give a whole number from 1 to {MAX_TILES}")
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed!r}; give a whole number from 0 up")
    loaded = load_settings(None, overrides_from(settings or {}))
    request = Request("the model", int(tiles), int(seed), loaded, Path(plan) if plan else None)
    with Run(project.cache_folder(cache), "compile", loaded.resolved(), project.default_jobs()) as run:
        package = pipeline.build(run, request, model.refs()).package
        assert package
        return Package(run.load(package.file), "the package", cache)


def load(path: PathLike, *, cache: PathLike | None = None) -> "Package":
    """Open a package file."""
    return Package(read_package(Path(path)), str(path), cache)


class Package:
    """A compiled model. Get one from `compile` or `load`."""

    def __init__(self, data: bytes, where: str, cache: PathLike | None) -> None:
        self._data, self._where, self._cache = data, where, cache
        self._contents = unpack(data, where)

    @cached_property
    def digest(self) -> str:
        return digest(self._data)

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds. Cycles are modelled."""
        return metrics_of(self._contents)

    @property
    def plan(self) -> str:
        """The text of its plan file."""
        planned = self._contents.graph, self._contents.names, self._contents.notes
        return plan_text(*planned, version=1) if version_of(self._data) == 1 else plan_text(*planned)

    def save(self, path: PathLike) -> None:
        write_atomically(Path(path), self._data)

    def start(self, weights: Mapping[str, ArrayLike] | None = None) -> "Simulator":
        """Load the package onto a simulated chip. `weights` replaces some of its weights, by name."""
        return Simulator(self, {} if weights is None else weights)

    def validate(
        self,
        tensors: Mapping[str, ArrayLike] | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        checkpoints: bool = False,
        model: PathLike | None = None,
    ) -> dict[str, Any]:
        """Simulate, compare with the reference, and return the validation log. See its `passed`.

        `model` is the ONNX file that an imported package came from.
        """
        loaded, original = load_settings(None, overrides_from(settings or {})), Path(model) if model else None
        given = None if tensors is None else NamedArrays(tensors, "validate()")
        validation = Validation(self._contents, self.digest, given, loaded, original, self._where)
        with self._run("validate") as run:
            return validation.simulated(run, trace=checkpoints)

    def _run(self, command: str) -> Run:
        return Run(project.cache_folder(self._cache), command)


class Simulator:
    """A simulated chip with a package loaded. Weights, cached values and state stay on it between calls."""

    def __init__(self, package: Package, weights: Mapping[str, ArrayLike]) -> None:
        self._contents = contents = package._contents
        if contents.source and weights:
            raise InputError("start(): an imported model's weights cannot be replaced; build the other file")
        tensors = Tensors(contents.weights, self._named(weights, Op.WEIGHT, "start()"))
        with package._run("start") as run:
            moves = moves_to_run(run, contents, package._where)
        self._device = Device(contents.host, contents.calls, moves, tensors)

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> dict[str, Array]:
        """Bind the inputs by name, run one call, and return the outputs as F32, or in an ONNX file's types."""
        inputs = {} if inputs is None else inputs
        if self._contents.source:
            given, bound = self._through_host({**inputs, **named} if isinstance(inputs, Mapping) else inputs)
        else:
            given, bound = {}, self._named(inputs, Op.INPUT, "the call") | self._named(named, Op.INPUT, "the call")
        for port in self._contents.host.inputs:
            if port.index not in bound:
                raise InputError(
                    f"the call: input {self._contents.names.nodes[port.index]} is missing; bind it by name"
                )
        results = self._device.call(Tensors(self._contents.weights, bound))
        if self._device.overflows:
            message = overflow_warning(self._device.overflows, self._contents.names)
            self._device.overflows.clear()
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return named_outputs(self._contents, given, results)

    def _through_host(self, arrays: Mapping[str, ArrayLike]) -> tuple[dict[str, Array], dict[int, Array]]:
        """The model's inputs, and the chip's. Any state that is given is set, unless something is refused."""
        contents, where = self._contents, "the call"
        assert contents.source
        host = HostNodes(contents.graph, contents.names, contents.weights.data, contents.source.state)
        inputs = host.checked_inputs(arrays, where)
        bound, state = host.feeds(inputs, where), list(given_state(contents.graph, contents.names, inputs, where))
        for value in state:
            self._device.set_state(*value)
        return inputs, bound

    def _named(self, arrays: Mapping[str, ArrayLike], op: str, where: str) -> dict[int, Array]:
        return by_node(arrays, self._contents.graph, self._contents.names, where, frozenset({op}))
