"""The package verifier: whether a package's indices are all in range, and its bytes all inside the SRAM.

Checksums catch accidents. This catches a package that was written wrongly, before anything indexes with it.
Whether a package also obeys the chip's rules is for `check` to say.
"""

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.data import RandomStream
from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import KERNELS
from ipubuild.ir.package.code_verifier import code_is_sound
from ipubuild.ir.package.contents import Batch, BufferTable, Contents, Port
from ipubuild.ir.phase import Phase, validate_phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.rules import MAX_ITERATIONS, RuleError, require_graph, require_view
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array, Ints, ragged
from ipubuild.target import memory
from ipubuild.target.precision import Precision
from ipubuild.target.topology import MAX_TILES

_SRAM_BYTES = memory.SRAM_END - memory.SRAM_START
_MAX_MOMENT = 2**20


class DamageError(ValueError):
    """Says what is wrong, and in which section."""


def verify_contents(contents: Contents, where: str) -> None:
    tile_count = contents.host.tile_count
    _require(1 <= tile_count <= MAX_TILES, f"section host has {tile_count} tiles")
    _graph(contents)
    _host(contents)
    _buffers(contents.buffers, tile_count, len(contents.graph.nodes))
    for index, code_step in enumerate(contents.calls):
        place = f"section calls, phase {index}"
        _require(1 <= code_step.loop_context.iterations <= MAX_ITERATIONS, f"{place}: its iterations are out of range")
        for batch in code_step.batches:
            _require(0 <= batch.node < len(contents.graph.nodes), f"{place}: a node is out of range")
            _calls(batch, code_step.loop_context.iterations, tile_count, f"{place}, kernel {batch.calls.variant.name}")
    _cycles(contents)
    repeats = [code_step.loop_context.iterations for code_step in contents.calls if code_step.exchanges]
    agree = len(contents.transfers) == len(contents.rows) == len(contents.owners) == len(repeats)
    _require(agree, "its sections count the exchanges differently")
    starts = contents.row_start
    inside = starts.shape == (tile_count,) and _within(starts, memory.SRAM_START, memory.SRAM_END)
    _require(inside, "section row_start: a row lies outside the SRAM")
    for index, (phase, owners) in enumerate(zip(contents.transfers, contents.owners, strict=True)):
        agree = (phase.tile_count, phase.iterations) == (
            tile_count,
            1 if phase.stride_bytes is None else repeats[index],
        )
        _require(agree, f"section transfers, exchange {index}: it has the wrong count of tiles or iterations")
        validate_phase(phase, f"{where}: section transfers, exchange {index}")
        _rows(contents.rows[index], phase, f"section rows, exchange {index}")
        known = all(0 <= owner.node < len(contents.graph.nodes) and owner.transfers > 0 for owner in owners)
        complete = sum(owner.transfers for owner in owners) == len(phase.words)
        _require(known and complete, f"section owners, exchange {index}: it does not match the transfers")
    _require(not contents.code or code_is_sound(contents.code, contents), "section code: an index is out of range")


def _rows(rows: ExchangeRows, phase: Phase, place: str) -> None:
    _require(rows.first.shape == (phase.tile_count + 1,) and rows.first.dtype == np.int32, f"{place}: wrong tile count")
    words = np.diff(rows.first.astype(np.int64))
    divides = rows.words.shape == (rows.first[-1],) and rows.first[0] == 0 and (words >= 0).all()
    _require(divides, f"{place}: the rows' offsets do not divide their words")
    for column in rows.bases or ():
        regular = column.shape == (phase.tile_count,) and _within(column, 0, memory.SRAM_END)
        _require(regular, f"{place}: a moving base is out of range")
    word, transfer, based = rows.relocations
    regular = (
        word.ndim == 1 and word.shape == transfer.shape == based.shape and _within(transfer, 0, len(phase.words) - 1)
    )
    _require(regular and _within(word, 0, len(rows.words) - 1), f"{place}: a relocation is out of range")


