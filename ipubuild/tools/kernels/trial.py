"""One call of one kernel, run alone on the tile emulator and on the simulator.

All memory that the call should not use holds NaN, and the registers hold what another kernel might have left.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.calls import Calls, make_calls
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels import abi, catalog
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import lr, m0, sp
from ipubuild.support.arrays import Array, Ints, round_up
from ipubuild.support.errors import InputError
from ipubuild.target import memory
from ipubuild.target.instructions.control import Csr
from ipubuild.target.precision import Precision
from ipubuild.verify.emulate.tile import Tile
from ipubuild.verify.simulate.kernels import execute
from ipubuild.verify.simulate.numbers import decoded, encoded
from ipubuild.verify.simulate.sram import Sram

CALLER = memory.SRAM_START
RETURN = CALLER + 8
ENTRY = CALLER + 16
SCRATCH = memory.SRAM_START + 2 * memory.STANDARD_ELEMENT_BYTES
WORKER_STACKS = SCRATCH + abi.SCRATCH_BYTES
STACK_TOP = WORKER_STACKS + abi.WORKERS * abi.WORKER_STACK_BYTES + abi.SUPERVISOR_STACK_BYTES
DESCRIPTOR = STACK_TOP + 64
TABLE = DESCRIPTOR + 512

_NAN = 0xFF80FF80
"""Not a number as F32 or F16, and in every other byte as FP8."""
_GAP_BYTES = 2 * abi.OVERREAD_BYTES


class Trial(NamedTuple):
    cycles: int
    """Emulated, from the `setzi $m0` to the return."""
    emulated: tuple[Array, ...]
    """The bytes of each result. `values_of` decodes them."""
    simulated: tuple[Array, ...]
    strays: list[int]
    """The addresses of the words that changed outside the results, the scratch and the stacks."""
    overflows: int
    """As the simulator counts them."""
    code: Code
    memory_before: Array
    """From `SRAM_START` on, so that another emulator can make the same call."""


def codes_of(values: Any, precision: Precision, scale: int = 0) -> Array:
    """Numbers as the chip holds them, for an operand."""
    codes, _ = encoded(np.asarray(values, np.float32), precision, scale)
    return codes


def values_of(data: Array, precision: Precision, scale: int = 0) -> Array:
    """The F32 values of bytes or codes."""
    return decoded(data.view(f"<u{precision.size_bytes}"), precision, scale)


def try_call(
    variant: Variant,
    arguments: Sequence[int],
    operands: Sequence[Array | int | None],
    *,
    table: Ints | None = None,
    interleaved: bool = False,
    addresses: Sequence[int] | None = None,
) -> Trial:
    """Each operand is its contents, or None for NaN, or the index of another operand that it lies on.

    Operands lie as badly as the contract allows: close together, aligned no more than it asks, and in standard
    memory unless it, their size or `interleaved` says otherwise. `addresses` overrides that.
    """
    calls = make_calls(variant, np.zeros(1, np.int32), tuple(arguments), (0,) * len(operands), table)
    calls.operands[0] = addresses or _place(calls, operands, interleaved)
    code = catalog.assembler_of(variant)(variant)
    tile = _loaded_tile(calls, code, operands)
    before = tile.memory[: memory.SRAM_END - memory.SRAM_START].copy()

    tile.run(CALLER, until=RETURN)
    if tile.supervisor["m"][sp.number] != STACK_TOP:
        raise InputError(f"{variant.label} changed $m11, which a kernel must keep")
    sram = Sram(1)
    sram.bytes[:] = before
    execute(sram, calls)

    starts = (calls.operands[0] - memory.SRAM_START).tolist()
    spans = [slice(start, start + size) for start, size in zip(starts, calls.operand_bytes[0].tolist(), strict=True)]
    results = spans[: variant.kernel.results]
    changed = tile.memory[: len(before)] != before
    for span in [*results, slice(SCRATCH - memory.SRAM_START, STACK_TOP - memory.SRAM_START)]:
        changed[span] = False
    return Trial(
        tile.cycle,
        tuple(tile.memory[span].copy() for span in results),
        tuple(sram.bytes[span].copy() for span in results),
        np.unique(np.flatnonzero(changed) // 4 * 4 + memory.SRAM_START).tolist(),
        sram.overflows,
        code,
        before,
    )


def _loaded_tile(calls: Calls, code: Code, operands: Sequence[Array | int | None]) -> Tile:
    """A tile that makes the first of the calls when it runs from `CALLER` until `RETURN`."""
    tile = Tile()
    tile.words[:] = _NAN
    caller = Assembler()
    caller.setzi(m0, DESCRIPTOR)
    caller.call(lr, caller.external("entry"))
    tile.load(caller.code(), CALLER, {"entry": ENTRY}, "the caller")
    tile.load(code, ENTRY, {abi.SCRATCH: SCRATCH}, calls.variant.label)
    tile.write(DESCRIPTOR, catalog.descriptors(calls, TABLE)[0])
    for table in catalog.tables(calls):
        tile.write(TABLE, table)
    for address, contents in zip(calls.operands[0].tolist(), operands, strict=True):
        if isinstance(contents, np.ndarray):
            tile.write(address, contents)

    tile.supervisor["m"][: sp.number] = tile.workers["m"][:, : sp.number + 1] = _NAN
    tile.workers["a"][:, :8] = _NAN
    tile.workers["accumulators"] = np.nan
    tile.supervisor["m"][sp.number] = STACK_TOP
    registers = tile.supervisor["csr"]
    registers[Csr.FP_ISCL], registers[Csr.FP_INFMT] = 21, 0
    for worker in range(abi.WORKERS):
        registers[Csr.WORKER0_BASE + worker] = WORKER_STACKS + worker * abi.WORKER_STACK_BYTES
    return tile


def _place(calls: Calls, operands: Sequence[Array | int | None], all_interleaved: bool) -> list[int]:
    kernel, table_bytes = calls.variant.kernel, sum(table.nbytes for table in catalog.tables(calls))
    hosts = [contents if isinstance(contents, int) else index for index, contents in enumerate(operands)]
    standard_end, interleaved_end = TABLE + table_bytes, memory.INTERLEAVED_START
    addresses: dict[int, int] = {}
    for index, size in enumerate(calls.operand_bytes[0].tolist()):
        if hosts[index] != index:
            continue
        fits = standard_end + size + 2 * memory.INTERLEAVED_ELEMENT_BYTES < memory.INTERLEAVED_START
        is_standard = fits and not all_interleaved and index not in [hosts[other] for other in kernel.interleaved]
        start = (standard_end if is_standard else interleaved_end) + _GAP_BYTES
        if any(index == max(pair) for pair in kernel.apart):
            start = round_up(start, memory.INTERLEAVED_ELEMENT_BYTES)
        addresses[index] = round_up(start, 2 * kernel.alignment) + kernel.alignment
        if is_standard:
            standard_end = addresses[index] + size
        else:
            interleaved_end = addresses[index] + size
    if interleaved_end + _GAP_BYTES > memory.SRAM_END:
        raise InputError(f"the operands of {calls.variant.label} do not fit one tile; try smaller sizes")
    return [addresses[host] for host in hosts]
