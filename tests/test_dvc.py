import json
import re
import shutil
import subprocess
import sys

from tests.harness import ROOT
from tests.test_incremental import SCHEDULER

ALL_STAGES = ["fingerprint", "plan@mlp", "place@mlp", "package@mlp", "validate@mlp"]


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

    before = checkout.package.read_bytes()
    checkout.replace("params.yaml", "effort: default", "effort: heroic")
    assert "params.yaml:12: schedule.effort" in checkout.python("-m", "dvc", "repro").err
    assert checkout.package.read_bytes() == before


def test_a_stage_refuses_code_that_was_not_fingerprinted(checkout):
    assert checkout.python("-m", "stages.fingerprint").status == 0
    checkout.append("ipubuild/plan/search.py", "UNUSED = 1\n")
    assert "dvc repro" in checkout.python("-m", "stages.plan", "mlp").refusal


def test_a_stage_on_the_wrong_python_says_so():
    bare = subprocess.run(
        [sys.executable, "-S", "-m", "stages.plan"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert bare.returncode != 0
    assert "activate the environment" in bare.stderr
