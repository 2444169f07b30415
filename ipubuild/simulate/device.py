"""A simulated chip. It runs a package's kernel calls and the byte moves that its rows perform, nothing else."""

from collections.abc import Callable

from ipubuild.arrays import Array
from ipubuild.engine.step import step
from ipubuild.exchange.moves import Moves
from ipubuild.graph.views import Shape
from ipubuild.package.contents import CodeStep, Host, Weights
from ipubuild.simulate.host import read_port, write_port
from ipubuild.simulate.kernels import execute
from ipubuild.simulate.sram import Sram
from ipubuild.simulate.tensors import Tensors

Source = Callable[[int, Shape], Array]
"""Gives a tensor's values, by its node and shape."""


class Device:
    def __init__(self, host: Host, calls: tuple[CodeStep, ...], moves: tuple[Moves, ...], weights: Source) -> None:
        exchanges = iter(moves)
        self._program = [(it, next(exchanges) if it.exchanges else None) for it in calls]
        self._host, self._first_call = host, True
        self.sram = Sram(host.tile_count)
        for port in host.weights:
            write_port(self.sram, port, weights(port.index, port.view.base))

    def call(self, inputs: Source) -> tuple[Array, ...]:
        sram = self.sram
        for port in self._host.inputs:
            write_port(sram, port, inputs(port.index, port.view.base))
        for code_step, moves in self._program:
            for _ in range(code_step.iterations or self._first_call):
                for calls in code_step.calls:
                    execute(sram, calls)
                if moves:
                    target = sram.position(moves.target_tile, moves.target_address)
                    sram.copy(target, sram.position(moves.source_tile, moves.source_address), moves.size_bytes)
        self._first_call = False
        return tuple(read_port(sram, port) for port in self._host.outputs)


@step(layer="simulate")
def simulate(
    host: Host,
    calls: tuple[CodeStep, ...],
    moves: tuple[Moves, ...],
    weights: Weights,
    supplied: dict[int, Array],
    call_count: int,
) -> tuple[tuple[Array, ...], ...]:
    """The outputs of some calls in a row. Tensors that are not `supplied` take the package's values."""
    device = Device(host, calls, moves, Tensors(weights, supplied).weight)
    return tuple(device.call(Tensors(weights, supplied, call).input) for call in range(call_count))
