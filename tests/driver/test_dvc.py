import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.driver.test_incremental import DELAYING_EDIT, SCHEDULER
from tests.frontend.graphs import save_encoder
from tests.harness import ROOT, Checkout

ALL_STAGES = ["fingerprint", "plan@mlp", "place@mlp", "package@mlp", "validate@mlp", "profile@mlp"]
BERT = "  bert: {file: models/bert.onnx, tiles: 8, shapes: {input_ids: 2x6}}\n"


def repro(checkout):
    outcome = checkout.python("-m", "dvc", "repro")
    assert outcome.status == 0, outcome
    return re.findall(r"Running stage '(.*)'", outcome.out)


def test_dvc_runs_only_the_stages_that_a_change_reaches(checkout):
    subprocess.run(["git", "init", "-q"], cwd=checkout.folder, check=True)
    assert repro(checkout) == ALL_STAGES
    log = json.loads(checkout.package.with_name("validation.json").read_text())
    assert (log["passed"], log["backend"], log["package"]) == (True, "simulator", checkout.build().json["digest"])
    assert str(log["modelled_cycles"]) in checkout.python("-m", "dvc", "metrics", "show").out

    checkout.append(SCHEDULER, "# A comment.\n")
    assert repro(checkout) == ["fingerprint"]

    # A stage makes again what the earlier ones no longer have in the cache.
    shutil.rmtree(checkout.folder / "cache")
    checkout.append(SCHEDULER, "UNUSED = 1\n")
    assert repro(checkout) == ["fingerprint", "package@mlp"]

    checkout.append("ipubuild/tools/profile/assets/style.css", "i { color: red }\n")
    assert repro(checkout) == ["fingerprint", "profile@mlp"]

    before = checkout.package.read_bytes()
    checkout.replace("params.yaml", "effort: default", "effort: heroic")
    assert "params.yaml:12: schedule.effort" in checkout.python("-m", "dvc", "repro").err
    assert checkout.package.read_bytes() == before


@pytest.mark.slow
def test_the_target_reaches_the_plan_stage_even_if_the_parameters_lacked_it(checkout):
    checkout.shell("git init -q && dvc repro plan@mlp")
    before = checkout.package.with_name("plan.json").read_text()
    checkout.append("params.yaml", "target:\n  prices: peer\n")
    assert "the `target` parameters" in checkout.python("-m", "stages.plan", "mlp").refusal
    assert "Running stage 'plan@mlp'" in checkout.shell("dvc repro plan@mlp")
    assert checkout.package.with_name("plan.json").read_text() != before


def test_a_stage_refuses_code_that_was_not_fingerprinted(checkout):
    assert checkout.python("-m", "stages.fingerprint").status == 0
    checkout.append("ipubuild/planner/search/programs.py", "UNUSED = 1\n")
    assert "dvc repro" in checkout.python("-m", "stages.plan", "mlp").refusal


def run_stages(checkout, model, *stages):
    for stage in stages:
        outcome = checkout.python("-m", f"stages.{stage}", model)
        assert outcome.status == 0, outcome


def test_a_stage_refuses_parameters_that_its_input_was_not_made_from(checkout):
    run_stages(checkout, "mlp", "fingerprint", "plan", "place")
    checkout.replace("params.yaml", "weight_copies: 1", "weight_copies: 2")
    assert checkout.python("-m", "stages.package", "mlp").refusal == (
        "artifacts/mlp/place.json was made from other parameters than this stage reads; "
        "run `dvc repro --force place@mlp`, then `dvc repro`"
    )
    assert not checkout.package.exists()
    checkout.package.with_name("plan.json").write_text("[1]")
    assert "plan.json is missing or damaged" in checkout.python("-m", "stages.place", "mlp").refusal


@pytest.mark.slow
def test_a_stage_refuses_a_model_file_that_its_input_was_not_made_from(checkout):
    save_encoder(checkout.folder / "models/bert.onnx")
    checkout.replace("params.yaml", "models:\n", f"models:\n{BERT}")
    run_stages(checkout, "bert", "fingerprint", "plan")
    (checkout.folder / "models/bert.onnx.data").unlink()
    save_encoder(checkout.folder / "models/bert.onnx", seed=1)
    assert "plan.json was made from another model" in checkout.python("-m", "stages.place", "bert").refusal


def test_a_stage_refuses_parameters_that_were_saved_while_it_ran(checkout):
    saving = 'import pathlib; file = pathlib.Path("params.yaml"); file.write_text(file.read_text().replace("45", "46"))'
    checkout.replace(
        "ipubuild/frontend/zoo/mlp.py", "    graph = layers.graph\n", f"    graph = layers.graph; {saving}\n"
    )
    run_stages(checkout, "mlp", "fingerprint")
    assert "params.yaml changed while the stage ran" in checkout.python("-m", "stages.plan", "mlp").refusal


@pytest.mark.slow
def test_dvc_refuses_the_parameters_that_a_build_refuses(checkout):
    other = "  other: {kind: attention, tokens: 8, width: 32, heads: 2, tiles: 4, fused_qkv: true}\n"
    checkout.replace("params.yaml", "models:\n", f"models:\n{other}")
    checkout.replace("params.yaml", "gemm: {}", "gemm: {qkv: 1x1x1/1x1}")
    checkout.shell("git init -q && dvc repro plan@mlp")
    checkout.replace("params.yaml", other, "")
    assert "mlp has no GEMM named qkv" in checkout.python("-m", "dvc", "repro", "plan@mlp").err
    checkout.append("params.yaml", "serach: {}\n")
    assert "serach is no parameter" in checkout.python("-m", "dvc", "repro", "plan@mlp").err


