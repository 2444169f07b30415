"""Prove that rows obey the fabric and perform exactly a phase's transfers.

Only the words are trusted. Nothing here knows of schedules, or of how the scheduler and encoder keep time.
"""

from typing import NamedTuple

import numpy as np

from ipubuild.engine.jit import compiled
from ipubuild.ir.moves import Moves
from ipubuild.ir.overlaps import Overlaps, find_overlaps
from ipubuild.ir.phase import Phase, element_mask, owners, read_elements
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Array, Ints, stable_order
from ipubuild.support.errors import CheckError
from ipubuild.target import fabric, topology
from ipubuild.verify.check.decoder import TILE_SHIFT, Messages, Program, RowError, decode, forbid, times
from ipubuild.verify.check.playback import Arrivals, play, write_lags


class _Traffic(NamedTuple):
    """What messages do, or what transfers should. `owner` gives each receiver's message or transfer."""

    source: Ints
    """Tile, address, items and width, packed."""
    owner: Ints
    target: Ints
    """Tile and address, packed."""


class Accesses(NamedTuple):
    """The reads of sends, or the writes of receives."""

    start: Ints
    items: Ints
    elements: Ints
    """As a mask."""


class HandoverError(RowError):
    """A pair's mux changes hands too soon. The rows can still be played, since no two payloads meet."""


class Proof(NamedTuple):
    """What rows have been found to do."""

    program: Program
    message_of: Ints
    """The message of `program` that performs each transfer."""
    moves: Moves
    move_message: Ints
    """The message that performs each move."""


def check_rows(phase: Phase, rows: ExchangeRows, *, check_handovers: bool = True) -> Moves:
    """The byte moves that `rows` perform. Raises `CheckError` unless they are those of the valid `phase`."""
    return prove_rows(phase, rows, check_handovers=check_handovers).moves


def prove_rows(phase: Phase, rows: ExchangeRows, *, check_handovers: bool) -> Proof:
    program = decode(rows, phase.tile_count)
    messages = program.messages
    arrivals, address = play(program, len(phase.destination_tile))
    message_of, arrival_of = _match(phase, messages, arrivals, address)
    check_fabric(program, arrivals, check_handovers=check_handovers)
    read, write = messages.start[message_of], arrivals.write[arrival_of]
    _check_elements(phase, read, write)
    overlaps = find_overlaps(phase)
    _check_order(overlaps, read, write)
    if type(rows.horizon) is not int or rows.horizon != program.lengths.max():
        longest = program.lengths.argmax()
        raise CheckError(
            f"tile {longest}, event {program.lengths[longest]}: the longest row ends here, "
            f"but the horizon is given as {rows.horizon}"
        )

    depth = np.zeros(len(messages.start), np.int64)
    depth[message_of] = _depths(overlaps, len(message_of))
    tile = arrivals.write >> TILE_SHIFT
    order = stable_order(depth[arrivals.message] << 31 | tile << 20 | address)
    message, size_bytes = arrivals.message[order], arrivals.items << (2 + arrivals.paired)
    source = (messages.start[message] >> TILE_SHIFT, messages.address[message])
    moves = Moves(*(field.astype(np.int32) for field in (*source, tile[order], address[order], size_bytes[order])))
    return Proof(program, message_of, moves, message)


def check_fabric(program: Program, arrivals: Arrivals, *, check_handovers: bool = True) -> None:
    """The rules that depend on no address."""
    _check_directions(program.messages, arrivals)
    _check_lanes(program)
    if check_handovers:
        _check_handovers(arrivals)


def _match(phase: Phase, messages: Messages, arrivals: Arrivals, address: Ints) -> tuple[Ints, Ints]:
    """The message that performs each transfer, and the arrival that serves each destination."""

    def place(tile: Ints, at: Ints) -> Ints:
        return tile.astype(np.int64) << 40 | at

    def source(tile: Ints, at: Ints, items: Ints, paired: Array) -> Ints:
        return np.asarray(place(tile, at) | (2 * items.astype(np.int64) + paired) << 24)

    wanted = _Traffic(
        source(phase.source_tile, phase.source_address, phase.items, phase.paired),
        owners(phase.destination_first),
        place(phase.destination_tile, phase.destination_address),
    )
    decoded = _Traffic(
        source(messages.start >> TILE_SHIFT, messages.address, messages.items, messages.sctl >> 2),
        arrivals.message,
        place(arrivals.write >> TILE_SHIFT, address),
    )
    wanted_hash, decoded_hash = _hashes(wanted), _hashes(decoded)
    # Equal transfers are matched to their messages in order of time.
    transfers, performers = stable_order(wanted_hash), stable_order(decoded_hash)
    if not np.array_equal(wanted_hash[transfers], decoded_hash[performers]):
        unwanted = _surplus(decoded_hash[performers], wanted_hash[transfers])
        forbid(unwanted, messages.start[performers], "the message is none of the phase's transfers")
        transfer = transfers[_surplus(wanted_hash[transfers], decoded_hash[performers])].min()
        raise CheckError(f"tile {phase.source_tile[transfer]}: transfer {transfer} never happens")
    message_of = np.empty(len(transfers), np.int64)
    message_of[transfers] = performers

    # Hashes only suggest the match. Compare every field.
    rule = "the message differs from its transfer"
    forbid(decoded.source[message_of] != wanted.source, messages.start[message_of], rule)
    if len(decoded.owner) != len(wanted.owner):
        raise CheckError(f"{len(decoded.owner)} messages arrive at {len(wanted.owner)} destinations")
    arrival_of = np.empty(len(wanted.owner), np.int64)
    destinations = stable_order(message_of[wanted.owner] << 11 | phase.destination_tile)
    arrival_of[destinations] = stable_order(decoded.owner << 11 | arrivals.write >> TILE_SHIFT)
    same = (decoded.owner[arrival_of] == message_of[wanted.owner]) & (decoded.target[arrival_of] == wanted.target)
    forbid(~same, arrivals.write[arrival_of], rule)
    return message_of, arrival_of


