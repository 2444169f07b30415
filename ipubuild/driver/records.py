"""What a build knows of a finalist after each group of layers."""

from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.backend.bounding import Bounds, ExchangeBound
from ipubuild.engine.encoding import Ref
from ipubuild.ir.buffers import CodeRoom
from ipubuild.ir.kernels import Variant
from ipubuild.ir.machine_code import CodeLayout
from ipubuild.ir.phase import Phase
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import PlacementConstraints, Program
from ipubuild.ir.rows import ExchangeRows
from ipubuild.ir.schedule import Problem
from ipubuild.ir.score import Score
from ipubuild.planner.search.programs import Finalist


@dataclass(frozen=True)
class Linked:
    number: int
    """Its place on the shortlist, which settles a tie."""
    label: str
    finalist: Finalist
    program: Ref[Program]
    constraints: Ref[PlacementConstraints]
    bounds: Bounds
    variants: tuple[Variant, ...]


class LaidOut(NamedTuple):
    layout: Ref[CodeLayout]
    room: Ref[CodeRoom]


class Exchange(NamedTuple):
    label: str
    phase: Ref[Phase]
    problem: Ref[Problem]
    bound: ExchangeBound


@dataclass(frozen=True)
class Placed:
    linked: Linked
    code: LaidOut
    placement: Ref[Placement]
    exchanges: tuple[Exchange, ...] = ()

    @property
    def phases(self) -> tuple[Ref[Phase], ...]:
        return tuple(exchange.phase for exchange in self.exchanges)


@dataclass(frozen=True)
class Scored:
    placed: Placed
    rows: tuple[Ref[ExchangeRows], ...]
    score: Score
    is_checked: bool
    """Whether its rows have passed the checker."""
