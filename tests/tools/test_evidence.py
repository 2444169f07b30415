"""Outputs and cycle counts from devices. All of them are made up: the outputs here come from the simulator."""

import json
from pathlib import Path

import numpy as np
import pytest

PLAN = "up=2x4x3 down=2x4x3 std"
RUN = """\
2026-01-02T03:04:05Z \x1b[32mINFO\x1b[0m loading
workload=siglip-mlp-f16 batch=1 tokens=45 dimension=200 hiddenDimension=330 blocks=1 cycles=30000
mlpNumericalChecks=9000 maximumAbsoluteError=0.01 numericalTest=PASS
"""
PASSED = "package=mlp.bin tiles=24 hardwareTest=PASS\n"


@pytest.fixture
def answered(workspace):
    workspace.build()
    workspace.run("run", workspace.package, "--outputs", "out.npz")
    return workspace


def evidence(workspace):
    found = workspace.run("inspect", workspace.package, "--json").json["evidence"]
    return [(it["status"], it["backend"], it["simulated"], it["measured_cycles"]) for it in found]


def test_a_devices_outputs_are_judged_and_logged_for_that_package(answered):
    judged = answered.validate("--outputs", "out.npz", "--backend", "c600", "--cycles", "31000")
    assert "simulate" not in judged.layers_that_ran
    assert (judged.json["passed"], judged.json["measured_cycles"]) == (True, 31000)
    answered.validate("--log", answered.package.with_name("validation.json"))
    assert evidence(answered) == [("PASS", "simulator", True, None), ("PASS", "c600", False, 31000)]

    wrong = np.load("out.npz")["y"]
    wrong[0, 3, 5] += 1
    np.savez("wrong.npz", y=wrong)
    failed = answered.run("validate", answered.package, "--outputs", "wrong.npz", "--backend", "c600")
    assert (failed.status, "FAIL: outputs from c600" in failed.out, "y[0, 3, 5]" in failed.out) == (1, True, True)
    assert evidence(answered)[1] == ("FAIL", "c600", False, None)

    answered.build("--set", "models.mlp.seed=1")
    answered.package.with_name("validation-cut.json").write_text('{"format": 1, "pack')
    assert [it[0] for it in evidence(answered)] == ["STALE", "STALE", "UNREADABLE"]
    answered.run("profile", "mlp")
    page = answered.package.with_name("profile.html").read_text()
    assert ">STALE<" in page
    assert ">PASS<" not in page


def test_what_is_no_devices_run_is_refused(answered):
    np.savez("short.npz", y=np.zeros(3))
    np.savez("other.npz", z=np.zeros(3))
    refusals = {
        "--outputs out.npz": "both --outputs and --backend",
        "--backend c600": "both --outputs and --backend",
        "--cycles 5": "both --outputs and --backend",
        "--outputs out.npz --backend Simulator": "is for real devices",
        "--outputs out.npz --backend ../up": "part of a file's name",
        "--outputs out.npz --backend c600 --checkpoints": "needs the simulator",
        "--outputs short.npz --backend c600": "give numbers of the shape 1x45x200",
        "--outputs other.npz --backend c600": "no output 'z'",
        "--model out.npz": "was not imported",
    }
    for options, words in refusals.items():
        assert words in answered.validate(*options.split()).refusal
    assert evidence(answered) == []


def imported(workspace, text, *options):
    Path("measured.txt").write_text(text)
    return workspace.run("hardware", "import", "measured.txt", "--json", *options)


def test_a_log_is_a_measurement_of_a_plan_and_validates_nothing(workspace):
    forced = ["search.pairing=false", "diagnostics.gemm.up=2x4x3", "diagnostics.gemm.down=2x4x3 std"]
    forced += ["search.finalists=4", "search.input_copies=null"]
    modelled = workspace.build(*(word for it in forced for word in ("--set", it))).json["cycles"]["total"]
    Path("profile.json").write_text(json.dumps({"profileSpanCycles": 25000}))
    subject = "--model", "mlp", "--plan", PLAN
    assert imported(workspace, RUN + PASSED, *subject).json["added"] == 1
    assert imported(workspace, RUN + PASSED, *subject, "--profile", "profile.json").json["completed"] == 1
    assert imported(workspace, RUN + PASSED, *subject).json["known"] == 1
    (row,) = workspace.run("hardware", "report", "--json").json["measurements"]
    assert (row["cycles"], row["cycles_with_barrier"], row["modelled_cycles"]) == (25000, 30000, modelled)
    assert row["difference_percent"]["cycles"] == pytest.approx(modelled / 250 - 100, abs=0.01)
    assert evidence(workspace) == []


def test_failed_and_cut_off_runs_are_kept_but_not_compared(workspace):
    text = RUN + RUN.replace("numericalTest=PASS", "numericalTest=FAIL") + RUN.replace("30000", "31000") + PASSED
    rows = imported(workspace, text, "--model", "mlp", "--plan", PLAN).json["measurements"]
    assert [(it["outcome"], it["reason"] is None) for it in rows] == [
        ("cut off", False),
        ("failed", False),
        ("passed", True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"model,plan,cycles\nmlp,{PLAN},25000\n",
        f'\ufeffModel;Plan;Cycles\r\nmlp;"{PLAN}";25 000\r\n\r\n',
        f'Measured today\ncycles,model,plan\n"25,000", mlp, {PLAN}',
    ],
)
def test_a_csv_as_people_save_it(workspace, text):
    (row,) = imported(workspace, text).json["measurements"]
    assert (row["model"], row["plan"], row["cycles"], row["settings"]["tokens"]) == ("mlp", PLAN, 25000, 45)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
def test_a_csv_keeps_its_letters_and_the_commas_in_its_cells(workspace, encoding, delimiter):
    text = f"model;plan;cycles;who, when, why, how\nmlp;{PLAN};25\xa0000;Zoë, 5 €\n".replace(";", delimiter)
    Path("saved.csv").write_bytes(text.encode(encoding))
    (row,) = workspace.run("hardware", "import", "saved.csv", "--json").json["measurements"]
    assert (row["cycles"], row["notes"]) == (25000, {"who,_when,_why,_how": "Zoë, 5 €"})


def test_a_csv_of_one_column(workspace):
    (row,) = imported(workspace, "Cycles\n25000\n", "--model", "mlp", "--plan", PLAN).json["measurements"]
    assert row["cycles"] == 25000


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (RUN + PASSED, [], "does not say which model and plan"),
        (RUN.replace("tokens=45", "tokens=46"), ["--model", "mlp", "--plan", PLAN], ":2: the run has tokens=46"),
        (f"model,plan,cycles\nmlp,{PLAN},1\nmlp,{PLAN},1.75e5\n", [], ":3: cycles is '1.75e5'"),
        (f"model,plan,cycles\n../mlp,{PLAN},1\n", [], ":2: there is no model '../mlp'"),
        ("hello\n", [], "no result line"),
    ],
)
def test_a_bad_measurement_is_refused_and_none_is_kept(workspace, text, options, words):
    assert words in imported(workspace, text, *options).refusal
    assert not Path("artifacts/hardware").exists()
