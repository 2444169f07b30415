"""The link between the tiles and the host's memory: requests, headers and payloads, word by word.

The model follows the peer's recipe (ipu-stack), and much of it is inferred. It gives packets no true time.
"""

from typing import Any, TypeAlias

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.host_transfers import PAGE_BYTES
from ipubuild.support.arrays import Array, Bools, Ints
from ipubuild.target.instructions.control import Csr
from ipubuild.target.memory import HOST_WINDOW, SRAM_START, STANDARD_ELEMENT_BYTES
from ipubuild.target.topology import MAX_TILES, physical
from ipubuild.verify.emulate.memory import is_executable, may_access, word_at
from ipubuild.verify.emulate.state import JUNK, SUPERVISOR, WORD, Context, Reason, Records, TileState, fail

_HOST_MUX = 0x600
_REQUESTER_BITS = 0x3D
_REQUEST_WORDS = 2
_LEAST_WRITE_EVENTS = 20
_LAST = 3
_WAIT_FOR_HOST, _DELAY = 0x41800000, 0x40A00000
_SEND, _SENDOFF = 0x78000003, 0x70000003
"""In both directions."""

_STREAM = np.dtype(
    [
        (name, np.int64)
        for name in (
            "physical",
            "is_open",
            "request_words",  # Still to come.
            "request",
            "address",  # Of the word that a `sendoff` would send next; 0 if no message is being sent.
            "header",  # Its first word, until the second comes.
            "payload_words",  # Still to come.
            "host_word",
            "next_header_cycle",
            "has_packets",
            "has_ended",
        )
    ]
)
Stream: TypeAlias = Any
"""What one tile has sent since the last host barrier."""

_PHYSICAL = physical(np.arange(MAX_TILES))
_LOGICAL = np.argsort(_PHYSICAL)
_REQUESTER = _LOGICAL[_PHYSICAL & _REQUESTER_BITS]
_REQUEST_POSITION = 2 * (_PHYSICAL >> 6) + (_PHYSICAL >> 1 & 1)
_REQUEST_BIT = 1 << _REQUEST_POSITION + 8 * (_REQUEST_POSITION >= 24)


