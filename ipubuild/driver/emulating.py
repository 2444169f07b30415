"""`--on emulator`: the whole-chip emulator as a machine, with its cycles set beside the modelled ones."""

import itertools
from collections.abc import Iterator
from typing import Any

from ipubuild.driver.validating import Execution, Supplied
from ipubuild.driver.validation_log import EMULATOR, Findings
from ipubuild.engine.run import Run
from ipubuild.ir.package.contents import Contents
from ipubuild.support.errors import CheckError
from ipubuild.verify.emulate.loader import Emulation, emulate


class Emulator:
    def findings(self) -> Findings:
        return Findings(EMULATOR)

    def execute(self, run: Run, contents: Contents, supplied: Supplied, label: str) -> Execution:
        emulation = run.load(run.call(emulate, contents, supplied, label=label))
        findings = Findings(EMULATOR, emulated_cycles=emulation.cycles, emulated_phases=_phases(contents, emulation))
        return Execution(emulation.outputs, findings)


def _phases(contents: Contents, emulation: Emulation) -> list[dict[str, Any]]:
    """An entry for the work before the first exchange, and one for each exchange with the work up to the next.

    Only an exchange makes the tiles meet, so a compute phase that has none cannot be timed alone.
    """
    edges, modelled = (0, *emulation.exchange_starts, emulation.cycles), list(_modelled(contents))
    if len(edges) != len(modelled) + 1:
        raise CheckError(f"a call ran {len(edges) - 2} exchanges, but the package says that it has {len(modelled) - 1}")
    entries: dict[int | None, dict[str, Any]] = {}
    for (exchange, cycles), (start, end) in zip(modelled, itertools.pairwise(edges), strict=True):
        entry = entries.setdefault(
            exchange, {"exchange": exchange, "runs": 0, "emulated_cycles": 0, "modelled_cycles": 0}
        )
        entry["runs"] += 1
        entry["emulated_cycles"] += end - start
        entry["modelled_cycles"] += cycles
    # What a call costs outside its phases, such as its samples, goes to the first entry.
    entries[None]["modelled_cycles"] += contents.cycles.call.total - sum(cycles for _, cycles in modelled)
    return list(entries.values())


def _modelled(contents: Contents) -> Iterator[tuple[int | None, int]]:
    """Each stretch of a call from one barrier to the next: the exchange that it starts with, and its cycles."""
    table, steps = contents.cycles, contents.calls
    exchanges_so_far = list(itertools.accumulate(int(step.exchanges) for step in steps))
    exchange, cycles = None, 0
    for loop_context, group in itertools.groupby(range(len(steps)), lambda index: steps[index].loop_context):
        body = list(group)
        for _ in range(loop_context.per_call):
            cycles += 0 if loop_context.loop is None else table.loop_overhead[loop_context.loop]
            for index in body:
                cycles += table.phases[index].compute
                if steps[index].exchanges:
                    yield exchange, cycles
                    exchange, cycles = exchanges_so_far[index] - 1, table.phases[index].exchange
    yield exchange, cycles
