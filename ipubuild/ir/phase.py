"""One exchange phase of a placed program, and what makes it legal."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from ipubuild.support.arrays import Bools, Ints
from ipubuild.support.errors import InputError
from ipubuild.target import fabric, memory, topology

MAX_EVENTS = 2**31 - 1
"""Events are 32-bit numbers."""

_MOST_OVERHEAD_EVENTS = 400
"""More than routes, write lags and format changes can add to one transfer that runs alone."""


@dataclass(frozen=True)
class Phase:
    """Transfers in list order. Tiles are logical, addresses are bytes, and arrays are int32 but `paired`."""

    tile_count: int
    source_tile: Ints
    source_first: Ints
    """Where each transfer's entries start in `source_address`, then where the last ones end."""
    source_address: Ints
    """One for each Repeat iteration. Rows hold the first."""
    words: Ints
    paired: Bools
    destination_first: Ints
    """Where each transfer's entries start in the two destination arrays, then where the last ones end."""
    destination_tile: Ints
    destination_address: Ints

    @property
    def items(self) -> Ints:
        """The events that each transfer lasts."""
        return np.where(self.paired, self.words >> 1, self.words)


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
    masks = element_mask(phase.source_address, 4 * phase.words[owners(phase.source_first)])
    return np.asarray(np.bitwise_or.reduceat(masks, phase.source_first[:-1]))


def validate_phase(phase: Phase, where: str) -> None:
    """Raise `InputError` unless some timing can encode `phase`. Compiled loops rely on this."""
    _validate_arrays(phase, where)
    transfers = _Entries(where, np.arange(len(phase.words)))
    sources = _Entries(where, owners(phase.source_first))
    destinations = _Entries(where, owners(phase.destination_first))
    _validate_transfers(phase, transfers)
    _validate_addresses(phase, sources, phase.source_address, "source")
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
    for field in fields(Phase)[1:]:
        array = getattr(phase, field.name, None)
        kind = np.dtype(bool if field.name == "paired" else np.int32)
        is_list = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == kind
        require(is_list, f"{field.name} is not a list of {kind}")
    count = len(phase.words)
    require(len(phase.source_tile) == len(phase.paired) == count, "the transfers' arrays differ in length")
    require(
        len(phase.destination_tile) == len(phase.destination_address),
        "the destinations' arrays differ in length",
    )
    for name, first, entries in (
        ("source_first", phase.source_first, phase.source_address),
        ("destination_first", phase.destination_first, phase.destination_tile),
    ):
        spans = len(first) == count + 1 and first[0] == 0 and first[-1] == len(entries)
        require(spans and (first[:-1] <= first[1:]).all(), f"{name} does not divide its {len(entries)} entries")


def _validate_transfers(phase: Phase, transfers: _Entries) -> None:
    source, words, paired = phase.source_tile, phase.words, phase.paired
    transfers.refuse(
        (source < 0) | (source >= phase.tile_count),
        lambda i: f"source tile {source[i]} is out of range; use 0 to {phase.tile_count - 1}",
    )
    transfers.refuse(np.diff(phase.source_first) == 0, lambda _: "it has no source address; give one")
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