def _cycles(contents: Contents) -> None:
    shapes = [[batch.calls.tile.shape for batch in code_step.batches] for code_step in contents.calls]
    agree = shapes == [[cycles.shape for cycles in batches] for batches in contents.call_cycles]
    _require(agree, "section call_cycles does not match the calls")
    table = contents.cycles
    _require(len(table.phases) == len(shapes), "section cycles does not match the calls")
    loops = {code_step.loop_context.loop for code_step in contents.calls} - {None}
    _require(loops == table.loop_overhead.keys(), "section cycles does not match the Repeats")
    known = all(table.peak_multiply_adds.get(precision, 0) > 0 for precision in Precision)
    _require(known, "section cycles lacks a precision's peak")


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
    try:
        require_graph(graph)
    except RuleError as error:
        raise DamageError(f"section graph is inconsistent ({error})") from None
    counts = len(names.nodes), len(names.outputs)
    _require(counts == (len(graph.nodes), len(graph.outputs)), "section names does not match the graph")
    notes, buffer_count = contents.notes, len(contents.buffers.labels)
    noted = [note.node for note in notes.operators] + [note.node for note in notes.tasks]
    known = all(note.buffers and all(0 <= index < buffer_count for index in note.buffers) for note in notes.tasks)
    _require(known, "section notes does not match the buffers")
    _require(all(0 <= node < len(graph.nodes) for node in noted), "section notes does not match the graph")
    given = {*graph.outputs, *(index for index, node in enumerate(graph.nodes) if node.on_host)}
    _require(
        not contents.source or all(x.node in given for x in contents.source.outputs),
        "section source does not match the graph",
    )
    inputs = {name for name, node in zip(names.nodes, graph.nodes, strict=True) if node.on_host and node.op == Op.INPUT}
    _require(not contents.source or inputs.issuperset(contents.source.state), "section source has state of no input")
    _require(weights.seed >= 0, "section weights has a negative seed")
    for index, node in enumerate(graph.nodes):
        bound_by_caller = node.op == Op.INPUT and not node.on_host and not node.operands
        if bound_by_caller or node.op in (Op.WEIGHT, Op.STATE, Op.CONSTANT):
            data = weights.data.get(index)
            drawn = isinstance(data, RandomStream) and data.stream >= 0 and not node.on_host
            fits = drawn or (isinstance(data, np.ndarray) and data.shape == node.type.shape)
            _require(fits, f"section weights has no values for {names.nodes[index]}")


def _host(contents: Contents) -> None:
    host, graph = contents.host, contents.graph

    def require(port: Port, node: int, shape: Shape, place: str, ops: tuple[str, ...] = ()) -> None:
        known = 0 <= node < len(graph.nodes) and (not ops or graph.nodes[node].op in ops)
        _require(
            known and graph.nodes[node].type == (shape, port.precision, port.scale), f"{place} does not match the graph"
        )
        _port(port, port.view.shape if ops else port.view.base, host.tile_count, place)

    for ops, ports in (((Op.WEIGHT, Op.STATE), host.weights), ((Op.INPUT,), host.inputs)):
        for port in ports:
            shape = (port.iterations,) * (port.iterations != 0) + port.view.base
            require(port, port.index, shape, f"section host, {ops[0]} {port.index}", ops)
    _require(len(host.outputs) == len(graph.outputs), "section host has the wrong outputs")
    for position, (port, node) in enumerate(zip(host.outputs, graph.outputs, strict=True)):
        shape = (port.iterations,) * (port.iterations != 0) + port.view.shape
        require(port, node, shape, f"section host, output {position}")
    working = {batch.node for code_step in contents.calls for batch in code_step.batches}
    for probe in contents.probes:
        _require(probe.producer in working, f"section probes: node {probe.producer} has no calls")
        require(probe.port, probe.port.index, probe.port.view.shape, f"section probes, node {probe.port.index}")


def _port(port: Port, shape: tuple[int, ...], tile_count: int, place: str) -> None:
    try:
        require_view(port.view)
    except RuleError as error:
        raise DamageError(f"{place}: its view is inconsistent ({error})") from None
    boxes, shards = (
        (port.start, port.stop, port.extent),
        (port.block, port.first, port.size, port.tile, port.address, port.stride_bytes),
    )
    regular = all(array.shape == (*port.start.shape[:1], len(shape)) and _within(array, 0, 2**31) for array in boxes)
    regular &= all(array.ndim == 1 and array.shape == port.block.shape for array in shards)
    _require(regular and len(shape), f"{place}: its arrays differ in shape")
    inside = (port.start <= port.stop) & (port.stop <= shape) & (port.stop - port.start <= port.extent)
    sizes = port.extent.astype(float).prod(axis=1)
    _require(inside.all() and (sizes <= tile_count * _SRAM_BYTES).all(), f"{place}: a block lies outside its tensor")
    for axis in range(len(shape)):
        unit = 1
        digits = sorted(
            (digit for digit in port.digits if digit.axis == axis), key=lambda digit: (digit.unit, digit.radix == 0)
        )
        for digit in digits:
            _require(
                0 < digit.unit == unit < 2**31 and (digit.radix > 0) != (digit is digits[-1]),
                f"{place}: bad element order",
            )
            unit *= digit.radix
        _require(
            digits and unit == 0 and not (port.extent[:, axis] % digits[-1].unit).any(), f"{place}: bad element order"
        )
    _require(all(0 <= digit.axis < len(shape) for digit in port.digits), f"{place}: bad element order")
    known = _within(port.block, 0, len(sizes) - 1) and _within(port.tile, 0, tile_count - 1)
    known = known and _within(port.first, 0, 2**31) and _within(port.size, 0, _SRAM_BYTES)
    _require(
        known and (port.first.astype(float) + port.size <= sizes[port.block]).all(),
        f"{place}: a shard lies outside its block",
    )
    _require(_within(port.stride_bytes, 0, _SRAM_BYTES), f"{place}: a stride is out of range")
    reach = port.stride_bytes.astype(np.int64) * max(port.iterations - 1, 0)
    _in_sram(port.address, port.size * port.precision.size_bytes + reach, place)


