"""After a real edit in any layer, `dvc repro` gives what a cold build gives."""

import shutil
from typing import NamedTuple

import pytest

from ipubuild.driver.layers import VALIDATION_LAYERS, Layer
from tests.driver.test_dvc import repro
from tests.driver.test_incremental import DELAYING_EDIT
from tests.harness import ROOT, Checkout


class Edit(NamedTuple):
    file: str
    old: str
    """Empty to append."""
    new: str
    first: str = ""
    """If given, `old` becomes this, and the pipeline runs, before this becomes `new`."""


REVERSED_CALLS = (
    "type(calls)(calls.variant, calls.tile[::-1], calls.arguments[::-1], calls.operands[::-1], calls.table) "
    "for calls in (work.calls() for work in works)"
)
EDITS = {
    "graph": Edit("frontend/zoo/mlp.py", "GAIN = 1.25", "GAIN = 1.0"),
    "plan": Edit("planner/search/programs.py", "[: max(finalists // size, 1) if finalists else None]", "[2:4]"),
    "plan, only in the second shortlist": Edit(
        "planner/search/programs.py",
        "[: max(finalists // size, 1) if finalists else None]",
        "[2 : 4 * bool(spare_bytes)]",
        first="[: 2 * bool(spare_bytes)]",
    ),
    "expand": Edit("planner/lower/expand.py", "work.calls() for work in works", REVERSED_CALLS),
    "transfers": Edit("planner/convert/transfers.py", "(messages, paired,", "(messages, paired & False,"),
    "link": Edit("planner/lower/link.py", "_row_bytes(program))", "_row_bytes(program) + 20000)"),
    "kernels": Edit("kernels/matmul/drained.py", "    return asm.code()", "    asm.nop()\n    return asm.code()"),
    "place": Edit("backend/place/placement.py", "room = row_room(", "room = 16384 + row_room("),
    "phases": Edit("backend/codegen/addressing.py", "target_offset[:, None]", "target_offset[:, None] + 8"),
    "schedule": Edit("backend/schedule/scheduler.py", "", DELAYING_EDIT),
    "encode": Edit(
        "backend/codegen/encoder.py", "schedule.start_event.astype(np.int64)", "np.int64(8) + schedule.start_event"
    ),
    "score": Edit("backend/scoring.py", "return overhead +", "return 1 + overhead +"),
    "codegen": Edit(
        "backend/codegen/linker.py", "Entry.TILE: np.arange(MAX_TILES)", "Entry.TILE: 1 + np.arange(MAX_TILES)"
    ),
    "package": Edit("backend/packing.py", "Weights(seed,", "Weights(seed + 1,"),
    "check": Edit("verify/check/reserved.py", "address < memory.DATA_START", "address >= memory.DATA_START"),
    "simulate": Edit("verify/simulate/device.py", "Tensors(weights, bound, call)", "Tensors(weights, bound, 0)"),
    "validate": Edit("verify/verdict.py", "Tensors(weights, bound, call)", "Tensors(weights, bound, 0)"),
}
OUTPUTS = ("mlp.ipupkg", "metrics.json", "plan.yaml", "validation.json")


def test_every_layer_has_an_edit():
    assert {*Layer, *VALIDATION_LAYERS} - {"emulate"} <= set(EDITS)  # No DVC stage emulates.


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_every_edit_still_applies(edit):
    assert edit.old in (ROOT / "ipubuild" / edit.file).read_text()


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("reproduced"))
    checkout.environment |= {"DVC_NO_ANALYTICS": "1", "IPUBUILD_CACHE": "", "IPUBUILD_REMOTE": ""}
    checkout.shell("git init -q && dvc repro")
    return checkout.folder


def outputs(folder):
    return {name: (folder / name).read_bytes() for name in OUTPUTS}


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_dvc_repro_equals_a_cold_build_after_an_edit(reproduced, checkout, edit):
    shutil.copytree(reproduced, checkout.folder, dirs_exist_ok=True)
    file = f"ipubuild/{edit.file}"
    if edit.first:
        checkout.replace(file, edit.old, edit.first)
        repro(checkout)
    before = outputs(checkout.package.parent)
    if edit.old:
        checkout.replace(file, edit.first or edit.old, edit.new)
    else:
        checkout.append(file, edit.new)

    staged = checkout.python("-m", "dvc", "repro")
    built = checkout.run("build", "mlp", "--cache", "empty", "--out", "cold")
    if built.status:
        assert staged.status
        message, _, _ = built.err[built.err.index("error: ") :].partition("Replay")  # That command names the run.
        assert message in staged.err
        return
    validated = checkout.run("validate", "cold/mlp.ipupkg", "--cache", "empty", "--log", "cold/validation.json")
    assert bool(staged.status) == bool(validated.status), staged
    assert outputs(checkout.package.parent) == outputs(checkout.folder / "cold")
    assert outputs(checkout.package.parent) != before, "the edit changes nothing, so it tests nothing"
