"""From one operator's execution stages to its per-tile kernel calls."""

from ipubuild.engine.step import step
from ipubuild.ir.calls import Calls
from ipubuild.ir.work import Work


@step(layer="expand")
def expand(works: tuple[Work, ...]) -> tuple[Calls, ...]:
    """The calls of each piece of an operator's kernel work, at offsets into its buffers."""
    return tuple(work.calls() for work in works)
