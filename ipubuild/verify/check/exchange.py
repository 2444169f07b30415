"""The proof that one exchange obeys the chip, in every iteration.

In a loop, the first iteration's timing is judged against the source addresses of every iteration. The last iteration's
rows are decoded too, and must differ only in those addresses. The moves are sorted by dependency, tile and address, so
a new schedule does not make the simulator run again.
"""

from typing import Any

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.decoder import decode, forbid
from ipubuild.verify.check.reserved import check_data
from ipubuild.verify.check.rows import Proof, prove_rows


@step(layer="check")
def check_exchange(phase: Phase, rows: ExchangeRows, reserved: Ints, check_handovers: bool = True) -> DecodedTransfers:
    """The byte moves that the rows really perform. Raises `CheckError` if a rule is broken."""
    moves, stride_bytes = decoded = _decode(phase, rows, check_handovers)
    read_bytes = moves.size_bytes + (phase.iterations - 1) * stride_bytes
    check_data(moves.source_tile, moves.source_address, read_bytes, reserved, "a source")
    check_data(moves.target_tile, moves.target_address, moves.size_bytes, reserved, "a destination")
    return decoded


def _decode(phase: Phase, rows: ExchangeRows, check_handovers: bool) -> DecodedTransfers:
    """The first iteration's timing is judged against the source addresses of all of them.

    Patches change only addresses, each by the same amount every time. So if the rows that they make for the
    last iteration send what that one should, then the rows of every iteration between do.
    """
    proof, last = prove_rows(phase, rows, check_handovers=check_handovers), phase.iterations - 1
    if last == 0 or phase.stride_bytes is None:
        return DecodedTransfers(proof.moves, 0)
    try:
        moved_bytes = _check_patches(proof, rows.patched(phase, last), last * phase.stride_bytes)
    except CheckError as error:
        raise type(error)(f"iteration {last}, {error}") from None
    return DecodedTransfers(proof.moves, (moved_bytes // last).astype(np.int32)[proof.move_message])


def _check_patches(proof: Proof, patched: ExchangeRows, wanted_bytes: Ints) -> Ints:
    """Patches must move each transfer's source by `wanted_bytes`, and change nothing else. Gives that by message."""
    first = proof.program
    later = decode(patched, len(first.lengths))
    moved_back = later._replace(messages=later.messages._replace(address=first.messages.address))
    for name, before, after in zip(first._fields, first, moved_back, strict=True):
        if not _same(before, after):
            raise CheckError(f"patching the rows changes their {name}, and not only source addresses")
    moved_bytes = later.messages.address - first.messages.address
    start = first.messages.start[proof.message_of]
    forbid(moved_bytes[proof.message_of] != wanted_bytes, start, "the message differs from its transfer")
    return np.asarray(moved_bytes)


def _same(one: Any, other: Any) -> bool:
    """For arrays, and tuples of them."""
    return all(map(_same, one, other)) if isinstance(one, tuple) else np.array_equal(one, other)
