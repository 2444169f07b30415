"""A simulated chip. It runs a package's kernel calls and the byte moves that its rows perform, nothing else."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from ipubuild.engine.step import step
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.package.contents import Batch, CodeStep, Host, Port, Weights
from ipubuild.support.arrays import Array
from ipubuild.verify.simulate.host import read_port, write_port
from ipubuild.verify.simulate.kernels import execute
from ipubuild.verify.simulate.sram import Sram
from ipubuild.verify.simulate.tensors import Tensors
from ipubuild.verify.simulate.threads import on_threads


class _Superstep(NamedTuple):
    code: CodeStep
    transfers: DecodedTransfers | None


class Device:
    def __init__(
        self, host: Host, calls: tuple[CodeStep, ...], moves: tuple[DecodedTransfers, ...], tensors: Tensors
    ) -> None:
        exchanges = iter(moves)
        self._program = [_Superstep(code, next(exchanges) if code.exchanges else None) for code in calls]
        self._host, self._first_call = host, True
        self.sram = Sram(host.tile_count)
        self.clipped: Counter[int] = Counter()
        """By node: how many values were too large for FP8."""
        self.overflows: Counter[int] = Counter()
        """By node, in the order of their first overflow: how many infinities came of finite values."""
        self._write(host.weights, tensors, varies=False)

    def call(self, tensors: Tensors) -> tuple[Array, ...]:
        for _ in self.trace(tensors):
            pass
        return tuple(read_port(self.sram, port) for port in self._host.outputs)

    def set_state(self, node: int, iteration: int | None, values: Array) -> None:
        for port in self._host.weights:
            if port.index == node:
                write_port(self.sram, port, values, iteration)

    def trace(self, tensors: Tensors) -> Iterator[tuple[Batch, int]]:
        """Run one call, pausing after each batch of kernel calls with the iteration that it ran in."""
        self._write(self._host.inputs, tensors, varies=True)
        first_call, self._first_call = self._first_call, False
        for loop_context, group in itertools.groupby(self._program, lambda superstep: superstep.code.loop_context):
            body = list(group)
            for iteration in range(loop_context.iterations if first_call else loop_context.per_call):
                for code_step, transfers in body:
                    for batch in code_step.batches:
                        execute(self.sram, batch.during(iteration))
                        self._charge_counts(batch.node)
                        yield batch, iteration
                    if transfers:
                        self._move(transfers, iteration)

    def _write(self, ports: tuple[Port, ...], tensors: Tensors, *, varies: bool) -> None:
        def write(port: Port, sram: Sram, iteration: int | None) -> None:
            write_port(sram, port, tensors.values(port.index, port.tensor, iteration, varies=varies), iteration)

        for port in ports:
            on_threads(self.sram, partial(write, port), list(range(port.iterations)) if port.iterations else [None])
            self._charge_counts(port.index)

    def _move(self, transfers: DecodedTransfers, iteration: int) -> None:
        moves, sram = transfers.moves, self.sram
        source = sram.position(moves.source_tile, moves.source_address + iteration * transfers.stride_bytes)
        sram.copy(sram.position(moves.target_tile, moves.target_address), source, moves.size_bytes)

    def _charge_counts(self, node: int) -> None:
        if self.sram.clipped:
            self.clipped[node] += self.sram.clipped
            self.sram.clipped = 0
        if self.sram.overflows:
            self.overflows[node] += self.sram.overflows
            self.sram.overflows = 0


class Simulation(NamedTuple):
    outputs: tuple[tuple[Array, ...], ...]
    """By call."""
    clipped: dict[int, int]
    overflows: dict[int, int]


@step(layer="simulate")
def simulate(
    host: Host,
    calls: tuple[CodeStep, ...],
    moves: tuple[DecodedTransfers, ...],
    weights: Weights,
    supplied: tuple[dict[int, Array], ...],
) -> Simulation:
    """Some calls in a row. Tensors that are not `supplied` for a call take the package's values."""
    device = Device(host, calls, moves, Tensors(weights, supplied[0]))
    outputs = tuple(device.call(Tensors(weights, bound, call)) for call, bound in enumerate(supplied))
    return Simulation(outputs, dict(device.clipped), dict(device.overflows))
