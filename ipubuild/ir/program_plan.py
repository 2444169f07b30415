"""A program plan: a whole program as phases of tasks over buffers. It is what gets priced, and what gets linked."""

import dataclasses
import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir.buffers import Buffer
from ipubuild.ir.graph import Numbering
from ipubuild.ir.layout.layout import ResolvedLayout
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.views import View
from ipubuild.ir.work import Work


class Part(enum.StrEnum):
    KERNEL = "kernel"
    BEFORE = "before"
    """A reshard's fills and local copies."""
    SEND = "send"
    AFTER = "after"
    """A staged reshard's rearrangement."""


class Task(NamedTuple):
    node: int
    part: Part
    subject: Work | Reshard
    buffers: tuple[int, ...]
    """Those that it writes, then those that it reads."""
    may_overwrite: tuple[int, ...] = ()

    @property
    def written(self) -> tuple[int, ...]:
        return self.buffers[: 1 if isinstance(self.subject, Reshard) else self.subject.variant.kernel.results]


class LoopContext(NamedTuple):
    """When a phase runs."""

    loop: int | None = None
    """The number of the Repeat that it is in."""
    iterations: int = 1
    first_call_only: bool = False

    @property
    def per_call(self) -> int:
        return 0 if self.first_call_only else self.iterations


class Superstep(NamedTuple):
    """A compute phase and the exchange after it. Either may be empty."""

    compute: tuple[Task, ...]
    exchange: tuple[Task, ...]
    loop_context: LoopContext


class Binding(NamedTuple):
    """Where the host writes a view of a node, or reads the layout that an output is a view of."""

    which: int
    """The node, or the output's position."""
    view: View
    layout: ResolvedLayout
    buffer: int


class Reuse(enum.StrEnum):
    """How a result came by its buffer."""

    FRESH = "fresh"
    RECYCLED = "recycled"
    IN_PLACE = "in place"
    REFERENCE = "reference"


class Result(NamedTuple):
    layout: ResolvedLayout
    view: View
    buffer: int
    reuse: Reuse
    producer: int | None
    """The node whose last kernel completes it, unless it only refers to another result."""


@dataclass(frozen=True)
class ProgramPlan:
    tile_count: int
    supersteps: tuple[Superstep, ...]
    buffers: tuple[Buffer, ...]
    writes: tuple[Binding, ...]
    reads: tuple[Binding, ...]
    results: dict[int, Result]
    """By node, for those that are on the chip."""
    strategies: dict[tuple[int, int], str]
    """By node and operand, for those that had to be converted."""
    unwalked: int
    """Nodes that were left out because the program could never fit. A finalist has none."""

    def tasks(self) -> Iterator[Task]:
        for superstep in self.supersteps:
            yield from (*superstep.compute, *superstep.exchange)

    def in_model(self, numbering: Numbering) -> "ProgramPlan":
        """The same with the model's numbers for nodes and outputs, in place of the planner's."""
        node = numbering.nodes

        def tasks(old: tuple[Task, ...]) -> tuple[Task, ...]:
            return tuple(task._replace(node=node[task.node]) for task in old)

        reads = (binding._replace(which=numbering.outputs[binding.which]) for binding in self.reads)
        return dataclasses.replace(
            self,
            supersteps=tuple(Superstep(tasks(work), tasks(sends), when) for work, sends, when in self.supersteps),
            buffers=tuple(buffer._replace(node=node[buffer.node]) for buffer in self.buffers),
            writes=tuple(binding._replace(which=node[binding.which]) for binding in self.writes),
            reads=tuple(sorted(reads, key=lambda binding: binding.which)),
            results={
                node[index]: result._replace(producer=None if result.producer is None else node[result.producer])
                for index, result in self.results.items()
            },
            strategies={(node[index], operand): route for (index, operand), route in self.strategies.items()},
        )

    def reshards(self) -> list[Reshard]:
        return list(dict.fromkeys(task.subject for task in self.tasks() if isinstance(task.subject, Reshard)))

    def works(self) -> list[tuple[Work, ...]]:
        """The kernel work of each operator. Equal operators appear once."""
        by_node: dict[int, dict[Work, None]] = {}
        for task in self.tasks():
            if not isinstance(task.subject, Reshard):
                by_node.setdefault(task.node, {})[task.subject] = None
        return list(dict.fromkeys(map(tuple, by_node.values())))


def moments(supersteps: tuple[Superstep, ...]) -> list[tuple[Task, ...]]:
    """The tasks that happen at each moment."""
    found: list[tuple[Task, ...]] = []
    for superstep in supersteps:
        found += [(task,) for task in superstep.compute] + [superstep.exchange] * bool(superstep.exchange)
    return found
