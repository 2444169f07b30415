"""Finding the first operator whose result is wrong.

The device and the reference run side by side, and each operator of the reference is given the device's own
operands. So rounding does not build up along the way, and an operator is blamed only for its own error.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.data import rounded
from ipubuild.ir.graph import Graph, TensorType
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.package.contents import CodeStep, Host, Probe, Weights
from ipubuild.support.arrays import Array
from ipubuild.target.precision import FP8_LARGEST, Precision
from ipubuild.verify.reference import Reference
from ipubuild.verify.simulate.device import Device
from ipubuild.verify.simulate.host import read_port, tiles_of
from ipubuild.verify.simulate.tensors import Tensors

SHARE_OF_RMS, SHARE_OF_VALUE = 0.03, 0.07
"""An element may be off by these, added. The second covers FP8's rounding."""


class _WrongError(Exception):
    """Carries the finding."""


@step(layer="validate")
def checkpoints(
    graph: Graph,
    probes: tuple[Probe, ...],
    host: Host,
    calls: tuple[CodeStep, ...],
    moves: tuple[DecodedTransfers, ...],
    weights: Weights,
    supplied: dict[int, Array],
) -> dict[str, Any]:
    """How many results of the first call were compared, and the first that is wrong."""
    tensors = Tensors(weights, {node: rounded(it, graph.nodes[node].type) for node, it in supplied.items()})
    ports = {probe.port.index: probe.port for probe in probes}
    results, waiting = _results(Device(host, calls, moves, tensors), tensors, probes, calls), {}
    compared = 0

    def observe(node: int, iteration: int, wanted: Array) -> Array:
        nonlocal compared
        if node not in ports:
            return wanted
        while (node, iteration) not in waiting:
            key, value = next(results)
            waiting[key] = value
        got: Array = waiting.pop((node, iteration))
        compared += 1
        wrong = _wrong(got, wanted, graph.nodes[node].type)
        if wrong.any():
            element = np.unravel_index(wrong.argmax(), wrong.shape)
            place = {
                "node": node,
                "iteration": iteration,
                "tile": int(np.nan_to_num(tiles_of(ports[node])[element], nan=-1)),
            }
            values = {
                "got": f"{got[element]:.5g}",
                "wanted": f"{wanted[element]:.5g}",
                "wrong_elements": int(wrong.sum()),
            }
            raise _WrongError({**place, "element": list(map(int, element)), **values})
        return got

    def as_on_device(node: int, iteration: int | None) -> Array:
        """A package keeps a weight's given values, which have more digits than FP8."""
        return rounded(tensors.source(graph)(node, iteration), graph.nodes[node].type)

    try:
        Reference(graph, observe)(as_on_device)
    except _WrongError as finding:
        return {"compared": compared, "first_wrong": finding.args[0]}
    return {"compared": compared, "first_wrong": None}


def _results(
    device: Device, tensors: Tensors, probes: tuple[Probe, ...], calls: tuple[CodeStep, ...]
) -> Iterator[tuple[tuple[int, int], Array]]:
    last_batch = {batch.node: batch for code_step in calls for batch in code_step.batches}
    ports = {probe.producer: probe.port for probe in probes}
    for batch, iteration in device.trace(tensors):
        if batch is last_batch[batch.node] and batch.node in ports:
            yield (ports[batch.node].index, iteration), read_port(device.sram, ports[batch.node])


def _wrong(got: Array, wanted: Array, tensor: TensorType) -> Array:
    smallest_step = 2.0 ** (tensor.scale - 10) if tensor.precision is Precision.FP8 else 2.0**-22
    if tensor.precision is Precision.FP8:
        wanted = np.clip(wanted, -FP8_LARGEST * 2.0**tensor.scale, FP8_LARGEST * 2.0**tensor.scale)
    rms = np.sqrt(np.mean(np.square(wanted, dtype=np.float64)))
    return np.asarray(~(np.abs(got - wanted) <= SHARE_OF_RMS * rms + SHARE_OF_VALUE * np.abs(wanted) + smallest_step))
