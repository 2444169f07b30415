"""What a card needs from Graphcore's Poplar SDK: the AMP's immediates, which are not public, and the bootloader."""

import re
from pathlib import Path
from typing import NamedTuple

from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError
from ipubuild.target.instructions.control import (
    AMP_F16_NAMES,
    AMP_F32_NAMES,
    AMP_NAMES,
    STAND_IN_AMP_SYMBOLS,
    amp_symbols,
)

BOOTLOADER = "tile_bootloader_cc_ipu21.elf"
STAND_IN = "stand-in"
STAND_IN_WARNING = "the AMP's immediates are stand-ins, so this code is for emulators and must not run on a card"

_HEADER = "gc_tile_defines.h"
_MOST_HEADER_BYTES = 64 << 20
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(TAMP_\w+)[ \t]+(.*)$", re.MULTILINE)
_NUMBER = re.compile(r"[\s(]*(0x[0-9a-f]{1,8}|0b[01]{1,32}|0|[1-9][0-9]{0,8})[ul]*[\s)]*", re.IGNORECASE)
_BY_HAND = f"give --amp-flags twelve numbers: {AMP_F16_NAMES[0]} to P3, then {AMP_F32_NAMES[0]} to P7"


class AmpFlags(NamedTuple):
    symbols: dict[str, int]
    stand_in: bool = False


def amp_flags_of(given: str | None, sdk: Path | None) -> AmpFlags:
    """`given` is the text of `--amp-flags`, which stands above the SDK's header."""
    if sdk and not sdk.is_dir():
        raise InputError(f"--sdk {sdk}: there is no such folder; give the folder of Graphcore's Poplar SDK")
    if given is not None and given.strip() == STAND_IN:
        return AmpFlags(STAND_IN_AMP_SYMBOLS, stand_in=True)
    if given is not None:
        return _checked(given.split(","), f"--amp-flags {given}")
    if sdk:
        return _from_header(sdk)
    raise InputError(
        "the matrix instructions hold immediates that only Graphcore's Poplar SDK gives; name its folder with --sdk, "
        f"or {_BY_HAND}. For an emulator, give --amp-flags {STAND_IN}"
    )


def bootloader_in(sdk: Path) -> Path:
    for path in sorted(sdk.rglob(BOOTLOADER)):
        return path
    raise InputError(f"--sdk {sdk}: there is no {BOOTLOADER} in it; give the folder of a Poplar SDK for the IPU21")


def _from_header(sdk: Path) -> AmpFlags:
    headers = sorted(sdk.rglob(_HEADER))
    if not headers:
        raise InputError(f"--sdk {sdk}: there is no {_HEADER} in it; give the folder of a Poplar SDK, or {_BY_HAND}")
    headers = [header for header in headers if "ipu21" in str(header.relative_to(sdk))] or headers
    definitions: dict[str, set[str]] = {}
    for header in headers:
        text = read_bounded(header, _MOST_HEADER_BYTES, _BY_HAND).decode("utf-8-sig", errors="replace")
        text = "\n".join(text.splitlines()).replace("\\\n", "")  # As in C, a backslash continues a line.
        for name, value in _DEFINITION.findall(_COMMENT.sub(" ", text)):
            definitions.setdefault(name, set()).add(value.strip())
    where = ", ".join(map(str, headers))
    for name in AMP_NAMES:
        if len(values := definitions.get(name, ())) != 1:
            problem = f"is defined both as {' and as '.join(sorted(values))}" if values else "is not defined"
            raise InputError(f"{where}: {name} {problem}; {_BY_HAND}")
    return _checked([definitions[name].pop() for name in AMP_NAMES], where)


def _checked(texts: list[str], where: str) -> AmpFlags:
    if len(texts) != len(AMP_NAMES):
        raise InputError(f"{where}: these are not twelve values; {_BY_HAND}; or say {STAND_IN}")
    values = []
    for name, text in zip(AMP_NAMES, texts, strict=True):
        number = _NUMBER.fullmatch(text)
        if not number or (value := int(number.group(1), 0)) > 63:
            raise InputError(f"{where}: {name} is {text.strip()!r}, which is no number from 0 to 63; {_BY_HAND}")
        values.append(value)
    symbols = amp_symbols(values)
    for names in (AMP_F16_NAMES, AMP_F32_NAMES):
        if len({symbols[name] for name in names}) < len(names):
            raise InputError(f"{where}: {names[0]} to {names[-1]} must all differ; {_BY_HAND}")
    return AmpFlags(symbols)
