"""Each tile's host code: one routine that all tiles share, and the tile's own programs and table.

The control program calls the routine as it calls a kernel, once for the weights, and for the inputs and the outputs of
each call. `$m0` holds the address of that stream's entries in the table. An entry stands for some batches in a row:

    batches, program, packets, target, request, request

A zero follows a stream's last entry. `packets` points further on in the table, to the bytes to copy from staging, the
number of header words, and those words. `target` is where the first batch's piece goes; each next one follows it.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ipubuild.backend.codegen import host_words
from ipubuild.backend.codegen.host_words import HEADERS, REQUEST, STAGING, Parts, Words
from ipubuild.ir.code import Code
from ipubuild.ir.host_transfers import PAGE_BYTES, HostTransfers, Stream
from ipubuild.ir.machine_code import Block
from ipubuild.kernels.assembler import registers
from ipubuild.kernels.assembler.builder import Assembler
from ipubuild.kernels.assembler.registers import a0_1, lr, m6_7, mvertex_base, mzero, sp
from ipubuild.support.arrays import Bools, Ints, boundaries, ragged, round_up, totals
from ipubuild.target.instructions.control import Csr
from ipubuild.target.topology import MAX_TILES, physical

_PHYSICAL = physical(np.arange(MAX_TILES))
_LOGICAL = np.argsort(_PHYSICAL)
_ENTRY_WORDS = 6


class _Entries(NamedTuple):
    stream: Ints
    tile: Ints
    batches: Ints
    """0 in the entry that ends a stream."""
    size_bytes: Ints
    address: Ints
    request: Ints


class _Lists(NamedTuple):
    """Lists of words that entries point to, in order of tile. Entries of one tile share equal lists."""

    words: Ints
    word_count: Ints
    """By tile."""
    offset_bytes: Ints
    """By entry: where its list starts among its tile's."""


