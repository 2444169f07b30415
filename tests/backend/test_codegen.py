"""Tile programs: what they hold, the room that they take, and what their control code costs."""

import dataclasses
import itertools

import numpy as np
import pytest

import ipubuild
from ipubuild.backend import bounding, scoring
from ipubuild.backend.place.placement import place
from ipubuild.driver.checking import Checkable, check
from ipubuild.engine.encoding import decode
from ipubuild.engine.run import Run
from ipubuild.ir.buffers import Buffer, CodeRoom, Role
from ipubuild.ir.code import Code
from ipubuild.ir.image import images
from ipubuild.ir.package.container import pack, unpack
from ipubuild.ir.placement import LongProgram
from ipubuild.ir.program import PlacementConstraints
from ipubuild.support.errors import CheckError, InputError
from ipubuild.target import memory
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS
from ipubuild.verify.emulate.loader import emulate

RETURN = Code(np.array([0x43A00000], np.uint32), {})
EMPTY_CALL_CYCLES = 13


def layers(**options):
    """A Repeat in which both sends and kernel operands move."""
    graph = ipubuild.GraphBuilder()
    up, down = (graph.weight(name, ipubuild.Random(0.1), shape=(3, 64, 64)) for name in ("up_weights", "down_weights"))
    biases = graph.weight("biases", ipubuild.Random(0.1), shape=(3, 64))

    def body(x):
        return graph.gemm(
            graph.gelu(graph.add(graph.gemm(x, graph.each(up), "up"), graph.each(biases))), graph.each(down)
        )

    graph.output("y", *graph.repeat(3, body, graph.input("x", (32, 64))))
    settings = {"diagnostics.gemm.up": "3x2x1", "search.weight_copies": 1, "search.finalists": 1}
    return ipubuild.compile(graph.finish(), 7, settings=settings, **options)


def chain(length, tiles, *, same_weight=False):
    graph = ipubuild.GraphBuilder()
    x, weight = graph.input("x", (32, 64)), graph.weight("w", ipubuild.Random(0.125), shape=(64, 64))
    for index in range(length):
        x = graph.gemm(x, weight if same_weight else graph.weight(f"w{index}", ipubuild.Random(0.125), shape=(64, 64)))
    graph.output("y", x)
    return ipubuild.compile(graph.finish(), tiles, settings={"search.finalists": 1})


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return pack(layers(cache=tmp_path_factory.mktemp("cache"))._contents)


@pytest.fixture
def contents(packed):
    return unpack(packed, "layers")


def block_named(contents, name):
    return next(block for block in contents.code.blocks if block.name == name)


def with_block(contents, name, **changes):
    blocks = (dataclasses.replace(block, **changes) if block.name == name else block for block in contents.code.blocks)
    return dataclasses.replace(contents, code=dataclasses.replace(contents.code, blocks=tuple(blocks)))


def test_every_tile_has_an_image_with_only_the_kernels_that_it_calls(contents):
    calls = [batch.calls for code_step in contents.calls for batch in code_step.batches]
    kernels, chip = {batch.variant.label for batch in calls}, images(contents, STAND_IN_AMP_SYMBOLS)
    assert len(chip) == 1472
    for tile, image in enumerate(chip):
        assert image[0].address == memory.ENTRY
        assert all(one.address + len(one.data) <= other.address for one, other in itertools.pairwise(image))
        called = {batch.variant.label for batch in calls if tile in batch.tile}
        assert {segment.name for segment in image} & kernels == called


def test_a_second_call_starts_its_repeat_from_the_first_weights(contents):
    x = {contents.host.inputs[0].index: np.ones((32, 64), np.float32)}
    (first,), (second,) = emulate(contents, (x, x)).outputs
    assert first.any()
    assert np.array_equal(first, second)


def test_equal_calls_share_a_descriptor():
    short, long = (chain(length, 1, same_weight=True)._contents for length in (8, 16))
    assert short.code.control.size_bytes[0] < long.code.control.size_bytes[0]
    assert block_named(short, "descriptors").size_bytes[0] == block_named(long, "descriptors").size_bytes[0]


