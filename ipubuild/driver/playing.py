"""The byte moves with which a stored package is simulated, even one whose rows hand over a mux too soon."""

import sys
from typing import NamedTuple

from ipubuild.driver.checking import Checkable, check
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.moves import DecodedTransfers
from ipubuild.ir.package.contents import Contents
from ipubuild.verify.check.rows import HandoverError


class Playback(NamedTuple):
    moves: tuple[Ref[DecodedTransfers], ...]
    broken_rule: str | None = None
    """A fault that does not stop the simulator."""


def play_package(run: Run, contents: Contents, label: str) -> Playback:
    """Raises `CheckError` if the package breaks any rule but that on handovers, which ipubuild once lacked."""
    package = Checkable.of(contents)
    try:
        return Playback(check(run, package, label))
    except HandoverError as error:
        return Playback(
            check(run, package, label, check_handovers=False),
            f"{error}. Earlier versions of ipubuild wrote such rows. They can be simulated, "
            "but may not run on an IPU; build the package again",
        )


def moves_to_run(run: Run, contents: Contents, label: str) -> tuple[DecodedTransfers, ...]:
    """For running a package rather than judging it, so a fault that does not stop the simulator is a warning."""
    moves, broken_rule = play_package(run, contents, label)
    if broken_rule:
        print(f"warning: {label}: {broken_rule}", file=sys.stderr)
    return tuple(map(run.load, moves))
