"""All that the page says of one package."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.package.contents import Contents
from ipubuild.ir.package.metrics import metrics_of
from ipubuild.support.arrays import Ints
from ipubuild.support.text import printable
from ipubuild.tools.profile.memory import peak_moments, peak_parts
from ipubuild.tools.profile.operators import Operator, profile_operators
from ipubuild.tools.profile.phases import Exchange, ProfiledPhase, profile_phases


class ListedExchange(NamedTuple):
    phase: int
    serves: str
    runs: int
    figures: Exchange

    @property
    def excess_cycles(self) -> int:
        """The most that a better schedule could save in one call."""
        return self.runs * (self.figures.horizon - self.figures.lower_bound)


@dataclass(frozen=True)
class Profile:
    title: str
    digest: str
    contents: Contents
    names: list[str]
    """By node, and printable."""
    metrics: dict[str, Any]
    phases: list[ProfiledPhase]
    operators: list[Operator]
    peak_parts: dict[str, Ints]

    @classmethod
    def of(cls, title: str, digest: str, contents: Contents) -> "Profile":
        names, phases = list(map(printable, contents.names.nodes)), profile_phases(contents)
        operators = profile_operators(contents, names, phases)
        return cls(
            printable(title), digest, contents, names, metrics_of(contents), phases, operators, peak_parts(contents)
        )

    @property
    def cycles(self) -> int:
        return int(self.metrics["cycles"]["total"])

    @property
    def loop_cycles(self) -> int:
        """What the call and its Repeats cost beyond their phases: the only cycles that are no operator's."""
        return self.cycles - sum(operator.cycles for operator in self.operators)

    @property
    def share_of_peak(self) -> float:
        return sum(operator.cycles_at_peak for operator in self.operators) / max(1, self.cycles)

    @property
    def exchanges(self) -> list[ListedExchange]:
        return [
            ListedExchange(
                number,
                ", ".join(self.names[node] for node in phase.exchange.shares),
                phase.loop_context.per_call,
                phase.exchange,
            )
            for number, phase in enumerate(self.phases)
            if phase.exchange
        ]

    @property
    def excess_cycles(self) -> int:
        return sum(exchange.excess_cycles for exchange in self.exchanges)

    @property
    def peak_bytes(self) -> Ints:
        """By tile."""
        return np.asarray(np.sum(list(self.peak_parts.values()), axis=0))

    @property
    def fullest_tile(self) -> int:
        """Of equally full tiles, the first to reach its peak, as in `ipubuild show`."""
        return int(np.lexsort((peak_moments(self.contents), -self.peak_bytes))[0])
