"""A package as an `.ipuexe` file, which the peer's loader runs. `ipuexe.capnp` gives the format."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ipubuild.ir.host_transfers import PAGE_BYTES, SAMPLE_BYTES, HostTransfers, Slices, Stream
from ipubuild.ir.image import Image, images
from ipubuild.ir.package.contents import Contents, Port
from ipubuild.support.arrays import Ints, boundaries
from ipubuild.support.errors import InputError
from ipubuild.target import memory
from ipubuild.target.precision import Precision
from ipubuild.target.topology import MAX_TILES, physical
from ipubuild.tools.device.sdk import AmpFlags

INITIALIZE = "initialize"
"""The loader's call that writes the weights. A package without weights has none."""

_SAMPLES = "profile.cycles"
_TYPES = {Precision.F32: "f32", Precision.F16: "f16", Precision.FP8: "f8f143"}
_SRAM_BYTES = 0x9C000
_TILES_LOADED_AT_ONCE = 64
_READ_WRITE, _READ_EXECUTE = 3, 5
_COMMAND_PAGE, _SLOT_PAGE = 0, 1

Fields = dict[str, Any]


def call_names(calls: int) -> list[str]:
    """The loader ties a file to a name, so each call has its own."""
    return ["run", *(f"run{number}" for number in range(2, calls + 1))]


@functools.cache
def schema() -> Any:
    try:
        import capnp
    except ImportError:
        raise InputError(
            "writing an .ipuexe file needs pycapnp; install the device extra as you installed ipubuild, with "
            "`pip install 'ipubuild[device] @ URL'`, or else with `pip install pycapnp`"
        ) from None
    return capnp.load(str(Path(__file__).with_suffix(".capnp")))


def ipuexe_bytes(contents: Contents, amp_flags: AmpFlags, calls: int = 1) -> bytes:
    """The chip serves `calls` calls, and then stops."""
    transfers = HostTransfers.of(contents.host)
    step = {"operation": "run", "kind": "compute", "kernel": "model"}
    return _application(
        images(contents, amp_flags.symbols, calls),
        producer="ipubuild" + " (stand-in AMP flags: for emulators only, must not run on a card)" * amp_flags.stand_in,
        host=_host(transfers, calls),
        plans=[{"tile": tile, "steps": [step]} for tile in sorted(map(physical, range(contents.host.tile_count)))],
        **_bindings(contents, transfers),
    )


def bare_ipuexe_bytes(tile_images: list[Image]) -> bytes:
    """For a program that moves no data. Its one call does nothing."""
    return _application(tile_images, producer="ipubuild", host=_host(HostTransfers(*[Stream(())] * 3), 1))


def _application(tile_images: list[Image], **fields: Any) -> bytes:
    message = schema().Application.new_message(
        version=5,
        target="ipu21",
        memoryBase=memory.SRAM_START,
        memorySize=_SRAM_BYTES,
        tiles=[_tile(tile, tile_images[tile]) for tile in sorted(range(MAX_TILES), key=physical)],
        entries=[{"name": "run"}],
        **fields,
    )
    # A copy into one segment of the right size has no pointers between segments, and no unused room.
    whole = message.as_reader().as_builder(num_first_segment_words=message.total_size.word_count + 1)
    return bytes(whole.to_bytes())


def _tile(tile: int, image: Image) -> Fields:
    segments = [
        {
            "address": segment.address,
            "size": len(segment.data),
            "content": segment.data,
            "flags": _READ_EXECUTE if segment.executable else _READ_WRITE,
        }
        for segment in image
    ]
    return {"tile": physical(tile), "entry": memory.ENTRY, "segments": segments, "statusAddress": memory.COMPLETION}


def _host(transfers: HostTransfers, calls: int) -> Fields:
    host_addresses = transfers.host_addresses
    initialize = _call(transfers.weights, Stream(()), host_addresses)
    run = _call(transfers.inputs, transfers.outputs, host_addresses)
    named = [initialize | {"name": INITIALIZE}] if transfers.weights.size_bytes else []
    return {
        "startupMark": MAX_TILES // _TILES_LOADED_AT_ONCE,
        "pages": [
            {"index": _COMMAND_PAGE, "size": PAGE_BYTES},
            {"index": _SLOT_PAGE, "size": max(transfers.host_memory_bytes - PAGE_BYTES, PAGE_BYTES)},
        ],
        "attachOrder": [_COMMAND_PAGE, _SLOT_PAGE],
        "calls": named + [run | {"name": name} for name in call_names(calls)],
    }


def _call(inputs: Stream, outputs: Stream, host_addresses: Ints) -> Fields:
    # One host barrier opens a batch, and another closes it.
    fields: Fields = {"phases": 2 * (inputs.batch_count + outputs.batch_count)}
    for direction, stream in (("input", inputs), ("output", outputs)):
        pieces = stream.pieces()
        page_offset = host_addresses[pieces.tile] - PAGE_BYTES
        page = np.full_like(page_offset, _SLOT_PAGE)
        fields[f"{direction}s"] = _structs(
            page=page, pageOffset=page_offset, fileOffset=pieces.file_offset, size=pieces.size_bytes
        )
        fields[f"{direction}Ends"] = np.bincount(pieces.batch).cumsum().tolist()
    return fields


def _bindings(contents: Contents, transfers: HostTransfers) -> dict[str, list[Fields]]:
    host, names, taken = contents.host, contents.names, {_SAMPLES}

    def described(ports: tuple[Port, ...], port_names: tuple[str, ...]) -> Iterator[Fields]:
        for port in ports:
            # Several ports may serve one tensor, and an output may be named after a node.
            stem = port_names[port.index] or "tensor"
            choices = itertools.chain([stem], (f"{stem}#{number}" for number in itertools.count(2)))
            taken.add(name := next(choice for choice in choices if choice not in taken))
            shape = [port.iterations] * bool(port.iterations) + list(port.view.base)
            yield _binding(name, _TYPES[port.precision], shape, Slices.of(port))

    samples = _binding(_SAMPLES, "u32", [host.tile_count, SAMPLE_BYTES // 4], transfers.outputs.ports[-1])
    return {
        "outputs": [*described(host.outputs, names.outputs), samples],
        "inputs": list(described(host.inputs, names.nodes)),
        "weights": list(described(host.weights, names.nodes)),
    }


def _binding(name: str, type_name: str, shape: list[int], slices: Slices) -> Fields:
    offset = boundaries(slices.size_bytes)[:-1]
    tile_slices = _structs(tile=physical(slices.tile), address=slices.address, offset=offset, size=slices.size_bytes)
    return {"name": name, "type": type_name, "shape": shape, "slices": tile_slices}


def _structs(**columns: Ints) -> list[Fields]:
    return [dict(zip(columns, row, strict=True)) for row in np.column_stack(list(columns.values())).tolist()]
