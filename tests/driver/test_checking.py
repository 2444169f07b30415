"""The layer `check` redoes only what a change reaches."""

import dataclasses

import pytest

from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.backend.schedule.scheduler import schedule
from ipubuild.driver.checking import Checkable, check
from ipubuild.engine.history.log import read_events
from ipubuild.engine.run import Run
from ipubuild.ir.package.container import unpack
from ipubuild.ir.package.contents import Owner
from tests.backend.phases import rows_at


def labels_that_ran(workspace, run, layer):
    events = read_events(workspace.folder / "cache", run)
    return sorted(event["label"] for event in events if event["event"] == "ran" and event["layer"] == layer)


def checks_that_ran(workspace, contents):
    with Run(workspace.folder / "cache", "test") as run:
        check(run, Checkable.of(contents), "mlp")
    return labels_that_ran(workspace, run.id, "check")


@pytest.fixture
def contents(workspace):
    assert workspace.build("--set=search.finalists=1").status == 0
    return unpack(workspace.package.read_bytes(), "mlp")


def test_one_new_schedule_checks_one_exchange(workspace, contents):
    first, *others = contents.transfers
    assert others
    delayed = rows_at(first, schedule(build_problem(first), Effort.FAST).start_event + 1000)
    changed = dataclasses.replace(contents, rows=(delayed, *contents.rows[1:]))
    assert checks_that_ran(workspace, changed) == ["mlp/0", "mlp/room"]


def test_neither_owners_nor_cycles_reach_the_keys_of_check(workspace, contents):
    def renumbered(record):
        return dataclasses.replace(record, node=record.node + 1)

    changed = dataclasses.replace(
        contents,
        buffers=dataclasses.replace(renumbered(contents.buffers), labels=("other",) * len(contents.buffers.labels)),
        calls=tuple(dataclasses.replace(step, batches=tuple(map(renumbered, step.batches))) for step in contents.calls),
        owners=tuple((Owner(0, len(phase.words)),) for phase in contents.transfers),
        call_cycles=tuple(tuple(2 * cycles for cycles in phase) for phase in contents.call_cycles),
        cycles=contents.cycles._replace(first_call_extra=1),
    )
    assert checks_that_ran(workspace, changed) == []
