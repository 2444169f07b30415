"""Whether a package's contents make sense at all: every index in range, and every byte inside the SRAM.

Checksums catch accidents. This catches a package that was written wrongly, before anything indexes with it.
Whether a sound package also obeys the chip's rules is for `check` to say.
"""

import numpy as np

from ipubuild.arrays import Array, Ints, ragged
from ipubuild.exchange.phase import validate_phase
from ipubuild.graph.data import Random
from ipubuild.graph.nodes import HOST_OPS, Graph, Op, TensorType
from ipubuild.graph.shapes import is_well_formed, moves_fit
from ipubuild.package.contents import BufferTable, Contents, Port
from ipubuild.target import memory
from ipubuild.target.kernels import KERNELS, Calls
from ipubuild.target.topology import MAX_TILES

_SRAM_BYTES = memory.SRAM_END - memory.SRAM_START
_MAX_ITERATIONS = 2**16
_MAX_MOMENT = 2**20


class DamageError(ValueError):
    """Says what is wrong, and in which section."""


def require_sound(contents: Contents, where: str) -> None:
    tile_count = contents.host.tile_count
    _require(1 <= tile_count <= MAX_TILES, f"section host has {tile_count} tiles")
    _graph(contents)
    _host(contents)
    _buffers(contents.buffers, tile_count, len(contents.graph.nodes))
    for index, code_step in enumerate(contents.calls):
        _require(0 <= code_step.iterations <= _MAX_ITERATIONS, f"section calls, phase {index}: bad iteration count")
        for calls in code_step.calls:
            _calls(calls, tile_count, f"section calls, phase {index}, kernel {calls.variant.name}")
    exchanges, rows = sum(it.exchanges for it in contents.calls), contents.rows
    agree = len(contents.transfers) == len(rows.exchanges) == exchanges and rows.address.shape == (
        exchanges,
        tile_count,
    )
    _require(agree, "sections calls, transfers and rows count the exchanges differently")
    for index, (phase, row) in enumerate(zip(contents.transfers, rows.exchanges, strict=True)):
        validate_phase(phase, f"{where}: section transfers, exchange {index}")
        place = f"section rows, exchange {index}"
        _require(
            phase.tile_count == tile_count and row.first.shape == (tile_count + 1,),
            f"{place}: wrong tile count",
        )
        words: Ints = np.diff(row.first.astype(np.int64))
        divides = row.words.shape == (row.first[-1],) and row.first[0] == 0 and row.first.dtype == np.int32
        _require(divides and (words >= 0).all(), f"{place}: the rows' offsets do not divide their words")
        _in_sram(rows.address[index], 4 * words, place)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise DamageError(fault)


def _within(values: Array, low: int, high: int) -> bool:
    return values.dtype.itemsize >= 4 and bool(((values >= low) & (values <= high)).all())


def _in_sram(address: Ints, size_bytes: Ints, place: str) -> None:
    address, size_bytes = address.astype(np.int64), size_bytes.astype(np.int64)
    outside = (size_bytes < 0) | (address < memory.SRAM_START) | (address > memory.SRAM_END - size_bytes)
    if outside.any():
        at = outside.argmax()
        raise DamageError(f"{place}: {size_bytes.flat[at]} bytes at {address.flat[at]:#x} lie outside the SRAM")


def _graph(contents: Contents) -> None:
    graph, names, weights = contents.graph, contents.names, contents.weights
    _require(is_well_formed(graph), "section graph is inconsistent")
    counts = len(names.nodes), len(names.outputs)
    _require(counts == (len(graph.nodes), len(graph.outputs)), "section names does not match the graph")
    notes, buffer_count = contents.notes, len(contents.buffers.labels)
    noted = [it.node for it in notes.operators] + [it.node for it in notes.tasks]
    known = all(it.buffers and all(0 <= index < buffer_count for index in it.buffers) for it in notes.tasks)
    _require(known, "section notes does not match the buffers")
    _require(all(0 <= node < len(graph.nodes) for node in noted), "section notes does not match the graph")
    _require(weights.seed >= 0, "section weights has a negative seed")
    for index, node in enumerate(graph.nodes):
        if node.op in HOST_OPS:
            data = weights.data.get(index)
            fits = isinstance(data, Random) or (data is not None and data.shape == node.type.shape)
            _require(fits, f"section weights has no values for {names.nodes[index]}")


def _host(contents: Contents) -> None:
    host, graph = contents.host, contents.graph
    for op, ports in ((Op.WEIGHT, host.weights), (Op.INPUT, host.inputs)):
        for port in ports:
            place = f"section host, {op} {port.index}"
            _require(
                _is(graph, port.index, op, TensorType(port.view.base, port.precision)),
                f"{place} is not in the graph",
            )
            _port(port, port.view.shape, host.tile_count, place)
    wanted = [graph.nodes[output].type for output in graph.outputs]
    _require([(it.view.shape, it.precision) for it in host.outputs] == wanted, "section host has the wrong outputs")
    for position, port in enumerate(host.outputs):
        _port(port, port.view.base, host.tile_count, f"section host, output {position}")


