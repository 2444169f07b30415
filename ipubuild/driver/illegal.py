"""Why an exchange's rows were refused, in words that lead to the transfers at fault."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ipubuild.backend.schedule.claims import BORROW, SEND, Claims, claim_ports
from ipubuild.backend.schedule.violations import Violation, violations
from ipubuild.driver.records import Exchange, Linked
from ipubuild.driver.settings.project import cache_folder
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Names
from ipubuild.ir.program import Program
from ipubuild.ir.schedule import Problem, Schedule
from ipubuild.support.arrays import Array, Ints
from ipubuild.support.table import table
from ipubuild.support.text import printable

_NEIGHBOURS = 6
"""How many of a tile's messages are listed on each side of a breach."""


class Refused(NamedTuple):
    """A schedule whose rows the encoder or the checker refused."""

    claims: Claims
    start: Ints
    operators: Array | None
    """By transfer, if they are known."""
    breaches: list[Violation]
    """If the schedule obeys the rules, the one entry is the place of the refusal, with no rule."""

    @classmethod
    def of(cls, problem: Problem, schedule: Schedule, operators: Array | None, refusal: str) -> "Refused":
        claims, start = claim_ports(problem), schedule.start_event
        breaches = list(violations(claims, start))
        if not breaches and (place := re.search(r"tile (\d+), event (\d+)", refusal)):
            breaches = [Violation("", int(place[1]), int(place[2]), ())]
        return cls(claims, start, operators, breaches)

    def lines(self) -> list[str]:
        if not (self.breaches and self.breaches[0].rule):
            return ["The start events seem legal, so look at timing.py, the encoder and the placement"]
        (rule, tile, event, at_fault), *others = self.breaches
        return [
            f"The schedule is illegal on tile {tile} at event {event}: {rule}",
            *map(self._sentence, at_fault),
            *(f"Also on tile {other.tile} at event {other.event}: {other.rule}" for other in others),
        ]

    def timeline(self) -> list[str]:
        """What the tile of the first breach does around that event."""
        if not self.breaches:
            return []
        _, tile, event, at_fault = self.breaches[0]
        claims = self._claims_on(tile)
        middle = np.searchsorted(self._begin(claims), event)
        shown = np.isin(claims, at_fault) | (np.abs(np.arange(len(claims)) - middle) <= _NEIGHBOURS)
        rows = [("!" * (claim in at_fault), *self._describe(claim)) for claim in claims[shown].tolist()]
        header = "", "transfer", "operator", "starts", "the tile", "first event", "last event"
        return [f"Tile {tile} around event {event}:", table(header, rows)]

    def _sentence(self, claim: int) -> str:
        transfer, operator, start, does, first, last = self._describe(claim)
        subject = f"transfer {transfer}" + f" (operator {operator})" * bool(operator)
        return printable(f"  {subject} starts at event {start}; the tile {does} in events {first} to {last}")

    def _begin(self, claims: Ints | int) -> Ints:
        return np.asarray(self.start[self.claims.table["transfer"][claims]] + self.claims.table["offset"][claims])

    def _claims_on(self, tile: int) -> Ints:
        claims = np.flatnonzero(self.claims.table["port"] >> 1 == tile)
        return claims[np.argsort(self._begin(claims), kind="stable")]

    def _describe(self, index: int) -> tuple[int, str, int, str, int, int]:
        claim, begin = self.claims.table[index], int(self._begin(index))
        transfer, kind = int(claim["transfer"]), int(claim["kind"])
        ports = self.claims.table["port"][slice(*self.claims.first[transfer : transfer + 2])]
        sender, (receiver, *others) = ports[0] >> 1, ports[ports & 1 == 1] >> 1
        does = {
            SEND: f"multicasts to {len(others) + 1} tiles" if others else f"sends to tile {receiver}",
            BORROW: f"lends its lane to tile {sender}",
        }.get(kind, f"receives from tile {sender}")
        operator = "" if self.operators is None else str(self.operators[transfer])
        return transfer, operator, int(self.start[transfer]), does, begin, begin + int(claim["items"]) - 1


def explain_refusal(
    run: Run, names: Names, linked: Linked, exchange: Exchange, starts: Ref[Schedule], refusal: str
) -> str:
    number = int(exchange.label.rpartition("/")[2])
    operators = operators_by_transfer(run.load(linked.program), number, names.nodes)
    refused = Refused.of(run.load(exchange.problem), run.load(starts), operators, refusal)
    command = ["ipubuild", "schedule", exchange.label, "--run", run.id]
    if run.store.folder != cache_folder(None).absolute():
        command += ["--cache", str(run.store.folder)]
    served = printable(", ".join(dict.fromkeys(operators)))
    return "\n".join(
        [
            f"exchange phase {number} of finalist {linked.number}, which serves {served}, has no legal rows",
            *refused.lines(),
            f"The refusal was: {refusal}",
            f"Replay just this phase with: {shlex.join(command)}",
        ]
    )


def operators_by_transfer(program: Program, exchange: int, names: Sequence[str]) -> Array:
    sends = [step.sends for step in program.steps if step.sends][exchange]
    return np.repeat(np.array([names[send.node] for send in sends], object), [len(send.plan.paired) for send in sends])