@pytest.mark.parametrize("build", [layers, lambda: chain(3, 5)])
def test_the_control_code_takes_what_is_modelled(build, monkeypatch):
    """With kernels that only return, and are priced so, all that is left is control code and rows."""

    def empty_calls(program_step, target):
        counts = (np.bincount(launch.calls.tile, minlength=target.tile_count) for launch in program_step.launches)
        return EMPTY_CALL_CYCLES * sum(counts, np.zeros(target.tile_count, np.int64))

    monkeypatch.setattr(scoring, "tile_cycles", empty_calls)
    monkeypatch.setattr(bounding, "tile_cycles", empty_calls)
    contents = build()._contents
    runtime, host, *kernels = contents.code.routines
    routines = runtime, host, *(dataclasses.replace(kernel, code=RETURN) for kernel in kernels)
    emptied = dataclasses.replace(contents, code=dataclasses.replace(contents.code, routines=routines))
    # A tile whose last row ends early starts on the loop's patches early, which the model does not count.
    assert 0.99 <= emulate(emptied, ({},)).cycles / contents.cycles.call.total <= 1.005


def descriptors_among_the_rows(contents):
    return with_block(contents, "descriptors", address=np.full(1472, memory.INTERLEAVED_START - 4096))


def descriptors_on_a_buffer(contents):
    return with_block(contents, "descriptors", address=np.full(1472, contents.buffers.address[:, 0].max()))


def code_among_the_data(contents):
    return with_block(contents, "host programs", address=np.full(1472, memory.SCRATCH))


def code_on_other_code(contents):
    return with_block(contents, "host programs", address=contents.code.control.address)


def code_on_the_rows(contents):
    return with_block(contents, "host programs", address=np.full(1472, contents.row_start[0]))


def an_operand_at_the_end_of_memory(contents):
    def moved(batch):
        operands = batch.calls.operands.copy()
        if batch.calls.variant.name == "copy":
            operands[:, 1] = memory.SRAM_END - batch.calls.operand_bytes[:, 1]
        return dataclasses.replace(batch, calls=dataclasses.replace(batch.calls, operands=operands), stride_bytes=None)

    steps = (dataclasses.replace(step, batches=tuple(map(moved, step.batches))) for step in contents.calls)
    return dataclasses.replace(contents, calls=tuple(steps))


@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (descriptors_among_the_rows, "descriptors, tile 0: it shares a memory element with code"),
        (descriptors_on_a_buffer, "descriptors, tile 0: it overlaps a buffer"),
        (code_among_the_data, "host programs, tile 0: .* outside the memory kept for it"),
        (code_on_other_code, "host programs, tile 0: it overlaps control"),
        (code_on_the_rows, "rows, tile 0: .* outside the executable memory that is free"),
        (an_operand_at_the_end_of_memory, "reading past an operand leaves data memory"),
    ],
)
def test_check_finds_code_and_data_that_meet(contents, spoil, rule, tmp_path):
    with Run(tmp_path / "cache", "test") as run, pytest.raises(CheckError, match=rule):
        check(run, Checkable.of(spoil(contents)), "layers")


def test_a_block_that_leads_outside_its_words_is_refused(contents):
    damaged = with_block(contents, "descriptors", end=np.full(1472, 1 << 20))
    with pytest.raises(InputError, match="section code: an index is out of range"):
        unpack(pack(damaged), "layers")


def placed(row_bytes, code_bytes, constant_bytes, buffer_bytes=8):
    buffer = Buffer(0, "home", Role.WEIGHT, np.array([buffer_bytes]), 8, False, 0, 0)
    constraints, code = (
        PlacementConstraints((buffer,), (), np.array([row_bytes])),
        CodeRoom(*np.array([[code_bytes], [constant_bytes]])),
    )
    result = place(constraints, code)
    return result if isinstance(result, tuple) else decode(result.held.data)


@pytest.mark.parametrize(
    ("sizes", "row_start", "constants", "buffer"),
    [
        ((0, 0, 64), 0x80000, memory.DATA_START, memory.DATA_START + 64),
        ((16_000, 320, 64), 0x7C000, memory.DATA_START, memory.DATA_START + 64),
        ((16_000, 328, 64), 0x78000, memory.DATA_START, memory.DATA_START + 64),
        ((96_000, 50_000, 64_000), 0x5C000, memory.SRAM_END - 64 - 64_000, memory.DATA_START),
    ],
)
def test_placement_leaves_code_the_room_that_it_needs(sizes, row_start, constants, buffer):
    placement = placed(*sizes)
    assert (placement.row_start, placement.constants_address, placement.address) == (row_start, constants, buffer)


def test_a_program_too_long_for_executable_memory_is_a_misfit():
    assert placed(96_000, 52_000, 64) == LongProgram(0, 96_000, 52_000, 64)


@pytest.mark.slow
def test_a_chain_of_400_products_fits_on_20_tiles():
    assert chain(400, 20).validate()["passed"]
