"""One exchange phase of a placed program, and what makes it legal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import InputError
from ipubuild.target import fabric, memory, topology

MAX_EVENTS = 2**31 - 1
"""Events are 32-bit numbers."""

_MOST_OVERHEAD_EVENTS = 400
"""More than routes, write lags and format changes can add to one transfer that runs alone."""


class Reads(NamedTuple):
    """The source addresses of some transfers in one iteration."""

    transfer: Ints
    address: Ints


@dataclass(frozen=True)
class Phase:
    """Transfers in list order. Tiles are logical, addresses are bytes, and arrays are int32 but `paired`."""

    tile_count: int
    source_tile: Ints
    source_address: Ints
    """In the first iteration, which is what rows hold."""
    words: Ints
    paired: Bools
    destination_first: Ints
    """Where each transfer's entries start in the two destination arrays, then where the last ones end."""
    destination_tile: Ints
    destination_address: Ints
    stride_bytes: Ints | None = None
    """What each iteration of a Repeat adds to each source address, unless none moves."""
    iterations: int = 1
    """1 unless a source moves, so that the other exchanges of a Repeat do not depend on its count."""

    @property
    def items(self) -> Ints:
        """The events that each transfer lasts."""
        return np.where(self.paired, self.words >> 1, self.words)

    def reads(self) -> Iterator[Reads]:
        """Those of the first iteration, and then, for each later one, those that have moved."""
        yield Reads(np.arange(len(self.words), dtype=np.int32), self.source_address)
        if self.stride_bytes is not None:
            moving = np.flatnonzero(self.stride_bytes).astype(np.int32)
            for iteration in range(1, self.iterations):
                yield Reads(moving, self.source_address[moving] + iteration * self.stride_bytes[moving])


