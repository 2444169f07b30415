"""One tile's whole program as assembly, with the operators and the buffers that each call and message is for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.ir.image import Segment, image_of, machine_code_of
from ipubuild.ir.package.contents import Batch, Contents
from ipubuild.support.arrays import Ints
from ipubuild.support.text import printable
from ipubuild.target.instructions.encodings import encoding_of
from ipubuild.target.topology import physical
from ipubuild.tools.device.sdk import STAND_IN, amp_flags_of
from ipubuild.tools.show.instructions import statements
from ipubuild.tools.show.memory import buffer_name
from ipubuild.tools.show.report import Report, Table

_COMMON_ROUTINES = 2
"""The runtime and the host routine. The kernels follow, in order of their first calls."""
_DATA_WORDS_A_LINE = 4
_INSTRUCTION_WIDTH = 48
_POINTER_MASK = (1 << 18) - 1

Comments = dict[int, str]
"""By the index of a word."""


class Line(NamedTuple):
    address: int | None
    instruction: str
    comment: str = ""


def tile_report(contents: Contents, tile: int) -> Report:
    """A table for each part of the program, in order of address."""
    program, report = _Program(contents, tile), []
    for segment in image_of(contents, amp_flags_of(STAND_IN, None).symbols, tile):
        columns = zip(*program.lines(segment), strict=True)
        report.append(Table(program.title(segment), dict(zip(Line._fields, columns, strict=False))))
    return report


def assembly_text(report: Report, tile: int) -> str:
    lines = [f"# Logical tile {tile}, physical tile {physical(tile)}. The AMP's immediates are stand-ins."]
    for part in report:
        lines.append(f"\n# {printable(part.title)}")
        for address, instruction, comment in part.rows():
            remark = f" # {address:#x} {comment}" if address is not None else ""
            lines.append(printable(f"{instruction:<{_INSTRUCTION_WIDTH}}{remark}".rstrip()))
    return "\n".join(lines)


def without_addresses(report: Report) -> Report:
    """For comparing: one more instruction would otherwise change every line after it."""
    return [part._replace(columns={name: part.columns[name] for name in Line._fields[1:]}) for part in report]


def _operands(word: int) -> tuple[str, list[int]]:
    encoding = encoding_of(word)
    return (encoding.mnemonic, [field.unpack(word) for field in encoding.fields]) if encoding else ("", [])


class _Program:
    def __init__(self, contents: Contents, tile: int) -> None:
        self._contents, self._tile, self._names = contents, tile, contents.names.nodes
        self._code = machine_code_of(contents)
        self._routines = {int(own.address[tile]): own for own in self._code.routines if own.address[tile]}
        self._exchange_phases = [number for number, step in enumerate(contents.calls) if step.exchanges]
        self._touched: dict[tuple[int, int], list[tuple[int, ...]]] = defaultdict(list)
        for task in contents.notes.tasks:
            self._touched[task.superstep, task.node].append(task.buffers)
        self._calls = list(self._kernel_calls())
        variants = dict.fromkeys(batch.calls.variant for step in contents.calls for batch in step.batches)
        kernels = zip(self._code.routines[_COMMON_ROUTINES:], variants, strict=False)
        self._variants = {int(kernel.address[tile]): variant for kernel, variant in kernels if kernel.address[tile]}

    def title(self, segment: Segment) -> str:
        if (exchange := _exchange_of(segment)) is not None:
            return f"{segment.name}: {self._exchange_name(exchange)}"
        variant = self._variants.get(segment.address)
        users = dict.fromkeys(self._names[batch.node] for _, batch, _ in self._calls if batch.calls.variant == variant)
        return f"kernel {segment.name}, for {' '.join(users)}" if users else segment.name

    def lines(self, segment: Segment) -> Iterator[Line]:
        words = np.frombuffer(segment.data, "<u4")
        if not segment.executable:
            for first in range(0, len(words), _DATA_WORDS_A_LINE):
                data = ", ".join(f"{word:#010x}" for word in words[first : first + _DATA_WORDS_A_LINE].tolist())
                yield Line(segment.address + 4 * first, f"    .long {data}")
            return
        routine, exchange = self._routines.get(segment.address), _exchange_of(segment)
        comments = self._control(words.tolist()) if segment.name == self._code.control.name else {}
        if exchange is not None:
            comments = self._row(exchange, words.tolist())
        labels = routine.code.addresses(segment.address) if routine else None
        for address, text in statements(words, segment.address, labels):
            yield Line(address, text, comments.get((address - segment.address) // 4, "") if address else "")

    def _kernel_calls(self) -> Iterator[tuple[int, Batch, int]]:
        """In the order of the control program: each call's phase, its batch, and its place in that."""
        for phase, step in enumerate(self._contents.calls):
            for batch in step.batches:
                yield from ((phase, batch, call) for call in np.flatnonzero(batch.calls.tile == self._tile).tolist())

    def _control(self, words: list[int]) -> Comments:
        runtime = self._code.routines[0]
        shared = {address: name for name, address in runtime.code.addresses(int(runtime.address[self._tile])).items()}
        comments, calls, exchanges = {}, iter(self._calls), iter(range(len(self._exchange_phases)))
        row_calls = {int(link.call[self._tile]) for link in self._code.exchanges}
        for index, (mnemonic, operands) in enumerate(map(_operands, words)):
            if mnemonic not in ("call", "bri"):
                continue
            if index in row_calls or shared.get(operands[-1]) == "skip_exchange":
                exchange = next(exchanges, None)
                comments[index] = self._exchange_name(exchange) + "; this tile is idle" * (index not in row_calls)
            elif operands[-1] in self._variants and (call := next(calls, None)):
                comments[index] = self._call(*call)
            else:
                comments[index] = shared.get(operands[-1], "")
        return comments

    def _call(self, phase: int, batch: Batch, call: int) -> str:
        calls, kernel = batch.calls, batch.calls.variant.kernel
        shape = " ".join(map("{}={}".format, kernel.shape_names, calls.arguments[call].tolist()))
        operands = [self._buffer_at(phase, batch.node, address) for address in calls.operands[call].tolist()]
        reads = f"; reads {', '.join(operands[kernel.results :])}" * (len(operands) > kernel.results)
        writes = ", ".join(operands[: kernel.results])
        return f"phase {phase}, {self._names[batch.node]}: {calls.variant.label} {shape}; writes {writes}{reads}"

    def _exchange_name(self, exchange: int | None) -> str:
        if exchange is None:
            return "an exchange"
        served = dict.fromkeys(self._names[owner.node] for owner in self._contents.owners[exchange])
        return f"exchange {exchange}, after phase {self._exchange_phases[exchange]}, for {' '.join(served)}"

    def _row(self, exchange: int, words: list[int]) -> Comments:
        """A send is known by its source address, and a receive by the write pointer that is set for it."""
        phase, rows, tile = self._contents.transfers[exchange], self._contents.rows[exchange], self._tile
        nodes, counts = zip(*self._contents.owners[exchange], strict=True)
        node, superstep = np.repeat(nodes, counts), self._exchange_phases[exchange]

        def describe(verb: str, address: int, transfers: list[int], tiles: Ints) -> str:
            others = np.unique(tiles).tolist()
            buffer = self._buffer_at(superstep, int(node[transfers[0]]), address)
            more = f" and {len(others) - 1} more" * (len(others) > 1)
            return f"{self._names[node[transfers[0]]]}: {verb.format(buffer)} tile {others[0]}{more}"

        sent, received = defaultdict(list), defaultdict(list)
        for transfer in np.flatnonzero(phase.source_tile == tile).tolist():
            sent[int(phase.source_address[transfer])].append(transfer)
        arrivals = np.flatnonzero(phase.destination_tile == tile)
        transfers = np.searchsorted(phase.destination_first, arrivals, "right") - 1
        for address, transfer in zip(phase.destination_address[arrivals].tolist(), transfers.tolist(), strict=True):
            received[address].append(transfer)
        base, first = 0 if rows.bases is None else int(rows.bases.address[tile]), phase.destination_first
        comments = {}
        for index, source, pointer in _addresses_in_row(words):
            if source is not None and (own := sent.get(source) or sent.get(source := source + base)):
                receivers = np.concatenate([phase.destination_tile[first[each] : first[each + 1]] for each in own])
                comments[index] = describe("sends {} to", source, own, receivers)
            elif pointer is not None and pointer in received:
                own = received[pointer]
                comments[index] = describe("receives {} from", pointer, own, phase.source_tile[own])
        return comments

    def _buffer_at(self, phase: int, node: int, address: int) -> str:
        """Among those that the operator's tasks of that phase touch."""
        buffers, found = self._contents.buffers, dict[str, None]()
        for buffer in (buffer for task in self._touched[phase, node] for buffer in task):
            offset = address - int(buffers.address[buffer, self._tile])
            if 0 <= offset < buffers.size_bytes[buffer, self._tile]:
                found[buffer_name(self._contents, buffer) + f" +{offset}" * (offset > 0)] = None
        return " or ".join(found) or f"{address:#x}"


def _exchange_of(segment: Segment) -> int | None:
    kind, _, number = segment.name.partition(" ")
    return int(number) if kind == "row" and number.isdecimal() else None


def _addresses_in_row(words: list[int]) -> Iterator[tuple[int, int | None, int | None]]:
    """The index of each word that starts a send or sets the write pointer, with the one or the other address."""
    numbered = enumerate(words)
    for index, word in numbered:
        match _operands(word):
            case "send", [_, item, sctl]:
                yield index, item << 2 + (sctl >> 2), None
            case ("delaypic", [_, 0, pointer]) | ("sendpic", [_, 2, pointer]):
                yield index, None, 4 * pointer
            case "sendpicp", _:
                yield index, None, 4 * (next(numbered, (0, 0))[1] & _POINTER_MASK)