class HostLink:
    def __init__(self, size_bytes: int) -> None:
        self.words = np.zeros(size_bytes // 4, np.uint32)
        """The host's pages, end to end."""
        self.written = np.zeros(len(self.words), bool)
        """The words that tiles have written in this batch."""
        self._streams = np.zeros(MAX_TILES, _STREAM)

    def restart(self, *, present: Bools, requesting: Bools) -> None:
        """A host barrier has passed. Only the tiles that are `present` may send until the next."""
        self._streams[:] = 0
        self._streams["physical"], self._streams["is_open"] = _PHYSICAL, present
        self._streams["request_words"] = _REQUEST_WORDS * requesting

    def serve(self, tiles: Records, contexts: Records, chosen: Ints) -> None:
        """Run each chosen supervisor's instruction, and any like it that follow. A fault is left in its `reason`."""
        _serve(tiles, contexts, self._streams, chosen, self.words, self.written)

    def unfinished(self) -> list[tuple[Bools, str]]:
        """What may be wrong when a host barrier comes, each by tile."""
        streams = self._streams
        requested, has_packets = streams["request"][_REQUESTER] & _REQUEST_BIT != 0, streams["has_packets"] != 0
        served = np.zeros(MAX_TILES, np.int64)
        np.add.at(served, _REQUESTER, _REQUEST_BIT)
        is_cut = (streams["request_words"] | streams["header"] | streams["payload_words"]) != 0
        return [
            (is_cut, "its request or its last packet is cut short"),
            (streams["request"] & ~served != 0, "its request names a tile that it does not serve"),
            (has_packets & ~requested, "no request names this tile, so the host would never take its packets"),
            (requested & ~has_packets, "a request names this tile, but it sends no packet"),
            (has_packets & (streams["has_ended"] == 0), "none of its headers is marked as the last"),
        ]


@compiled(allocates=False)
def _serve(tiles: Records, contexts: Records, streams: Records, chosen: Ints, host: Array, written: Bools) -> None:
    for number in chosen:
        tile, supervisor, stream = tiles[number], contexts[number, SUPERVISOR], streams[number]
        word = word_at(tile, supervisor.pc)
        supervisor.reason, supervisor.due = 0, tile.cycle
        if not stream.is_open:
            fail(supervisor, Reason.OUTSIDE_ROW)
        elif not _is_for_host(word):
            fail(supervisor, Reason.BAD_HOST_SEND)
        while not supervisor.reason and is_executable(supervisor.pc) and _is_for_host(word):
            if word >> 28 == _SEND >> 28:
                _send(tile, supervisor, stream, word, host, written)
            else:
                _wait(supervisor, stream, word)
            if not supervisor.reason:
                supervisor.pc += 4
                word = word_at(tile, supervisor.pc)
        stream.address = 0


@compiled(allocates=False)
def _is_for_host(word: int) -> bool:
    is_send = word & 0xF8000007 == _SEND or word & 0xF8103FFF == _SENDOFF
    return is_send or word == _WAIT_FOR_HOST or word & 0xFFF80000 == _DELAY


@compiled(allocates=False)
def _wait(supervisor: Context, stream: Stream, word: int) -> None:
    """The host answers at once, so a count that is not 0 by now never will be."""
    stream.address = 0
    supervisor.due += (word & 0x7FFFF) + 1
    if word == _WAIT_FOR_HOST and supervisor.csr[Csr.INCOMING_COUNT.value]:
        supervisor.detail = supervisor.csr[Csr.INCOMING_COUNT.value]
        fail(supervisor, Reason.WORDS_MISSING)


@compiled(allocates=False)
def _send(tile: TileState, supervisor: Context, stream: Stream, word: int, host: Array, written: Bools) -> None:
    count = (word >> 21 & 63) + 1
    if word & 0xF8000007 == _SEND:
        stream.address = 4 * (word >> 3 & 0x3FFFF) + supervisor.csr[Csr.OUTGOING_BASE.value] & WORD
    else:
        count += (word >> 14 & 63) << 6
    if supervisor.csr[Csr.INCOMING_MUX.value] != _HOST_MUX + (stream.physical & _REQUESTER_BITS):
        supervisor.detail = supervisor.csr[Csr.INCOMING_MUX.value]
        fail(supervisor, Reason.BAD_MUX)
    for _ in range(count):
        if supervisor.reason or not may_access(supervisor, stream.address, 4, False):
            return
        value = word_at(tile, stream.address)
        if stream.request_words:
            stream.request |= value << 32 * (_REQUEST_WORDS - stream.request_words)
            stream.request_words -= 1
        elif stream.payload_words:
            host[stream.host_word], written[stream.host_word] = value, True
            stream.host_word += 1
            stream.payload_words -= 1
        elif stream.has_ended:
            fail(supervisor, Reason.AFTER_LAST_PACKET)
        elif stream.header:
            _packet(tile, supervisor, stream, value, host)
        else:
            stream.header = value | 1 << 32  # So that even a word of zeros counts as having come.
        stream.address += 4
        supervisor.due += 1


@compiled(allocates=False)
def _packet(tile: TileState, supervisor: Context, stream: Stream, second: int, host: Array) -> None:
    first, stream.header = stream.header & WORD, 0
    is_read, is_long, mark, place = first >> 30 & 1, first >> 29 & 1, first >> 26 & 3, first & 0x7FFF
    unit_words = 16 if is_long else 1
    words = unit_words * (16 if is_long and second & 15 == 0 else second & 15)
    host_word, address = unit_words * (second >> 4 & 0x7FFFFFF), SRAM_START + 32 * place
    is_own = first >> 28 & 9 == 8 and first >> 15 & 0x7FF == stream.physical and second >> 31 == stream.physical & 1
    if is_read:
        is_close = host_word == 0 and mark == _LAST
        is_placed = HOST_WINDOW <= address < HOST_WINDOW + STANDARD_ELEMENT_BYTES
        is_sound = is_placed and (mark == 0 or mark == _LAST) and (words > 0 or is_close)
    else:
        is_sound = mark == 0 and place == 0 and words > 0
    if not is_own or not is_sound:
        supervisor.detail = first << 32 | second
        fail(supervisor, Reason.BAD_HEADER)
    elif host_word + words > min(len(host), (host_word | PAGE_BYTES // 4 - 1) + 1):
        supervisor.detail = 4 * host_word
        fail(supervisor, Reason.PACKET_OUTSIDE)
    elif supervisor.due < stream.next_header_cycle:
        fail(supervisor, Reason.HEADER_TOO_SOON)
    elif not is_read:
        stream.host_word, stream.payload_words = host_word, words
        stream.next_header_cycle = supervisor.due + _LEAST_WRITE_EVENTS
    elif may_access(supervisor, address, 4, True):
        # The answer to a close, which reads nothing, is one word of no meaning.
        for index in range(max(words, 1)):
            tile.memory[(address - SRAM_START >> 2) + index] = host[host_word + index] if words else JUNK
        supervisor.csr[Csr.INCOMING_COUNT.value] -= max(words, 1)
    stream.has_packets, stream.has_ended = 1, mark == _LAST
