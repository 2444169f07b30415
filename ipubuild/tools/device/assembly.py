"""A package's machine code as text: a file for each shared routine, and one for each tile that the model uses."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ipubuild.engine.store.files import write_atomically
from ipubuild.ir.image import Segment, images, machine_code_of
from ipubuild.ir.package.contents import Contents
from ipubuild.target.instructions.disassembler import listing
from ipubuild.target.topology import physical
from ipubuild.tools.device.sdk import STAND_IN_WARNING, AmpFlags

_DATA_WORDS_A_LINE = 8
_FILE_NAME = re.compile(r"(routine-\d{3,}-[A-Za-z0-9-]*|tile-\d{4})\.S")


def write_assembly(folder: Path, contents: Contents, amp_flags: AmpFlags) -> None:
    """The files of an earlier listing are removed, since they would pass for parts of this one."""
    written = set()
    for name, text in _files(contents, amp_flags):
        write_atomically(folder / name, text.encode())
        written.add(name)
    for path in folder.iterdir():
        if _FILE_NAME.fullmatch(path.name) and path.name not in written:
            path.unlink()


def _files(contents: Contents, amp_flags: AmpFlags) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    note = f"# Warning: {STAND_IN_WARNING}.\n" * amp_flags.stand_in
    file_at: dict[tuple[int, int], str] = {}
    tile_images = images(contents, amp_flags.symbols)
    for number, routine in enumerate(machine_code_of(contents).routines):
        name = f"routine-{number:03}-{re.sub(r'[^A-Za-z0-9]+', '-', routine.name)[:60].strip('-')}.S"
        tiles = np.flatnonzero(routine.address).tolist()
        file_at |= {(tile, int(routine.address[tile])): name for tile in tiles}
        for tile in tiles[:1]:
            base = int(routine.address[tile])
            (words,) = (np.frombuffer(own.data, "<u4") for own in tile_images[tile] if own.address == base)
            heading = f"# {routine.name}, as tile {tile} has it. Assemble it with --base {base:#x}.\n"
            yield name, heading + note + listing(words, base, routine.code.addresses(base))

    text_of = functools.lru_cache(maxsize=256)(_text)
    for tile, image in enumerate(tile_images[: contents.host.tile_count]):
        parts = [f"# Logical tile {tile}, physical tile {physical(tile)}.\n"]
        for segment in image:
            shared = file_at.get((tile, segment.address))
            parts.append(f"\n# {segment.address:#x}: {segment.name}, {len(segment.data):,} bytes\n")
            parts.append(f"#   see {shared}\n" if shared else text_of(segment))
        yield f"tile-{tile:04}.S", "".join(parts)


def _text(segment: Segment) -> str:
    words = np.frombuffer(segment.data, "<u4").tolist()
    if segment.executable:
        return listing(words, segment.address)
    lines = (words[first : first + _DATA_WORDS_A_LINE] for first in range(0, len(words), _DATA_WORDS_A_LINE))
    return "".join(f"    .long {', '.join(f'{word:#010x}' for word in line)}\n" for line in lines)
