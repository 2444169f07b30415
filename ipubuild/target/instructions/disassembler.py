"""Words to text that the assembler reads back."""

from collections.abc import Iterable, Iterator, Mapping

from ipubuild.target.instructions.encodings import BUNDLE_BIT, EXCHANGE, bundle_problem, encoding_of
from ipubuild.target.instructions.operands import Field, Register


def disassemble(word: int) -> str:
    """One instruction, without its bundle mark; or `.long` for a word that is none."""
    word = int(word)
    encoding = encoding_of(word)
    if encoding is None:
        return _data(word)
    in_decimal = encoding in EXCHANGE
    return f"{encoding.mnemonic} " + ", ".join(_operand(field, word, in_decimal) for field in encoding.fields)


def listing(words: Iterable[int], base: int = 0, labels: Mapping[str, int] | None = None) -> str:
    """One instruction or bundle a line, each with its address in a comment. `labels` gives addresses by name."""
    names: dict[int, str] = {}
    for name, address in (labels or {}).items():
        names[address] = names.get(address, "") + f"{name}:\n"
    lines = ((base + 4 * index, text) for index, text in _statements([int(word) for word in words]))
    return "".join(f"{names.get(address, '')}    {text:<91} # {address:#x}\n" for address, text in lines)


def _statements(words: list[int]) -> Iterator[tuple[int, str]]:
    """Each with the index of its first word."""
    numbered = enumerate(words)
    for index, word in numbered:
        encoding = encoding_of(word)
        following = words[index + 1] if index + 1 < len(words) else 0
        if word & following & BUNDLE_BIT and not bundle_problem(word, following):
            yield index, f"{{ {disassemble(word)}; {disassemble(following)} }}"
            next(numbered)
        elif encoding and encoding.mnemonic == "sendpicp" and index + 1 < len(words):
            yield index, disassemble(word)
            yield index + 1, _data(following)
            next(numbered)
        else:
            yield index, _data(word) if word & BUNDLE_BIT else disassemble(word)


def _data(word: int) -> str:
    return f".long {word:#010x}"


def _operand(field: Field, word: int, in_decimal: bool) -> str:
    value = field.unpack(word)
    if field.is_register:
        return f"{Register(field.kind, value)}{field.suffix}"
    return hex(value) if value > 0xFFFF and not in_decimal else str(value)