def _hashes(traffic: _Traffic) -> Array:
    """A number for each message or transfer, whatever the order of its receivers."""

    def mix(values: Ints) -> Array:
        mixed = values.astype(np.uint64)
        for _ in range(2):
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        return mixed ^ mixed >> np.uint64(29)

    hashes = mix(traffic.source)
    np.add.at(hashes, traffic.owner, mix(traffic.target))
    return hashes


def _surplus(values: Array, others: Array) -> Array:
    """Which of the sorted `values` are left when each of the sorted `others` cancels one equal to it."""
    available = np.searchsorted(others, values, "right") - np.searchsorted(others, values)
    return np.asarray(np.arange(len(values)) - np.searchsorted(values, values) >= available)


def _check_directions(messages: Messages, arrivals: Arrivals) -> None:
    several = np.bincount(arrivals.message, minlength=len(messages.start)) > 1 + (messages.sctl >> 2)
    loopback = messages.start[arrivals.message] >> TILE_SHIFT == arrivals.write >> TILE_SHIFT
    several[arrivals.message[loopback]] = True
    both_ways = messages.sctl & 3 == 3
    forbid(several & ~both_ways, messages.start, "a multicast is sent in one direction")
    forbid(~several & both_ways, messages.start, "a message for one receiver is sent in both directions")


def _check_lanes(program: Program) -> None:
    messages = program.messages
    paired = messages.sctl >> 2 == 1
    lender = topology.partner(messages.start[paired] >> TILE_SHIFT)
    borrowed = messages.start[paired] ^ 1 << TILE_SHIFT
    returned = times(lender, program.lengths[lender]) < borrowed + messages.items[paired]
    forbid(returned, borrowed, "the row ends while its partner borrows its lane")
    start, items = np.append(messages.start, borrowed), np.append(messages.items, messages.items[paired])
    order = np.argsort(start, kind="stable")
    start, end = start[order], (start + items)[order]
    forbid(start[1:] < end[:-1], start[1:], "two messages share the transmit lane")


def _check_handovers(arrivals: Arrivals) -> None:
    """When the direction of paired payloads changes, the other member of the pair takes over the mux."""
    write, items, direction = (field[arrivals.paired] for field in (arrivals.write, arrivals.items, arrivals.direction))
    select = write - write_lags(write) - 1
    format_off = write + items - fabric.FORMAT_LEAD_EVENTS
    too_soon = (direction[1:] != direction[:-1]) & (select[1:] < format_off[:-1])
    forbid(too_soon, select[1:], "the pair's mux changes hands before the paired format is off", HandoverError)


def _check_elements(phase: Phase, read: Ints, write: Ints) -> None:
    """`read` has the time of each transfer's send, and `write` that of each destination's first write."""
    transfer, items = owners(phase.destination_first), phase.items
    written = element_mask(phase.destination_address, 4 * phase.words[transfer])
    check_elements(Accesses(read, items, read_elements(phase)), Accesses(write, items[transfer], written))


def check_elements(reads: Accesses, writes: Accesses) -> None:
    read_on_tile = np.zeros(topology.MAX_TILES, np.int32)
    np.bitwise_or.at(read_on_tile, reads.start >> TILE_SHIFT, reads.elements)
    shared = writes.elements & read_on_tile[writes.start >> TILE_SHIFT]
    anywhere = int(np.bitwise_or.reduce(shared))
    at_risk = np.flatnonzero(reads.elements & anywhere)
    by_time = at_risk[stable_order(reads.start[at_risk])]
    start, end, elements = reads.start[by_time], (reads.start + reads.items)[by_time], reads.elements[by_time]
    for bit in (1 << index for index in range(anywhere.bit_length()) if anywhere >> index & 1):
        reading, writing = elements & bit != 0, shared & bit != 0
        first_write = writes.start[writing]
        drained = first_write + writes.items[writing] + fabric.WRITE_DRAIN_EVENTS
        # Some send overlaps if more have started by the drain than have ended by the first write.
        meets = np.searchsorted(start[reading], drained) > np.searchsorted(end[reading], first_write, "right")
        forbid(meets, first_write, "a send and a receive use one memory element at once")


def _check_order(overlaps: Overlaps, read: Ints, write: Ints) -> None:
    def time(transfer: Ints, destination: Ints) -> Ints:
        return np.where(destination < 0, read[transfer], write[destination])

    later = time(overlaps.later_transfer, overlaps.later_destination)
    earlier = time(overlaps.earlier_transfer, overlaps.earlier_destination)
    forbid(later <= earlier, later, "accesses to the same bytes happen out of list order")


def _depths(overlaps: Overlaps, transfer_count: int) -> Ints:
    """For each transfer, the longest chain of transfers that must happen before it."""
    depth = np.zeros(transfer_count, np.int64)
    if len(overlaps.later_transfer):
        order = np.argsort(overlaps.later_transfer)
        _deepen(depth, overlaps.earlier_transfer[order], overlaps.later_transfer[order])
    return depth


@compiled
def _deepen(depth: Ints, earlier: Ints, later: Ints) -> None:
    for edge in range(len(later)):
        depth[later[edge]] = max(depth[later[edge]], depth[earlier[edge]] + 1)
