"""Transfer plans: everything that one reshard does, between buffer offsets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipubuild.ir.calls import Calls
from ipubuild.ir.reshard import WORD_BYTES
from ipubuild.support.arrays import Bools, Ints


class Pieces(NamedTuple):
    """In order of holder and target offset. Offsets are bytes into the tiles' buffers."""

    source_tile: Ints
    source_offset: Ints
    holder: Ints
    """A row of the receivers' table."""
    target_offset: Ints
    size_bytes: Ints

    def take(self, rows: Ints) -> "Pieces":
        return Pieces(*(column[rows] for column in self))

    def items(self, paired: Bools) -> Ints:
        """The events that each takes as a message."""
        return np.asarray(self.size_bytes // (WORD_BYTES << paired))

    def loop_back(self, receivers: Ints) -> Bools:
        """Those that their sender receives too."""
        holder_of = np.full(max(receivers.max(), self.source_tile.max(initial=0)) + 1, -1)
        holder_of[receivers] = np.arange(len(receivers))[:, None]
        return np.asarray(holder_of[self.source_tile] == self.holder)


@dataclass(frozen=True)
class TransferPlan:
    """Bytes go from the source buffer to the landing buffer, which is the target unless the reshard is staged."""

    messages: Pieces
    paired: Bools
    receivers: Ints
    """The tiles of each holder. A message to several is a multicast."""
    fills: tuple[Calls, ...]
    """Zeros for the landing buffer, before anything lands."""
    copies: Pieces
    """What stays on its tile. The cheapest kernels for it depend on the prices, so they are chosen later."""
    after: tuple[Calls, ...]
    """The rearrangement of a staged reshard, then any fills. The operands are the target and the landing buffer."""

    @property
    def items(self) -> Ints:
        return self.messages.items(self.paired)

    @property
    def loopback(self) -> Bools:
        return self.messages.loop_back(self.receivers)