class HostCode:
    """Arrays are by logical tile. No size depends on an address, so sizes can be had before placement."""

    def __init__(self, transfers: HostTransfers) -> None:
        streams = [_entries(stream, number) for number, stream in enumerate(transfers)]
        joined = _Entries(*map(np.concatenate, zip(*streams, strict=True)))
        order = np.argsort(joined.tile, kind="stable")
        self._entries = entries = _Entries(*(column[order] for column in joined))
        self._programs, self._packets = _lists(entries, transfers.host_addresses)

        self._entry_words = np.where(entries.batches > 0, _ENTRY_WORDS, 1)
        place = entries.stream * MAX_TILES + entries.tile
        stream_words = totals(place, self._entry_words, len(transfers) * MAX_TILES).reshape(-1, MAX_TILES)
        self._all_entry_words = stream_words.sum(axis=0)
        self.weights_offset, self.inputs_offset, self.outputs_offset = 4 * (stream_words.cumsum(axis=0) - stream_words)
        """Add the table's address to get `$m0` for that stream."""
        self.program_bytes: Ints = 4 * self._programs.word_count
        self.table_bytes: Ints = round_up(4 * (self._all_entry_words + self._packets.word_count), 8)

    def blocks(self, program_address: Ints, table_address: Ints) -> tuple[Block, Block]:
        """Both addresses are multiples of 8. The programs are code, and the table is data."""
        entries, tile = self._entries, self._entries.tile
        fields = (
            entries.batches,
            program_address[tile] + self._programs.offset_bytes,
            table_address[tile] + 4 * self._all_entry_words[tile] + self._packets.offset_bytes,
            entries.address,
            entries.request & 0xFFFFFFFF,
            entries.request >> 32,
        )
        entry_words = np.stack(fields, axis=1)[np.arange(_ENTRY_WORDS) < self._entry_words[:, None]]
        edges = boundaries(self.table_bytes // 4)
        table = np.zeros(edges[-1], np.uint32)
        owner, position = ragged(self._all_entry_words)
        table[edges[owner] + position] = entry_words
        owner, position = ragged(self._packets.word_count)
        table[edges[owner] + self._all_entry_words[owner] + position] = self._packets.words
        programs, program_edges = self._programs.words.astype(np.uint32), boundaries(self._programs.word_count)
        return (
            Block("host programs", True, programs, program_edges[:-1], program_edges[1:], program_address),
            Block("host table", False, table, edges[:-1], edges[1:], table_address),
        )


@functools.cache
def host_routine() -> Code:
    """It follows the kernels' calling convention."""
    asm = Assembler()
    entry, batches, packets, target, count, word, source, place, _, caller = registers.M[:10]
    asm.mov(caller, lr)
    asm.put(Csr.OUTGOING_BASE, mzero)  # A Repeat may have left a base.
    asm.add(sp, sp, -8)

    asm.label("next_entry")
    asm.ld32(batches, entry, 0)
    asm.brz(batches, "done")
    asm.ld32(packets, entry, 2)
    asm.ld32(target, entry, 3)
    asm.setzi(place, REQUEST)
    for index in range(2):
        asm.ld32(word, entry, 4 + index)
        asm.st32(word, place, index)
    asm.ld32(count, packets, 1)
    asm.add(source, packets, 8)
    asm.setzi(place, HEADERS)
    asm.bri("headers_left")
    asm.label("next_header")
    asm.ld32step(word, mzero, source, 1)
    asm.st32step(word, mzero, place, 1)
    asm.label("headers_left")
    asm.brnzdec(count, "next_header")

    asm.label("next_batch")
    asm.ld32(word, entry, 1)
    asm.setzi(lr, "transferred")
    asm.br(word)
    asm.label("transferred")
    asm.ld32(count, packets, 0)
    asm.brz(count, "copied")
    asm.st32(target, sp, 0)
    asm.st32(count, sp, 1)
    asm.setzi(word, "copy")
    asm.runall(word, sp, 0)
    asm.sync(2)
    asm.add(target, target, PAGE_BYTES)
    asm.label("copied")
    asm.add(batches, batches, -1)
    asm.brnz(batches, "next_batch")
    asm.add(entry, entry, 4 * _ENTRY_WORDS)
    asm.bri("next_entry")

    asm.label("done")
    asm.add(sp, sp, 8)
    asm.br(caller)
    _copy_from_staging(asm)
    return asm.code()


def _copy_from_staging(asm: Assembler) -> None:
    """One worker is enough beside the host's pace. Its arguments are the target, a multiple of 8, and the bytes."""
    worker, target, size_bytes, pairs, staging, word = registers.M[:6]
    asm.label("copy")
    asm.get(worker, Csr.WSR)
    asm.and_(worker, worker, 7)
    asm.brnz(worker, "exit")
    asm.ld32(target, mvertex_base, 0)
    asm.ld32(size_bytes, mvertex_base, 1)
    asm.setzi(staging, STAGING)
    asm.add(pairs, size_bytes, -4)  # The last word goes first, since it may belong to no pair.
    asm.ld32(word, staging, pairs, 0)
    asm.st32(word, target, pairs, 0)
    asm.shr(pairs, size_bytes, 3)
    asm.ld64step(a0_1, mzero, staging, 1)
    asm.tapack(m6_7, staging, mzero, target)
    with asm.rpt(pairs):
        asm.ldst64pace(a0_1, a0_1, m6_7, mzero, 0)
    asm.label("exit")
    asm.exitz(mzero)


def _entries(stream: Stream, number: int) -> _Entries:
    """By tile. An entry lasts while the tile's program and packets stay the same, and its pieces follow each other."""
    pieces, batch_count = stream.pieces(), stream.batch_count
    size_bytes, address, request = np.zeros((3, MAX_TILES, batch_count + 1), np.int64)
    size_bytes[pieces.tile, pieces.batch], address[pieces.tile, pieces.batch] = pieces.size_bytes, pieces.address
    targets = _PHYSICAL[pieces.tile]
    np.add.at(request, (_LOGICAL[host_words.requester(targets)], pieces.batch), host_words.request_bit(targets))

    starts = np.ones(size_bytes.shape, bool)
    starts[:, 1:-1] = ((np.diff(size_bytes) != 0) | (np.diff(request) != 0))[:, :-1]
    # A writer's program holds the addresses that it sends from.
    starts[pieces.tile, pieces.batch] |= pieces.starts_slice | _writes(number)
    tile, first = np.nonzero(starts)
    batches = np.where(first < batch_count, np.roll(first, -1) - first, 0)
    return _Entries(np.full_like(tile, number), tile, batches, size_bytes[starts], address[starts], request[starts])


def _writes(stream: Ints | int) -> Bools:
    return np.asarray(stream == HostTransfers._fields.index("outputs"))


def _lists(entries: _Entries, host_addresses: Ints) -> tuple[_Lists, _Lists]:
    """The programs, and the packets."""
    writes = _writes(entries.stream) & (entries.size_bytes > 0)
    host_address, requests = host_addresses[entries.tile], entries.request != 0
    parts = Parts(_PHYSICAL[entries.tile], writes, requests, entries.size_bytes, entries.address, host_address)
    kind = 2 * entries.size_bytes + writes
    program_kind = np.where(writes, -1 - np.arange(len(kind)), 2 * kind + requests)

    def shared(kinds: Ints, words_of: Callable[[Parts], Words]) -> _Lists:
        used = np.flatnonzero(entries.batches)
        _, first, which = np.unique((entries.tile[used] << 32) + kinds[used], return_index=True, return_inverse=True)
        words, tile = words_of(Parts._make(column[used[first]] for column in parts)), entries.tile[used[first]]
        count, offset = totals(tile, words.counts, MAX_TILES), np.zeros_like(kinds)
        offset[used] = (boundaries(words.counts)[:-1] - boundaries(count)[tile])[which]
        return _Lists(words.flat(), count, 4 * offset)

    return shared(program_kind, host_words.programs), shared(kind, _packets)


def _packets(parts: Parts) -> Words:
    headers = host_words.headers(parts)
    lengths = Words.of((parts.size_bytes * ~parts.writes, True), (headers.counts, True))
    return Words._make(map(np.hstack, zip(lengths, headers, strict=True)))
