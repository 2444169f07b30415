"""Each layer's checker passes a real result, and refuses the same result with one fault."""

import dataclasses

import numpy as np
import pytest

from ipubuild.driver import audit, pipeline
from ipubuild.driver.settings.params import load_settings
from ipubuild.driver.settings.request import Request
from ipubuild.engine.encoding import refer
from ipubuild.engine.run import Run
from ipubuild.support.errors import CheckError
from tests.harness import SMALL_PARAMS


def replace(record, **changes):
    return dataclasses.replace(record, **changes) if dataclasses.is_dataclass(record) else record._replace(**changes)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The run, its outcome, and by layer the first call that has a checker, with its result."""
    folder, calls = tmp_path_factory.mktemp("audited"), {}
    (folder / "params.yaml").write_text(SMALL_PARAMS)

    def observe(run, call, result):
        audit.audit_step(run, call, result)
        if call.step in audit.CHECKERS or call.step.layer == "graph":
            calls.setdefault(call.step.layer, []).append((call, result))

    with Run(folder / "cache", "test", remote=None) as run:
        run.observer = observe
        yield run, pipeline.build(run, Request.of("mlp", load_settings(folder / "params.yaml"))), calls


def with_a_cycle(run, model):
    graph = run.load(model.graph)
    *others, last = graph.nodes
    looped = replace(last, operands=(len(others),) * len(last.operands))
    return model._replace(graph=refer(replace(graph, nodes=(*others, looped))))


def without_inputs(run, shortlist):
    first, *_ = shortlist.finalists
    program_plan = refer(replace(run.load(first.program_plan), writes=()))
    return replace(shortlist, finalists=(replace(first, program_plan=program_plan),))


def with_odd_sizes(run, batches):
    return tuple(replace(calls, arguments=calls.arguments | 1) for calls in batches)


def with_one_target(run, plan):
    return replace(plan, messages=plan.messages._replace(target_offset=0 * plan.messages.target_offset))


def with_small_buffers(run, linked):
    constraints = run.load(linked.constraints)
    halved = tuple(replace(buffer, size_bytes=buffer.size_bytes // 2) for buffer in constraints.buffers)
    return linked._replace(constraints=refer(replace(constraints, buffers=halved)))


def misaligned(run, placement):
    found = run.load(placement)
    return refer(replace(found, address=found.address + 2))


def with_no_words(run, phases):
    return tuple(refer(replace(phase, words=0 * phase.words)) for phase in map(run.load, phases))


def with_a_wrong_address(run, rows):
    is_send = rows.words >> 27 == 0xF
    return replace(rows, words=np.where(is_send, rows.words ^ np.uint32(1 << 6), rows.words))


def cut_short(run, assembled):
    file, digest = assembled
    return refer(run.load(file)[:-8]), digest


FAULTS = {
    "graph": (with_a_cycle, ""),
    "plan": (without_inputs, "reads a buffer that nothing wrote"),
    "expand": (with_odd_sizes, "cannot take its arguments"),
    "transfers": (with_one_target, "two messages write the same bytes"),
    "link": (with_small_buffers, "overruns a buffer"),
    "place": (misaligned, "is misplaced"),
    "phases": (with_no_words, "exchange 0, transfer 0"),
    "schedule": (lambda _, found: replace(found, start_event=found.start_event[1:]), "a transfer has no start"),
    "encode": (with_a_wrong_address, "tile"),
    "package": (cut_short, "the file"),
}


def test_a_build_calls_every_checker_and_each_has_a_fault(built):
    _, _, calls = built
    assert {call.step for found in calls.values() for call, _ in found} > set(audit.CHECKERS)
    assert set(calls) == set(FAULTS)


@pytest.mark.parametrize("layer", FAULTS)
def test_a_checker_refuses_a_fault(built, layer):
    (run, _, calls), (spoil, complaint) = built, FAULTS[layer]
    with pytest.raises(CheckError, match=f"^{layer}, mlp.*{complaint}"):
        for call, result in calls[layer]:
            audit.audit_step(run, call, refer(spoil(run, run.load(result))))


@pytest.mark.parametrize(("field", "complaint"), [("compute_cycles", "do not cost"), ("bound", "lower bound")])
def test_the_checker_of_scores_refuses_a_fault(built, field, complaint):
    _, outcome, _ = built
    audit.audit_scores(outcome)
    spoilt = tuple(standing._replace(**{field: 10**9}) for standing in outcome.finalists)
    with pytest.raises(CheckError, match=complaint):
        audit.audit_scores(outcome._replace(finalists=spoilt))


def test_only_the_check_option_audits(workspace, monkeypatch):
    monkeypatch.setitem(audit.CHECKERS, audit.link, lambda *_: audit._require(False, "a broken contract"))
    assert workspace.build().status == 0
    refused = workspace.build("--check")
    assert (refused.status, "link, mlp/0: a broken contract" in refused.err) == (1, True)