def _buffers(table: BufferTable, tile_count: int, node_count: int) -> None:
    count = len(table.labels)
    regular = all(array.shape == (count,) for array in (table.node, table.interleaved, table.first, table.last))
    regular &= len(table.roles) == count and table.address.shape == table.size_bytes.shape == (count, tile_count)
    _require(regular, "section buffers: its arrays differ in shape")
    known = _within(table.node, 0, node_count - 1) and all(
        _within(array, 0, _MAX_MOMENT) for array in (table.first, table.last)
    )
    _require(known, "section buffers: a node or a moment is out of range")
    held = table.size_bytes != 0
    _in_sram(table.address[held], table.size_bytes[held], "section buffers")


def _calls(batch: Batch, iterations: int, tile_count: int, place: str) -> None:
    calls, strides = batch.calls, batch.stride_bytes
    _require(abs(calls.variant.scale) <= 32 and calls.variant.epsilon >= 0, f"{place}: a constant is out of range")
    _require(calls.variant.name in KERNELS, f"{place}: there is no such kernel")
    kernel, count = calls.variant.kernel, calls.tile.size
    inputs = [leaf.number for leaf in calls.variant.expression.inputs]
    _require(inputs == list(range(len(inputs))) and 0 <= calls.variant.vectors <= 8, f"{place}: bad operands")
    _require(
        kernel.takes(calls.variant), f"{place}: it has no {calls.variant.precision} to {calls.variant.result} form"
    )
    regular = calls.tile.ndim == 1 and calls.arguments.shape == (count, kernel.argument_count)
    regular &= all(array.dtype == np.int32 for array in (calls.tile, calls.arguments, calls.operands))
    _require(regular and _within(calls.tile, 0, tile_count - 1), f"{place}: its tiles or arguments are malformed")
    shapes = calls.arguments[:, : len(kernel.shape_names)]
    _require(_within(shapes, 0, _SRAM_BYTES) and (calls.arguments >= 0).all(), f"{place}: a size is out of range")
    _require(np.all(kernel.legal(calls.variant, *calls.arguments.T)), f"{place}: it cannot take these sizes")
    _require(calls.operands.shape == calls.operand_bytes.shape, f"{place}: it has the wrong number of operands")
    _in_sram(calls.operands, calls.operand_bytes, place)
    if strides is not None:
        regular = strides.shape == calls.operands.shape and strides.dtype == np.int32
        _require(regular and _within(strides, 0, _SRAM_BYTES // iterations), f"{place}: a stride is out of range")
        _in_sram(batch.during(iterations - 1).operands, calls.operand_bytes, place)
    if calls.variant.name in ("rearrange", "insert"):
        _rearrangement(calls, place)


def _rearrangement(calls: Calls, place: str) -> None:
    table, fault = calls.table, f"{place}: its table leads outside its operands"
    if table is None or table.ndim != 2 or table.shape[1] % 3 != 2 or table.dtype != np.int32:
        raise DamageError(fault)
    cases = np.unique(calls.arguments.astype(np.int64), axis=0)
    first_row, end_row = cases[:, 2:].T
    _require(_within(table, 0, _SRAM_BYTES) and (first_row <= end_row).all() and (end_row <= len(table)).all(), fault)
    case, index = ragged(end_row - first_row)
    rows = table[first_row[case] + index].astype(np.int64)
    counts = rows[:, 2::3]
    _require((counts > 0).all() and (counts.prod(axis=1, dtype=float) <= cases[case, 0]).all(), fault)
    for side in (0, 1):
        _require((rows[:, side] + ((counts - 1) * rows[:, 3 + side :: 3]).sum(axis=1) < cases[case, side]).all(), fault)
