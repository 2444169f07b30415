"""Exactly which layers run after each kind of change, and that the result equals a cold build's."""

import re
import signal
import time

import pytest

from ipubuild.driver.layers import Layer
from ipubuild.engine.encoding import digest
from tests.driver.test_checking import labels_that_ran

SCHEDULER = "ipubuild/backend/schedule/scheduler.py"

# Starts every transfer 1,000 events later: legal, longer, and a different package.
DELAYING_EDIT = """

_undelayed = schedule.function


@step(layer="schedule")
def schedule(problem, effort):
    found = _undelayed(problem, effort)
    return type(found)(**{**vars(found), "start_event": found.start_event + 1000})
"""


def test_only_what_a_parameter_reaches_runs_again(workspace):
    assert workspace.build().layers_that_ran == set(Layer)
    assert workspace.build().layers_that_ran == set()
    assert workspace.build("--set", "models.mlp.seed=7").layers_that_ran == {"package"}
    assert workspace.build("--set", "validate.absolute=1").layers_that_ran == set()
    ran = workspace.build("--set", "schedule.effort=fast").layers_that_ran
    assert "schedule" in ran
    assert ran <= {"schedule", "encode", "score", "package", "check"}


def test_a_models_name_reaches_no_key(workspace):
    first = workspace.build().json
    (workspace.folder / "params.yaml").write_text(
        (workspace.folder / "params.yaml").read_text().replace("  mlp:", "  other:")
    )
    renamed = workspace.run("build", "other", "--json")
    assert renamed.layers_that_ran == set()
    assert renamed.json["digest"] == first["digest"]


def test_validation_reuses_the_builds_check_and_its_own_simulation(workspace):
    workspace.build()
    assert workspace.validate().layers_that_ran == {"simulate", "validate"}
    assert workspace.validate("--set", "validate.relative=0.1").layers_that_ran == set()
    workspace.build("--set", "models.mlp.seed=7")
    assert workspace.validate().layers_that_ran == {"simulate", "validate"}


@pytest.mark.parametrize("layer", ["plan", "place", "schedule"])
def test_until_stops_there_and_the_rest_resumes(workspace, layer):
    stop = list(Layer).index(layer) + 1
    assert workspace.build("--until", layer).layers_that_ran == set(list(Layer)[:stop])
    assert not workspace.package.exists()
    assert workspace.build().layers_that_ran == set(list(Layer)[stop:])


def test_edits_to_the_scheduler(checkout):
    first = checkout.build("--set", "search.finalists=1").json
    checkout.validate()
    checkout.append(SCHEDULER, "# A comment.\n")
    assert checkout.build("--set", "search.finalists=1").layers_that_ran == set()

    checkout.append(SCHEDULER, "UNUSED = 1\n")
    assert checkout.build("--set", "search.finalists=1").layers_that_ran == {"schedule"}
    explanation = checkout.run("explain").out
    assert re.search(f"^schedule ran .* because {SCHEDULER} changed$", explanation, re.MULTILINE)
    assert "encode was reused because schedule's output did not change" in explanation

    checkout.append(SCHEDULER, DELAYING_EDIT)
    edited = checkout.build("--set", "search.finalists=1")
    assert edited.layers_that_ran == {"schedule", "encode", "score", "package", "check"}
    packed = {label.split("/")[1] for label in labels_that_ran(checkout, edited.json["run"], "package")}
    assert packed == {"rows", "cycles", "file", "metrics"}
    assert "mlp/memory" not in labels_that_ran(checkout, edited.json["run"], "check")
    assert edited.json["horizons"] == [it + 1000 for it in first["horizons"]]
    assert checkout.validate().layers_that_ran == set()
    assert "simulate was reused because check's output did not change" in checkout.run("explain").out
    assert checkout.build("--set", "search.finalists=1", "--cache", "empty").json["digest"] == edited.json["digest"]

    checkout.append(SCHEDULER, "not even Python\n")
    assert checkout.run("replay", first["run"], "--out", "first").status == 0
    assert digest((checkout.folder / "first/mlp.ipupkg").read_bytes()) == first["digest"]


def test_path_jobs_and_hash_seed_change_no_byte(workspace, checkout):
    workspace.build("--jobs", 1)
    checkout.environment["PYTHONHASHSEED"] = "12345"
    checkout.build("--jobs", 4)
    for name in ("mlp.ipupkg", "metrics.json", "plan.yaml"):
        assert checkout.package.with_name(name).read_bytes() == workspace.package.with_name(name).read_bytes()
    # The other checkout's cache serves this one, and a cached build loads no heavy library.
    script = "import sys; from ipubuild.cli.app import app; app(sys.argv[1:], standalone_mode=False); "
    script += "assert not {'numba', 'dvc', 'rich', 'dask', 'fsspec'} & set(sys.modules)"
    assert (
        checkout.python("-c", script, "build", "mlp", "--json", "--cache", workspace.folder / "cache").layers_that_ran
        == set()
    )


def test_a_failed_or_interrupted_build_keeps_the_artifacts_and_finished_steps(checkout):
    checkout.build()
    before = checkout.package.read_bytes()
    source = (checkout.folder / SCHEDULER).read_text()
    other = "--set", "models.mlp.tokens=50"

    checkout.append(
        SCHEDULER, '\n@step(layer="schedule")\ndef schedule(problem, effort):\n    raise KeyError("a bug")\n'
    )
    failed = checkout.build(*other, "--snapshot", "phases.json")
    assert "a bug" in failed.err
    assert '"transfers"' in (checkout.folder / "phases.json").read_text()

    checkout.replace(SCHEDULER, 'raise KeyError("a bug")', "import time; time.sleep(600)")
    process = checkout.start("-m", "ipubuild", "build", "mlp", *other)
    next(line for line in process.stderr if line.startswith("phases"))
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert checkout.package.read_bytes() == before

    (checkout.folder / SCHEDULER).write_text(source)
    assert checkout.build(*other).layers_that_ran == {"schedule", "encode", "score", "codegen", "package", "check"}


def test_ctrl_c_ends_a_command_that_never_returns_to_python(checkout):
    script = """
import ctypes
from ipubuild.cli.failure import reported
with reported():
    print("started", flush=True)
    mutex, library = ctypes.create_string_buffer(128), ctypes.CDLL(None)
    for _ in range(2):
        library.pthread_mutex_lock(mutex)
"""
    process = checkout.start("-c", script)
    process.stdout.readline()
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_an_edit_to_a_kernel_assembles_only_its_variants(checkout):
    first = checkout.build().json
    checkout.replace(
        "ipubuild/kernels/matmul/drained.py", "    return asm.code()", "    asm.nop()\n    return asm.code()"
    )
    edited = checkout.build()
    assert edited.layers_that_ran == {"kernels", "place", "codegen", "package", "check"}
    assembled = labels_that_ran(checkout, edited.json["run"], "kernels")
    assert set(assembled) <= {"mlp/gemm_interleaved", "mlp/gemm_standard"}
    assert edited.json["steps"]["kernels"]["reused"]
    assert (edited.json["cycles"], edited.json["digest"] == first["digest"]) == (first["cycles"], False)
