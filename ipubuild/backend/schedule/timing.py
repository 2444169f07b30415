"""When each receiver acts, counted from the start of the send. The scheduler and the encoder share this."""

from typing import NamedTuple, Protocol

import numpy as np

from ipubuild.ir.phase import owners
from ipubuild.support.arrays import Bools, Ints
from ipubuild.target import fabric, topology

SHORT_ITEMS = 8
"""`sendpicp` needs an even word index, reached by splitting an earlier instruction. Among messages at least
this long there is always one to split. Among shorter ones every event may already have its own word."""


class Transfers(Protocol):
    """What timing depends on. A phase and its problem both have it."""

    @property
    def tile_count(self) -> int: ...
    @property
    def source_tile(self) -> Ints: ...
    @property
    def items(self) -> Ints: ...
    @property
    def paired(self) -> Bools: ...
    @property
    def destination_first(self) -> Ints: ...
    @property
    def destination_tile(self) -> Ints: ...


class Receives(NamedTuple):
    """One entry for each destination."""

    transfer: Ints
    items: Ints
    paired: Bools
    select_offset: Ints
    write_offset: Ints
    direction: Ints
    selects: Bools
    """False for the member of a pair that leaves the mux to its partner."""
    may_join: Bools
    """Whether the tile may put a pointer and a mux control on one event. See `SHORT_ITEMS`."""
    early_pointer: Bools
    """Whether the pointer is set one event early, to avoid a join with the payload's own deselect."""


def time_receives(transfers: Transfers) -> Receives:
    tiles = np.arange(topology.MAX_TILES, dtype=np.int32)
    physical, tile = topology.physical(tiles).astype(np.int16), transfers.destination_tile
    transfer = owners(transfers.destination_first)
    items, paired = transfers.items[transfer], transfers.paired[transfer]
    source = physical[transfers.source_tile][transfer]
    mux, direction = topology.route(source, physical[tile])
    pair_mux = np.where(paired, np.minimum(mux, topology.route(source, physical[tile] ^ 2).mux), mux)
    lag = fabric.write_lag(tiles)[tile]

    has_short = np.zeros(transfers.tile_count, bool)
    has_short[transfers.source_tile[transfers.items < SHORT_ITEMS]] = True
    has_short[tile[items < SHORT_ITEMS]] = True
    may_join = ~has_short[tile]
    return Receives(
        transfer,
        items,
        paired,
        select_offset=pair_mux.astype(np.int32) + 1,
        write_offset=(pair_mux + 1 + lag + paired).astype(np.int32),
        direction=direction.astype(np.int8),
        selects=mux == pair_mux,
        may_join=may_join,
        early_pointer=~may_join & ~paired & (items == lag),
    )
