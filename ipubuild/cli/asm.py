"""`ipubuild asm`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.options import CacheOption
from ipubuild.driver.files import refuse_overwriting
from ipubuild.support.errors import InputError

_MAX_SOURCE_BYTES = 16 << 20
_ADDRESS_LIMIT = 1 << 21


def asm(
    source: Annotated[Path, typer.Argument(metavar="FILE.S", help="Assembly text.")],
    out: Annotated[Path, typer.Option(metavar="FILE.bin", help="Where to write the little-endian words.")],
    base: Annotated[str, typer.Option(metavar="ADDRESS", help="The address of the first word.")] = "0x4c000",
    cache: CacheOption = None,
) -> None:
    """Assemble plain text into instruction words.

    Example: ipubuild asm kernel.S --out kernel.bin --base 0x60000
    """
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.kernels.assembler.text import assemble
    from ipubuild.support.text import printable_lines

    refuse_overwriting((source,), (out,))
    assembled = assemble(_read(source), _address(base), str(source))
    for warning in assembled.warnings:
        print(f"warning: {printable_lines(warning)}", file=sys.stderr)
    write_atomically(out, assembled.words.astype("<u4").tobytes())


def _read(source: Path) -> str:
    from ipubuild.support.bounded import read_bounded

    data = read_bounded(source, _MAX_SOURCE_BYTES, "check the path")
    try:
        return "\n".join(line.decode("utf-8-sig") for line in data.splitlines())
    except UnicodeDecodeError:
        raise InputError(f"{source}: this is not UTF-8 text; save the file as UTF-8") from None


def _address(text: str) -> int:
    try:
        address = int(text, 0)
    except ValueError:
        address = -1
    if address not in range(0, _ADDRESS_LIMIT, 4):
        raise InputError(f"--base is {text}; give a multiple of 4 below {_ADDRESS_LIMIT:#x}, such as 0x4c000")
    return address
