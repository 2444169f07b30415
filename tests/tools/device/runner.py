"""Stands in for the peer's loader. It knows a program only by its .ipuexe file, and runs it on our emulated chip."""

import argparse
import itertools
from pathlib import Path

import numpy as np

from ipubuild.ir.image import Segment
from ipubuild.target.instructions.control import STAND_IN_AMP_SYMBOLS
from ipubuild.target.topology import MAX_TILES, physical
from ipubuild.tools.device.ipuexe import schema
from ipubuild.verify.emulate.chip import Chip


def read_ipuexe(path):
    with schema().Application.from_bytes(Path(path).read_bytes(), traversal_limit_in_words=1 << 40) as application:
        return application.to_dict(verbose=True)


def batches(slices, ends, command_page_bytes):
    """For each batch, each slice's place in the file and in the host's memory."""
    for first, end in itertools.pairwise([0, *ends]):
        yield [
            tuple(
                slice(start, start + one["size"])
                for start in (one["fileOffset"], command_page_bytes + one["pageOffset"])
            )
            for one in slices[first:end]
        ]


def host_run(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["host-run"])
    for name in ("program", "bootloader", "config"):
        parser.add_argument(name)
    for name in ("--input", "--output"):
        parser.add_argument(name, action="append", default=[], type=lambda text: text.split("=", 1))
    parser.add_argument("calls", nargs="+")
    given = parser.parse_args(arguments)
    application, inputs, outputs = read_ipuexe(given.program), dict(given.input), dict(given.output)
    calls = {call["name"]: call for call in application["host"]["calls"]}
    command_page_bytes, slot_bytes = (page["size"] for page in application["host"]["pages"])
    assert [tile["tile"] for tile in application["tiles"]] == list(range(MAX_TILES))
    images = [
        tuple(
            Segment(segment["address"], segment["content"], "segment", bool(segment["flags"] & 4))
            for segment in application["tiles"][physical(tile)]["segments"]
        )
        for tile in range(MAX_TILES)
    ]
    with Chip(STAND_IN_AMP_SYMBOLS, command_page_bytes + slot_bytes, 10**7, 1) as chip:
        chip.load(images, {}, len(application["plans"]))
        chip.host_phase()
        pages = chip.host.words.view(np.uint8)
        for name in given.calls:
            call = calls[name]
            assert call["phases"] == 2 * (len(call["inputEnds"]) + len(call["outputEnds"]))
            source = np.fromfile(inputs[name], np.uint8) if call["inputs"] else ()
            assert len(source) == sum(one["size"] for one in call["inputs"])
            for batch in batches(call["inputs"], call["inputEnds"], command_page_bytes):
                for in_file, in_pages in batch:
                    pages[in_pages] = source[in_file]
                chip.host_phase(opens_batch=True)
                chip.host_phase()
            result = np.zeros(sum(one["size"] for one in call["outputs"]), np.uint8)
            for batch in batches(call["outputs"], call["outputEnds"], command_page_bytes):
                chip.host_phase(opens_batch=True)
                chip.host_phase()
                for in_file, in_pages in batch:
                    result[in_file] = pages[in_pages]
            if call["outputs"]:
                result.tofile(outputs[name])
        chip.finish()
