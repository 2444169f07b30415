"""How much row a schedule takes, without addresses and without encoding it."""

import numpy as np

from ipubuild.backend.schedule.claims import PAIRED, SEND, Claims
from ipubuild.support.arrays import Ints, totals


def saved_words(claims: Claims, start: Ints) -> Ints:
    """For each transfer, the instructions that it does without by what it follows on its ports.

    The words that do not depend on order are left out, and so are the few that pad long waits.
    """
    before, after = claims.neighbours(start)
    table = claims.table
    transfer, kind = table["transfer"], table["kind"][after]
    begin = start[transfer] + table["offset"]
    abuts = begin[after] == begin[before] + table["items"][before]
    source = claims.end_ports[0][transfer]
    keeps_mux = abuts & table["selects"][after]
    saved = (
        (abuts & (kind == SEND)).astype(np.int64)  # A delay.
        + keeps_mux  # A deselect.
        + (keeps_mux & (source[after] == source[before]))  # A select.
        + (table["continues"][after] == before)  # A pointer.
        + 2 * (abuts & (kind >= PAIRED))  # The format, off and on.
    )
    return totals(transfer[after], saved, len(start))
