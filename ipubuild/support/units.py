"""Sizes, ages and counts as people write them."""

import contextlib
import re

from pydantic import ByteSize, TypeAdapter

from ipubuild.support.errors import InputError

_QUANTITY = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def parse_size(text: str, option: str) -> int:
    # Pydantic ignores what follows a size, so it would take 1,5GB for one byte.
    if _QUANTITY.fullmatch(text.strip().lower()):
        with contextlib.suppress(ValueError):
            return int(TypeAdapter(ByteSize).validate_python(text))
    raise InputError(f"{option} {text}: give a size such as 500MB, 5GB or 2GiB")


def parse_age(text: str, option: str) -> float:
    found = _QUANTITY.fullmatch(text.strip().lower())
    if not found or found[2] not in _SECONDS:
        raise InputError(f"{option} {text}: give a number with s, m, h, d or w, such as 30d")
    return float(found[1]) * _SECONDS[found[2]]


def size_text(size_bytes: int) -> str:
    return ByteSize(size_bytes).human_readable(decimal=True, separator=" ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
