"""The words of one tile's part in one host batch: its request, its packet headers, and the program that sends them.

The recipe is the peer's (ipu-stack), which took it from the output of Graphcore's compiler. Much of it is unexplained,
so these are the very same words. Every function works on many parts at once. Tiles here are physical.
"""

from typing import Any, NamedTuple

import numpy as np

from ipubuild.support.arrays import Bools, Ints, ceil_div
from ipubuild.target import memory
from ipubuild.target.instructions.control import Csr

REQUEST = memory.HOST_WINDOW
HEADERS = memory.HOST_WINDOW + 8
STAGING = memory.HOST_WINDOW + 0x180
"""A piece from the host lands here, and the tile then copies it into place."""
_CLOSE = memory.HOST_WINDOW + 0x160
"""The host's answer to a writer's last header spoils this word."""

_LONG_UNIT_BYTES = 64
_MOST_READ_BYTES, _MOST_WRITE_BYTES = 1024, 256
_LEAST_PAYLOAD_EVENTS = 18

_HOST_MUX, _NO_MUX = 0x600, 0x640
_SETZI_M8, _PUT_M8, _RETURN, _NOP = 0x19800000, 0x43808000, 0x43A00000, 0x19E00000
_SYNC, _SANS, _DELAY, _SEND_TWO_MORE = 0x41800000, 0x40C00000, 0x40A00000, 0x70200003
_ALL_RECEIVED, _BARRIERS_PASSED, _HOST_BARRIER, _REQUESTING_HOST_BARRIER = 0, 1, 7, 15


class Parts(NamedTuple):
    """Each is what one tile does in one batch."""

    tile: Ints
    writes: Bools
    """Whether the batch goes from the tiles to the host."""
    requests: Bools
    size_bytes: Ints
    """Of its piece; 0 if it has none."""
    address: Ints
    host_address: Ints
    """A multiple of 4,096, so that no packet crosses a page."""


class Words(NamedTuple):
    """Lists of different lengths: row `i` of `values`, where `present`."""

    values: Ints
    present: Bools

    @staticmethod
    def of(*columns: tuple[Any, Any]) -> "Words":
        """From pairs of a word and whether it is present. Either may be one for all rows."""
        arrays = np.broadcast_arrays(*(array for column in columns for array in column))
        return Words(np.stack(arrays[::2], axis=1), np.stack(arrays[1::2], axis=1))

    @property
    def counts(self) -> Ints:
        return np.asarray(self.present.sum(axis=1))

    def flat(self) -> Ints:
        return self.values[self.present]


class _Packet(NamedTuple):
    """The n-th packet of every part."""

    offset: Ints
    size_bytes: Ints
    """0 where a part has fewer."""


def requester(tile: Any) -> Any:
    """The tile that must ask for the host link on behalf of `tile`."""
    return tile & 0x3D


def request_bit(tile: Any) -> Any:
    """The bit for `tile` in its requester's two words, taken as one number."""
    position = 2 * (tile // 64) + (tile >> 1 & 1)
    return 1 << (position + 8 * (position >= 24))


def headers(parts: Parts) -> Words:
    """Two words for each packet. A writer ends with a *close*, an empty read whose answer says that all is written."""
    columns: list[tuple[Any, Any]] = []
    for offset, size_bytes in _packets(parts):
        last = offset + size_bytes == parts.size_bytes
        read_bits = np.where(parts.writes, 0, _read_bits(STAGING + offset, last))
        header = _header(parts.tile, read_bits, parts.host_address + offset, size_bytes)
        columns += [(word, size_bytes > 0) for word in header]
    close = _header(parts.tile, _read_bits(_CLOSE, last=True), 0, 0)
    return Words.of(*columns, *((word, parts.writes & (parts.size_bytes > 0)) for word in close))


def programs(parts: Parts) -> Words:
    """Each is padded to an even length, since it must start at a multiple of 8."""
    has_piece = parts.size_bytes > 0
    active, writer = has_piece | parts.requests, has_piece & parts.writes
    columns = [
        (_SANS + 1, ~active),
        (_SYNC + _BARRIERS_PASSED, ~active),
        (_SETZI_M8 + _HOST_MUX + requester(parts.tile), active),
        (_PUT_M8 + Csr.INCOMING_MUX, active),
        (_SYNC + np.where(parts.requests, _REQUESTING_HOST_BARRIER, _HOST_BARRIER), active),
        (_SETZI_M8 + np.where(parts.writes, 1, parts.size_bytes // 4), has_piece),
        (_PUT_M8 + Csr.INCOMING_COUNT, has_piece),
        (_send(REQUEST, 2), parts.requests),
    ]
    next_header = np.full_like(parts.tile, HEADERS)
    for offset, size_bytes in _packets(parts):
        exists, words = size_bytes > 0, size_bytes // 4
        columns += [
            (np.where(writer | (offset == 0), _send(next_header, 2), _SEND_TWO_MORE), exists),
            (_send(parts.address + offset, words), exists & writer),
            (_DELAY + _LEAST_PAYLOAD_EVENTS - words - 1, exists & writer & (words < _LEAST_PAYLOAD_EVENTS)),
        ]
        next_header = next_header + 8 * exists
    columns += [
        (_send(next_header, 2), writer),
        (_SYNC + _ALL_RECEIVED, has_piece),
        (_SYNC + _HOST_BARRIER, active),
        (_SETZI_M8 + _NO_MUX, active),
        (_PUT_M8 + Csr.INCOMING_MUX, active),
        (_RETURN, np.ones_like(active)),
    ]
    is_odd = np.sum([present for _, present in columns], axis=0) % 2 == 1
    return Words.of(*columns, (_NOP, is_odd))


def _packets(parts: Parts) -> list[_Packet]:
    """Long packets, as large as may be, and then a short one for what is left."""
    most_bytes = np.where(parts.writes, _MOST_WRITE_BYTES, _MOST_READ_BYTES)
    short_bytes = parts.size_bytes % _LONG_UNIT_BYTES
    long_bytes = parts.size_bytes - short_bytes
    packets = []
    for number in range(ceil_div(long_bytes, most_bytes).max(initial=0)):
        offset = number * most_bytes
        packets.append(_Packet(offset, np.clip(long_bytes - offset, 0, most_bytes)))
    return [*packets, _Packet(long_bytes, short_bytes)]


def _read_bits(address: Any, last: Any) -> Any:
    return 1 << 30 | 3 * last << 26 | (address - memory.SRAM_START) // 32


def _header(tile: Ints, read_bits: Any, host_address: Any, size_bytes: Any) -> tuple[Ints, Ints]:
    is_long = size_bytes >= _LONG_UNIT_BYTES
    unit = np.where(is_long, _LONG_UNIT_BYTES, 4)
    return (
        1 << 31 | is_long * (1 << 29) | tile << 15 | read_bits,
        (tile & 1) << 31 | host_address // unit << 4 | size_bytes // unit % 16,
    )


def _send(address: Any, words: Any) -> Any:
    """In both directions."""
    return 0x78000003 + (words - 1 << 21) + (address // 4 << 3)
