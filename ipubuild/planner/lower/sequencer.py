"""Puts tasks into phases, with as few exchanges as their dependencies allow."""

import numpy as np

from ipubuild.ir.buffers import Buffer, Role
from ipubuild.ir.kernels import GEMM_OVERREAD
from ipubuild.ir.program_plan import LoopContext, Part, Superstep, Task
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.stages import Storage
from ipubuild.ir.work import Work
from ipubuild.planner.convert.costs import Conversions
from ipubuild.support.arrays import Ints, round_up

_ALIGNMENT = 8
"""Enough for paired transfers, and for all kernels but those that ask for more."""
_STRIDE_ALIGNMENT = 32
_MOST_EARLY_BYTES = 8192
"""On a tile, for each weight that is fetched before its time."""


class Sequencer:
    """Every result gets a new buffer here. Lifetimes and reuse are settled afterwards, by `assign_buffers`."""

    def __init__(self, conversions: Conversions) -> None:
        self.conversions = conversions
        self.buffers: list[Buffer] = []
        self.supersteps: list[Superstep] = []
        self.loop_context = LoopContext()
        self._compute: list[Task] = []
        self._exchange: list[Task] = []
        self._after: list[Task] = []
        self._overread: set[int] = set()
        self.row_bytes: Ints = np.zeros(1, np.int64)

    def allocate(self, node: int, storage: Storage, role: Role = Role.ACTIVATION, interleaved: bool = False) -> int:
        size_bytes = storage.layout.tile_sizes * np.int64(storage.precision.size_bytes * storage.depth)
        return self._allocate(node, storage.label, size_bytes, role, interleaved)

    def step(self, index: int, iterations: int) -> None:
        """Give a buffer one part for each iteration."""
        stride_bytes = round_up(self.buffers[index].size_bytes, _STRIDE_ALIGNMENT)
        self.buffers[index] = self.buffers[index]._replace(
            size_bytes=stride_bytes * iterations, stride_bytes=stride_bytes
        )

    def compute(self, node: int, work: Work, buffers: tuple[int, ...], may_overwrite: tuple[int, ...]) -> None:
        """Add a kernel, and make its buffers meet its demands. Reshards that it does not need stay under way."""
        kernel, under_way = work.variant.kernel, self._exchange + self._after
        if any(task.buffers[0] in buffers or task.buffers[-1] in buffers[: kernel.results] for task in under_way):
            self.barrier()
        for operand, index in enumerate(buffers):
            buffer = self.buffers[index]
            size_bytes = buffer.size_bytes
            if operand in kernel.overread and index not in self._overread:
                self._overread.add(index)
                size_bytes = size_bytes + (size_bytes > 0) * GEMM_OVERREAD * work.variant.size_bytes
            alignment = max(buffer.alignment, kernel.alignment)
            interleaved = buffer.interleaved or operand in kernel.interleaved
            self.buffers[index] = buffer._replace(size_bytes=size_bytes, alignment=alignment, interleaved=interleaved)
        self._compute.append(Task(node, Part.KERNEL, work, buffers, may_overwrite))

    def reshard(self, node: int, reshard: Reshard, source: int, target: int) -> None:
        traffic = self.conversions.traffic(reshard)
        self.row_bytes = self.row_bytes + traffic.row_bytes
        # The fabric can forward what it received in the same exchange. A kernel must wait for the barrier.
        unfinished = self._after + self._exchange * traffic.has_local_work
        if any(task.buffers[0] == source for task in unfinished):
            self.barrier()
        landing = target
        if reshard.staged:
            landing = self._allocate(node, "staging", traffic.staging_bytes, Role.ACTIVATION, interleaved=False)
            self._after.append(Task(node, Part.AFTER, reshard, (target, landing)))
        if traffic.has_local_work:
            self._compute.append(Task(node, Part.BEFORE, reshard, (landing, source)))
        if traffic.messages:
            self._exchange.append(Task(node, Part.SEND, reshard, (landing, source)))

    def barrier(self) -> None:
        """Finish all reshards that are under way."""
        if self._exchange and self._could_go_earlier():
            self._join_last_exchange()
        elif self._exchange:
            self._close()
        self._compute += self._after
        self._after = []

    def begin(self, loop_context: LoopContext) -> None:
        """End the current phase, and say when those that follow run."""
        self.barrier()
        if self._compute:
            self._close()
        self.loop_context = loop_context

    def _could_go_earlier(self) -> bool:
        """Whether the exchange only fetches small weights, such as a norm's, and another comes just before it."""
        last = self.supersteps[-1] if self.supersteps else None
        follows = last is not None and bool(last.exchange) and last.loop_context == self.loop_context
        return follows and not self._after and all(map(self._fetches_small_weight, self._exchange))

    def _fetches_small_weight(self, task: Task) -> bool:
        landing, source = (self.buffers[index] for index in task.buffers)
        whole = isinstance(task.subject, Reshard) and not task.subject.target.is_window
        alone = all(other.subject is task.subject for other in self._compute if other.buffers[0] == task.buffers[0])
        return source.role is Role.WEIGHT and whole and alone and landing.size_bytes.max() <= _MOST_EARLY_BYTES

    def _join_last_exchange(self) -> None:
        """That saves a barrier. The reshards' local copies go with them."""
        last, landings = self.supersteps[-1], {task.buffers[0] for task in self._exchange}
        copies = [task for task in self._compute if task.buffers[0] in landings]
        self.supersteps[-1] = last._replace(
            compute=(*last.compute, *copies), exchange=(*last.exchange, *self._exchange)
        )
        self._compute, self._exchange = [task for task in self._compute if task.buffers[0] not in landings], []

    def _close(self) -> None:
        self.supersteps.append(Superstep(tuple(self._compute), tuple(self._exchange), self.loop_context))
        self._compute, self._exchange = [], []

    def _allocate(self, node: int, label: str, size_bytes: Ints, role: Role, interleaved: bool) -> int:
        self.buffers.append(Buffer(node, label, role, size_bytes, _ALIGNMENT, interleaved, 0, 0))
        return len(self.buffers) - 1
