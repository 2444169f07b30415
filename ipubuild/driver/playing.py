"""The byte moves with which a stored package is simulated, even one whose rows hand over a mux too soon."""

import sys
from typing import NamedTuple

from ipubuild.driver.checking import Sections, played
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.package.contents import Played
from ipubuild.verify.check.rows import HandoverError


class Playback(NamedTuple):
    moves: Ref[tuple[Played, ...]]
    broken_rule: str | None = None
    """A fault that does not stop the simulator."""


def play_package(run: Run, package: Sections, label: str) -> Playback:
    """Raises `CheckError` if the package breaks any rule but that on handovers, which ipubuild once lacked."""
    try:
        return Playback(played(run, package, label))
    except HandoverError as error:
        return Playback(
            played(run, package, label, check_handovers=False),
            f"{error}. Earlier versions of ipubuild wrote such rows. They can be simulated, "
            "but may not run on an IPU; build the package again",
        )


def moves_to_run(run: Run, package: Sections, label: str) -> tuple[Played, ...]:
    """For running a package rather than judging it, so a fault that does not stop the simulator is a warning."""
    moves, broken_rule = play_package(run, package, label)
    if broken_rule:
        print(f"warning: {label}: {broken_rule}", file=sys.stderr)
    return run.load(moves)
