"""The proof that one exchange obeys the chip, in every iteration."""

import dataclasses

import numpy as np

from ipubuild.engine.step import step
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.phase import Phase
from ipubuild.ir.rows import ExchangeRows
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import CheckError
from ipubuild.verify.check.reserved import check_data
from ipubuild.verify.check.rows import check_rows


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
    moves, last = check_rows(phase, rows, check_handovers=check_handovers), phase.iterations - 1
    if last == 0 or phase.stride_bytes is None:
        return DecodedTransfers(moves, 0)
    address = phase.source_address + last * phase.stride_bytes
    try:
        final = check_rows(
            dataclasses.replace(phase, source_address=address, iterations=1),
            rows.patched(phase, last),
            check_handovers=check_handovers,
        )
    except CheckError as error:
        raise type(error)(f"iteration {last}, {error}") from None
    fields = "source_tile", "target_tile", "target_address"
    if not all(np.array_equal(getattr(moves, field), getattr(final, field)) for field in fields):
        raise CheckError(f"iteration {last}: its transfers depend on one another differently from the first's")
    return DecodedTransfers(moves, (final.source_address - moves.source_address) // last)
