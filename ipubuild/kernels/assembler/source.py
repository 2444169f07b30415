"""Cutting assembly text into labels, statements and bundles."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ipubuild.kernels.assembler.expressions import NAME
from ipubuild.kernels.assembler.instruction import AssemblyError

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*", re.DOTALL)
_PREPROCESSOR = re.compile(r"#(define|include|if|ifdef|ifndef|else|endif)\b")
_LABEL = re.compile(rf"({NAME}|\d+)\s*:\s*")


class Phrase(NamedTuple):
    """An instruction or a directive, as written."""

    name: str
    operands: tuple[str, ...]
    place: str


class Definition(NamedTuple):
    """Of a label."""

    name: str
    place: str


Item = Definition | Phrase | list[Phrase]
"""A list is a bundle."""


def parse(text: str, file: str) -> Iterator[Item]:
    bundle: list[Phrase] | None = None
    opened = ""
    for part, place in _parts(text, file):
        if part == "{" and bundle is None:
            bundle, opened = [], place
        elif part == "}" and bundle is not None:
            if len(bundle) != 2:
                raise AssemblyError(opened, "a bundle holds two instructions, as in { main; aux }")
            yield bundle
            bundle = None
        elif part in "{}":
            raise AssemblyError(place, f"this {part} has no partner; write a bundle as {{ main; aux }}")
        else:
            for item in _items(part, place):
                if bundle is None:
                    yield item
                elif isinstance(item, Phrase) and not item.name.startswith("."):
                    bundle.append(item)
                else:
                    raise AssemblyError(place, f"{item.name} cannot be in a bundle; put it before the {{")
    if bundle is not None:
        raise AssemblyError(opened, "this bundle is never closed; end it with }")


def _parts(text: str, file: str) -> Iterator[tuple[str, str]]:
    """Braces, and what stands between braces, semicolons and line ends; each with its place."""

    def blank(comment: re.Match[str]) -> str:
        if _PREPROCESSOR.match(comment[0]):
            problem = "there is no preprocessor; run cpp -P first, or name numbers with .equ"
        elif comment[0].startswith("/*") and not comment[0].endswith("*/"):
            problem = "this comment is never closed; end it with */"
        else:
            return " " + "\n" * comment[0].count("\n")
        line = text.count("\n", 0, comment.start()) + 1
        raise AssemblyError(f"{file}:{line}", problem)

    for number, line in enumerate(_COMMENT.sub(blank, text).split("\n"), 1):
        for part in re.findall(r"[{}]|[^{};]+", line):
            if part.strip():
                yield " ".join(part.split()), f"{file}:{number}"


def _items(part: str, place: str) -> Iterator[Definition | Phrase]:
    while label := _LABEL.match(part):
        yield Definition(label[1], place)
        part = part[label.end() :]
    if part:
        name, _, rest = part.partition(" ")
        yield Phrase(name.lower(), tuple(operand.strip() for operand in rest.split(",")) if rest else (), place)
