"""What a build tells its caller. Reading it needs none of the compiler's modules."""

from typing import TYPE_CHECKING, Any, NamedTuple

from ipubuild.engine.encoding import Ref

if TYPE_CHECKING:
    from ipubuild.ir.phase import Phase
    from ipubuild.ir.score import Cycles


class Standing(NamedTuple):
    """How a finalist has fared."""

    estimate: int
    compute_cycles: int
    bound: int | None = None
    """The fewest cycles that it could take, once it is linked."""
    score: "Cycles | None" = None

    @property
    def json(self) -> dict[str, Any]:
        cycles = self.score.total if self.score else self.bound
        return {"estimate": self.estimate, "cycles": cycles, "lower_bound": not self.score}


class Assembled(NamedTuple):
    file: Ref[bytes]
    digest: str
    """Of the file."""
    metrics: dict[str, Any]
    plan: str
    """The text of its plan file."""


class Outcome(NamedTuple):
    """What is known once `layer` is done."""

    layer: str
    finalists: tuple[Standing, ...] = ()
    phases: "tuple[Ref[Phase], ...]" = ()
    """Of the finalist that leads."""
    package: Assembled | None = None