@pytest.mark.slow
def test_verify_names_the_stages_that_used_a_revoked_result(checkout):
    checkout.append(SCHEDULER, "import os\n" + DELAYING_EDIT.replace("1000", 'int(os.environ.get("DELAY", 0))'))
    checkout.shell("git init -q && DELAY=1000 dvc repro package@mlp")
    delayed = cycles(checkout)
    assert "run `dvc repro --force package@mlp`, then `dvc repro`" in checkout.run("verify", "--rerun", "last").out
    assert checkout.run("verify", "--json").json["stale_stages"] == ["package@mlp"]
    checkout.shell("dvc repro --force package@mlp")
    assert cycles(checkout) < delayed
    assert checkout.run("verify", "--json").json["stale_stages"] == []


def test_a_stage_on_the_wrong_python_says_so():
    bare = subprocess.run(
        [sys.executable, "-S", "-m", "stages.plan"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert bare.returncode != 0
    assert "activate the environment" in bare.stderr


def test_a_stage_refuses_a_model_file_that_dvc_does_not_watch(checkout):
    save_encoder(checkout.folder / "model.onnx")
    checkout.replace("params.yaml", "models:\n", "models:\n  mine: {file: model.onnx}\n")
    assert checkout.python("-m", "stages.fingerprint").status == 0
    assert "params.yaml:2: model.onnx is outside models/" in checkout.python("-m", "stages.plan", "mine").refusal


@pytest.fixture
def committed(checkout):
    checkout.shell("git init -q && dvc repro && git add -A && git commit -qm first")
    return checkout


def cycles(checkout):
    return json.loads(checkout.package.with_name("metrics.json").read_text())["cycles"]["total"]


@pytest.mark.slow
def test_metrics_diff_and_plots_show_a_scheduler_edit(committed):
    before = cycles(committed)
    committed.append(SCHEDULER, DELAYING_EDIT)
    repro(committed)
    change = json.loads(committed.shell("dvc metrics diff --json"))["artifacts/mlp/metrics.json"]["cycles.total"]
    assert change["old"] == before < cycles(committed) == change["new"]
    committed.shell("dvc plots show")
    page = (committed.folder / "dvc_plots/index.html").read_text()
    assert all(it in page for it in ('"operator": "down"', '"lower_bound"'))


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["dvc exp run -S {}", "dvc exp run --temp -S {}", "dvc exp run --queue -S {} && dvc exp run --run-all"],
)
def test_experiments_share_the_step_cache(committed, command):
    committed.shell(command.format("models.mlp.tokens=30"))
    built = committed.build("--set", "models.mlp.tokens=30", "--out", "elsewhere")
    assert built.layers_that_ran == set()
    assert f",{built.json['cycles']['total']}," in committed.shell("dvc exp show --csv")


@pytest.mark.slow
def test_a_queued_experiment_runs_the_code_that_was_queued(committed):
    before = cycles(committed)
    committed.append(SCHEDULER, DELAYING_EDIT)
    committed.environment = {"PYTHONPATH": ""}
    committed.shell("dvc exp run --queue -n slower && git checkout ipubuild && dvc exp run --run-all")
    committed.shell("dvc exp apply slower")
    assert cycles(committed) > before


@pytest.mark.slow
def test_a_clone_pulls_everything_and_reproduces_an_archive_after_a_scheduler_edit(checkout, tmp_path):
    save_encoder(checkout.folder / "models/bert.onnx")
    checkout.replace("params.yaml", "models:\n", f"models:\n{BERT}")
    checkout.shell(f"""
        git init -q
        dvc add models/bert.onnx models/bert.onnx.data
        dvc remote add -d team '{tmp_path}/remote' && dvc remote modify team verify true
        dvc repro && ipubuild archive create first --samples 1
        git add -A && git commit -qm first && dvc push
    """)
    clone = Checkout(tmp_path / "second")
    shutil.rmtree(clone.folder)
    checkout.shell(f"git clone -q . '{clone.folder}'")
    assert "dvc pull" in clone.run("archive", "verify", "first").refusal
    assert "up to date" in clone.shell("dvc pull && dvc status")
    assert clone.package.read_bytes() == checkout.package.read_bytes()
    assert repro(clone) == []

    clone.append(SCHEDULER, DELAYING_EDIT)
    clone.shell("git commit -qam 'Change the scheduler'")
    again = clone.run("archive", "reproduce", "first", "--yes", "--json").json
    archived = {(it["measurement"], it["figure"]): it["after"] for it in again["changes"]}
    assert again["identical"]
    assert archived["mlp", "modelled cycles"] == cycles(checkout) < clone.build().json["cycles"]["total"]
    assert archived["bert", "passed"]

    save_encoder(checkout.folder / "tuned.onnx", seed=1)
    checkout.shell("dvc unprotect models/bert.onnx.data && cp tuned.onnx.data models/bert.onnx.data")
    assert {"package@bert", "validate@bert"} <= set(repro(checkout))
    assert "is not the file that the archive was" in checkout.run("archive", "reproduce", "first", "--yes").refusal