def owners(first: Ints) -> Ints:
    """The group of each entry, given where the groups start and where the last one ends."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))


def element_mask(address: Ints, size_bytes: Ints) -> Ints:
    """One bit for each memory element that a range of bytes touches."""
    lowest = memory.element(memory.SRAM_START)
    first, last = memory.element(address) - lowest, memory.element(address + size_bytes - 1) - lowest
    return np.asarray((2 << last) - (1 << first), np.int32)


def read_elements(phase: Phase) -> Ints:
    """The elements that each transfer reads in any iteration, as a mask."""
    masks = np.zeros(len(phase.words), np.int32)
    for transfer, address in phase.reads():
        masks[transfer] |= element_mask(address, 4 * phase.words[transfer])
    return masks


def validate_phase(phase: Phase, where: str) -> None:
    """Raise `InputError` unless some timing can encode `phase`. Compiled loops rely on this."""
    _validate_arrays(phase, where)
    transfers = _Entries(where, np.arange(len(phase.words)))
    destinations = _Entries(where, owners(phase.destination_first))
    _validate_transfers(phase, transfers)
    for transfer, address in phase.reads():
        _validate_addresses(phase, _Entries(where, transfer), address, "source")
    _validate_addresses(phase, destinations, phase.destination_address, "destination")
    _validate_receivers(phase, destinations)
    _validate_loopbacks(phase, destinations)


@dataclass(frozen=True)
class _Entries:
    """The entries of some arrays of a phase, with the transfer that each belongs to."""

    where: str
    transfer: Ints

    def refuse(self, wrong: Bools, reason: Callable[[int], str]) -> None:
        if wrong.any():
            entry = int(wrong.argmax())
            raise InputError(f"{self.where}, transfer {self.transfer[entry]}: {reason(entry)}")


def _validate_arrays(phase: Phase, where: str) -> None:
    def require(condition: object, fault: str) -> None:
        if not condition:
            raise InputError(f"{where}: {fault}; the phase is damaged, so make it again")

    if type(phase.tile_count) is not int or not 1 <= phase.tile_count <= topology.MAX_TILES:
        raise InputError(f"{where}: the tile count is {phase.tile_count!r}; use 1 to {topology.MAX_TILES}")
    for name in (field.name for field in fields(Phase) if field.type in (Ints, Bools)):
        array, kind = getattr(phase, name), np.dtype(bool if name == "paired" else np.int32)
        is_list = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == kind
        require(is_list, f"{name} is not a list of {kind}")
    count, first, entries = len(phase.words), phase.destination_first, len(phase.destination_tile)
    agree = len(phase.source_tile) == len(phase.source_address) == len(phase.paired) == count
    require(agree, "the transfers' arrays differ in length")
    require(len(phase.destination_address) == entries, "the destinations' arrays differ in length")
    spans = len(first) == count + 1 and first[0] == 0 and first[-1] == entries
    require(spans and (first[:-1] <= first[1:]).all(), f"destination_first does not divide its {entries} entries")
    if (strides := phase.stride_bytes) is not None:
        regular = strides.shape == (count,) and strides.dtype == np.int32
        most_bytes = (memory.SRAM_END - memory.SRAM_START) // phase.iterations
        require(regular and ((strides >= 0) & (strides <= most_bytes)).all(), "a stride is out of range")


def _validate_transfers(phase: Phase, transfers: _Entries) -> None:
    source, words, paired = phase.source_tile, phase.words, phase.paired
    transfers.refuse(
        (source < 0) | (source >= phase.tile_count),
        lambda i: f"source tile {source[i]} is out of range; use 0 to {phase.tile_count - 1}",
    )
    transfers.refuse(np.diff(phase.destination_first) == 0, lambda _: "it has no destination; remove it")
    transfers.refuse(words < 1, lambda i: f"it has {words[i]} words; send at least one")
    transfers.refuse(
        paired & (words % 2 == 1), lambda i: f"{words[i]} words are not whole 64-bit items; send it unpaired"
    )
    transfers.refuse(
        phase.items > fabric.MAX_ITEMS,
        lambda i: f"{words[i]} words are more than a message's {fabric.MAX_ITEMS} items; split it",
    )
    transfers.refuse(
        paired & (topology.partner(source) >= phase.tile_count),
        lambda i: f"tile {source[i]} has no active partner to lend it a lane; send it unpaired",
    )
    transfers.refuse(
        np.cumsum(phase.items + _MOST_OVERHEAD_EVENTS, dtype=np.int64) > MAX_EVENTS,
        lambda _: f"the transfers up to here could take more than {MAX_EVENTS:,} events; split the phase",
    )


def _validate_addresses(phase: Phase, entries: _Entries, address: Ints, role: str) -> None:
    size_bytes = 4 * phase.words[entries.transfer]
    entries.refuse(
        (address < memory.SRAM_START) | (address > memory.SRAM_END - size_bytes),
        lambda i: (
            f"the {size_bytes[i]} bytes at {role} address {address[i]:#x} are outside SRAM; "
            f"keep them between {memory.SRAM_START:#x} and {memory.SRAM_END:#x}"
        ),
    )
    item_bytes = np.where(phase.paired[entries.transfer], 8, 4)
    entries.refuse(
        address & (item_bytes - 1) != 0,
        lambda i: f"{role} address {address[i]:#x} is misaligned; use a multiple of {item_bytes[i]}",
    )


def _validate_receivers(phase: Phase, destinations: _Entries) -> None:
    tile, transfer = phase.destination_tile, destinations.transfer
    destinations.refuse(
        (tile < 0) | (tile >= phase.tile_count),
        lambda i: f"destination tile {tile[i]} is out of range; use 0 to {phase.tile_count - 1}",
    )
    # Sorting moves an entry only within its transfer.
    listed = np.sort(transfer.astype(np.int64) << 16 | tile)
    tile = listed & 0xFFFF
    before, after = np.append(-1, listed)[:-1], np.append(listed, -1)[1:]
    destinations.refuse(listed == before, lambda i: f"tile {tile[i]} is a destination twice; use two transfers")
    paired, items = phase.paired[transfer], phase.items[transfer]
    if not paired.any():
        return
    destinations.refuse(
        paired & (topology.partner(listed) != np.where(tile % 2, before, after)),
        lambda i: f"destination tile {tile[i]} lacks its partner {tile[i] ^ 1}; add it, or send unpaired",
    )
    destinations.refuse(
        paired & fabric.pair_collides(tile, items),
        lambda i: f"no timing encodes {items[i]} paired items at tile {tile[i]}; send it unpaired",
    )


def _validate_loopbacks(phase: Phase, destinations: _Entries) -> None:
    own = np.flatnonzero(phase.destination_tile == phase.source_tile[destinations.transfer])
    transfer, tile = destinations.transfer[own], phase.destination_tile[own]
    loopbacks, items = _Entries(destinations.where, transfer), phase.items[transfer]
    loopbacks.refuse(
        np.diff(phase.destination_first)[transfer] == 1,
        lambda i: f"tile {tile[i]} sends to itself alone; copy locally",
    )
    loopbacks.refuse(
        fabric.loopback_collides(tile, items, phase.paired[transfer]),
        lambda i: f"no timing encodes a loopback of {items[i]} items on tile {tile[i]}; split it",
    )
    written = element_mask(phase.destination_address[own], 4 * phase.words[transfer])
    loopbacks.refuse(
        written & read_elements(phase)[transfer] != 0,
        lambda i: f"its loopback reads and writes one memory element of tile {tile[i]}; move one buffer",
    )
