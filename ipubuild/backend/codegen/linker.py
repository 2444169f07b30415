"""All of a program's code but its rows: how much room it needs on each tile, and then its words."""

import dataclasses

import numpy as np

from ipubuild.backend.codegen.control import ControlPrograms
from ipubuild.backend.codegen.descriptors import Descriptors
from ipubuild.backend.codegen.host import HostCode, host_routine
from ipubuild.backend.codegen.runtime import HOST_ROUTINE, Entry, runtime
from ipubuild.backend.codegen.writer import Writer
from ipubuild.backend.ports import Ports
from ipubuild.engine.encoding import Ref, refer
from ipubuild.engine.step import step
from ipubuild.ir.buffers import CodeRoom
from ipubuild.ir.code import CODE_ALIGNMENT, Code
from ipubuild.ir.graph import Graph
from ipubuild.ir.host_transfers import HostTransfers
from ipubuild.ir.machine_code import Block, CodeLayout, MachineCode, Routine
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import Program
from ipubuild.ir.program_plan import ProgramPlan
from ipubuild.kernels import abi
from ipubuild.support.arrays import Ints, round_up
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES

_DATA_ALIGNMENT = 32


class _ExecutableMemory:
    """Code goes in the first element while that has room, and otherwise at the top of standard memory."""

    def __init__(self) -> None:
        self._low, self.high = np.full(MAX_TILES, memory.ENTRY), np.full(MAX_TILES, memory.CODE_END)

    def take(self, size_bytes: Ints | int) -> Ints:
        size_bytes = round_up(size_bytes, CODE_ALIGNMENT)
        fits = self._low + size_bytes <= memory.FIRST_CODE_END
        self.high = self.high - size_bytes * ~fits
        address = np.where(fits, self._low, self.high)
        self._low = self._low + size_bytes * fits
        return np.asarray(address * (size_bytes > 0), np.int32)


@step(layer="place")
def lay_out_code(
    graph: Graph, output_order: tuple[int, ...], program_plan: ProgramPlan, program: Program, kernels: tuple[Code, ...]
) -> tuple[Ref[CodeLayout], Ref[CodeRoom]]:
    """`kernels` answer `program.variants()`. The code is written once here, with no addresses, to learn its size."""
    tile_count, nowhere = program.tile_count, np.zeros(MAX_TILES, np.int32)
    # Buffers that come to share an address may share descriptors too, so here they all lie far apart.
    unplaced = np.outer(np.arange(len(program_plan.buffers)) * memory.SRAM_END, np.ones(tile_count, np.int64))
    host, descriptors = (
        _host_code(graph, output_order, program_plan, program, 0 * unplaced),
        Descriptors(program, unplaced, nowhere),
    )
    control = ControlPrograms(program, descriptors, dict.fromkeys(program.variants(), nowhere), nowhere)

    callers = {variant: np.zeros(MAX_TILES, bool) for variant in program.variants()}
    for launch in (launch for program_step in program.steps for launch in program_step.launches):
        callers[launch.calls.variant][launch.calls.tile] = True
    executable = _ExecutableMemory()
    routines = [Routine(name, code, executable.take(code.size_bytes)) for name, code in _common_routines().items()]
    for (variant, tiles), code in zip(callers.items(), kernels, strict=True):
        routines.append(Routine(variant.label, code, executable.take(code.size_bytes * tiles)))
    control_address = executable.take(4 * control.writer.length[_program_of_tile(tile_count)])
    host_programs = executable.take(host.program_bytes)
    layout = CodeLayout(tuple(routines), control_address, host_programs, host.table_bytes)
    data_bytes = round_up(host.table_bytes[:tile_count] + 4 * descriptors.writer.length, _DATA_ALIGNMENT)
    return refer(layout), refer(CodeRoom((memory.CODE_END - executable.high)[:tile_count], data_bytes))


@step(layer="codegen")
def generate(
    graph: Graph,
    output_order: tuple[int, ...],
    program_plan: ProgramPlan,
    program: Program,
    layout: CodeLayout,
    placement: Placement,
) -> MachineCode:
    tile_count, program_of_tile = program.tile_count, _program_of_tile(program.tile_count)
    data_address = np.full(MAX_TILES, memory.DATA_START, np.int32)
    data_address[:tile_count] = placement.constants_address
    descriptor_address = data_address + layout.host_table_bytes
    descriptors = Descriptors(program, placement.address, descriptor_address)
    _, transferring, *kernels = layout.routines
    kernel_address = {variant: kernel.address for variant, kernel in zip(program.variants(), kernels, strict=True)}
    control = ControlPrograms(program, descriptors, kernel_address, layout.control_address)
    host = _host_code(graph, output_order, program_plan, program, placement.address)
    directory = {
        Entry.TILE: np.arange(MAX_TILES),
        Entry.FIRST_CALL_STEPS: layout.control_address,
        Entry.STEPS: layout.control_address + control.entry_offset[program_of_tile],
        Entry.WEIGHTS: data_address + host.weights_offset,
        Entry.INPUTS: data_address + host.inputs_offset,
        Entry.OUTPUTS: data_address + host.outputs_offset,
    }
    blocks = (
        _runtime_state(np.stack([directory[entry] for entry in Entry], axis=1)),
        descriptors.writer.block("descriptors", descriptor_address, executable=False),
        *host.blocks(layout.host_program_address, data_address),
    )
    return MachineCode(
        layout.routines,
        control.writer.block("control", layout.control_address, executable=True, like=program_of_tile),
        blocks,
        tuple(control.exchanges),
        tuple(control.repeats),
        {abi.SCRATCH: memory.SCRATCH, HOST_ROUTINE: int(transferring.address[0])},
    )


def _common_routines() -> dict[str, Code]:
    return {"runtime": runtime(), "host routine": host_routine()}


def _program_of_tile(tile_count: int) -> Ints:
    return np.minimum(np.arange(MAX_TILES), tile_count)


def _host_code(
    graph: Graph, output_order: tuple[int, ...], program_plan: ProgramPlan, program: Program, address: Ints
) -> HostCode:
    """`output_order` has the model's position for each of the planner's outputs."""
    reads = tuple(sorted(program_plan.reads, key=lambda binding: output_order[binding.which]))
    return HostCode(
        HostTransfers.of(Ports(graph, program, address).host(dataclasses.replace(program_plan, reads=reads)))
    )


def _runtime_state(directory: Ints) -> Block:
    """Zeros, and then the directory."""
    writer, tiles = Writer(MAX_TILES), np.arange(MAX_TILES)
    writer.append(tiles, np.zeros((memory.DIRECTORY - memory.COMPLETION) // 4, np.uint32))
    writer.append(tiles, directory)
    return writer.block("runtime state", np.full(MAX_TILES, memory.COMPLETION), executable=False)