def _is(graph: Graph, index: int, op: Op, tensor_type: TensorType) -> bool:
    return 0 <= index < len(graph.nodes) and graph.nodes[index].op is op and graph.nodes[index].type == tensor_type


def _port(port: Port, shape: tuple[int, ...], tile_count: int, place: str) -> None:
    _require(moves_fit(port.view), f"{place}: its view is inconsistent")
    boxes, shards = (
        (port.start, port.stop, port.extent),
        (port.block, port.first, port.size, port.tile, port.address),
    )
    regular = all(it.shape == (*port.start.shape[:1], len(shape)) and _within(it, 0, 2**31) for it in boxes)
    regular &= all(it.ndim == 1 and it.shape == port.block.shape for it in shards)
    _require(regular and len(shape), f"{place}: its arrays differ in shape")
    inside = (port.start <= port.stop) & (port.stop <= shape) & (port.stop - port.start <= port.extent)
    sizes = port.extent.astype(float).prod(axis=1)
    _require(
        inside.all() and (sizes <= tile_count * _SRAM_BYTES).all(),
        f"{place}: a block lies outside its tensor",
    )
    for axis in range(len(shape)):
        unit = 1
        digits = sorted((it for it in port.digits if it.axis == axis), key=lambda it: (it.unit, it.radix == 0))
        for digit in digits:
            _require(
                0 < digit.unit == unit < 2**31 and (digit.radix > 0) != (digit is digits[-1]),
                f"{place}: bad element order",
            )
            unit *= digit.radix
        _require(
            digits and unit == 0 and not (port.extent[:, axis] % digits[-1].unit).any(),
            f"{place}: bad element order",
        )
    _require(all(0 <= it.axis < len(shape) for it in port.digits), f"{place}: bad element order")
    known = _within(port.block, 0, len(sizes) - 1) and _within(port.tile, 0, tile_count - 1)
    known = known and _within(port.first, 0, 2**31) and _within(port.size, 0, _SRAM_BYTES)
    _require(
        known and (port.first.astype(float) + port.size <= sizes[port.block]).all(),
        f"{place}: a shard lies outside its block",
    )
    _in_sram(port.address, port.size * port.precision.size_bytes, place)


def _buffers(table: BufferTable, tile_count: int, node_count: int) -> None:
    count = len(table.labels)
    regular = all(it.shape == (count,) for it in (table.node, table.interleaved, table.first, table.last))
    regular &= len(table.roles) == count and table.address.shape == table.size_bytes.shape == (
        count,
        tile_count,
    )
    _require(regular, "section buffers: its arrays differ in shape")
    known = _within(table.node, 0, node_count - 1) and all(
        _within(it, 0, _MAX_MOMENT) for it in (table.first, table.last)
    )
    _require(known, "section buffers: a node or a moment is out of range")
    held = table.size_bytes != 0
    _in_sram(table.address[held], table.size_bytes[held], "section buffers")


def _calls(calls: Calls, tile_count: int, place: str) -> None:
    _require(calls.variant.name in KERNELS, f"{place}: there is no such kernel")
    kernel, count = calls.variant.kernel, calls.tile.size
    _require(
        kernel.takes(calls.variant),
        f"{place}: it has no {calls.variant.precision} to {calls.variant.result} form",
    )
    regular = calls.tile.ndim == 1 and calls.arguments.shape == (count, kernel.argument_count)
    regular &= all(it.dtype == np.int32 for it in (calls.tile, calls.arguments, calls.operands))
    _require(regular and _within(calls.tile, 0, tile_count - 1), f"{place}: its tiles or arguments are malformed")
    shapes = calls.arguments[:, : len(kernel.shape_names)]
    _require(_within(shapes, 0, _SRAM_BYTES) and (calls.arguments >= 0).all(), f"{place}: a size is out of range")
    _require(np.all(kernel.legal(calls.variant, *calls.arguments.T)), f"{place}: it cannot take these sizes")
    _require(calls.operands.shape == calls.operand_bytes.shape, f"{place}: it has the wrong number of operands")
    _in_sram(calls.operands, calls.operand_bytes, place)
    if calls.variant.name == "rearrange":
        _rearrangement(calls, place)


def _rearrangement(calls: Calls, place: str) -> None:
    table, fault = calls.table, f"{place}: its table leads outside its operands"
    if table is None or table.ndim != 2 or table.shape[1] % 3 != 2 or table.dtype != np.int32:
        raise DamageError(fault)
    cases = np.unique(calls.arguments.astype(np.int64), axis=0)
    first_row, end_row = cases[:, 2:].T
    _require(
        _within(table, 0, _SRAM_BYTES) and (first_row <= end_row).all() and (end_row <= len(table)).all(),
        fault,
    )
    case, index = ragged(end_row - first_row)
    rows = table[first_row[case] + index].astype(np.int64)
    counts = rows[:, 2::3]
    _require((counts > 0).all() and (counts.prod(axis=1, dtype=float) <= cases[case, 0]).all(), fault)
    for side in (0, 1):
        _require(
            (rows[:, side] + ((counts - 1) * rows[:, 3 + side :: 3]).sum(axis=1) < cases[case, side]).all(),
            fault,
        )
