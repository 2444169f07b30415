"""Sizes, ages and counts as people write them."""

import re

from ipubuild.support.errors import InputError

_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def parse_size(text: str, option: str) -> int:
    return int(_quantity(text, _BYTES, f"{option} {text}: give a size such as 500MB, 5GB or 2GiB"))


def parse_age(text: str, option: str) -> float:
    return _quantity(text, _SECONDS, f"{option} {text}: give a number with s, m, h, d or w, such as 30d")


def _quantity(text: str, units: dict[str, int], complaint: str) -> float:
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([a-z]*)", text.strip().lower())
    if not found or found[2] not in units:
        raise InputError(complaint)
    return float(found[1]) * units[found[2]]


def size_text(size_bytes: int) -> str:
    for unit in ("TB", "GB", "MB", "kB"):
        if size_bytes >= _BYTES[unit.lower()]:
            return f"{size_bytes / _BYTES[unit.lower()]:.1f} {unit}"
    return f"{size_bytes} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
