"""Steps in a user's scripts. Each case runs in new processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT

SCRIPT = """
{before}
from ipubuild import Run, step
{after}

@step(layer="mine")
def compute(x, *, offset=0):
    return {expression} + offset

if __name__ == "__main__":
    with Run("cache", "experiment") as run:
        print(run.load(run.call(compute, 2, offset=100)), run.tallies["mine"].ran)
"""


def write(name="experiment.py", expression="x", before="", after=""):
    Path(name).write_text(SCRIPT.format(expression=expression, before=before, after=after))


def python(*arguments, path=""):
    environment = {name: it for name, it in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPATH"] = f"{ROOT}{os.pathsep}{path}"
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)
    return (done.stdout or done.stderr).strip().splitlines()[-1]


def test_a_scripts_step_is_cached_kept_apart_from_its_namesake_and_can_be_verified():
    write()
    write("other.py", "x * x * x")
    assert [python(it) for it in ("experiment.py", "other.py", "experiment.py")] == ["102 1", "108 1", "102 0"]
    verdict = python("-m", "ipubuild", "verify", "--rerun", "--import", "experiment")
    assert verdict == "Executed 1 step again: 1 gave the cached result"


def test_two_functions_of_one_name_in_one_file_stay_apart():
    write(after='@step(layer="mine")\ndef compute(x, *, offset=0):\n    return -1\nfirst = compute')
    with Path("experiment.py").open("a") as file:
        file.write("        print(run.load(run.call(first, 2, offset=100)))\n")
    assert python("experiment.py") == "-1"


def test_a_helper_on_the_python_path_is_part_of_the_key():
    Path("lib").mkdir()
    write(expression="SCALE * x", after="from helper import SCALE")
    for scale, expected in ((3, "106 1"), (40, "180 1")):
        Path("lib/helper.py").write_text(f"SCALE = {scale}\n")
        assert python("experiment.py", path="lib") == expected


def test_a_result_whose_class_only_the_step_imports_can_be_loaded_again():
    Path("helper.py").write_text("import enum\nclass Size(enum.IntEnum):\n    LARGE = 102\n")
    write(expression="large(x + offset)  #", after="def large(x):\n    from helper import Size\n    return Size(x)")
    assert [python("experiment.py").split()[0] for _ in range(2)] == ["102", "102"]


def test_the_code_behind_a_public_name_is_part_of_the_key():
    def covered(statement):
        write(after=statement)
        names = python("-c", "import experiment; print(*experiment.compute.fingerprint)").split()
        return {
            "ipubuild/frontend/builder.py",
            "ipubuild/backend/schedule/scheduler.py",
            "ipubuild/engine/run.py",
        } & set(names)

    assert covered("") == set()
    assert covered("from ipubuild import GraphBuilder") == {"ipubuild/frontend/builder.py"}
    assert covered("import ipubuild.support.errors") == {
        "ipubuild/frontend/builder.py",
        "ipubuild/backend/schedule/scheduler.py",
    }


def test_a_helper_saved_after_it_was_imported_is_refused():
    Path("helper.py").write_text("SCALE = 3\n")
    edit = "import time; time.sleep(0.05); open('helper.py', 'w').write('SCALE = 40')"
    write(expression="SCALE * x", before="from helper import SCALE", after=edit)
    assert "helper.py was saved after this process imported it" in python("experiment.py")


@pytest.mark.parametrize("script", ["experiment.py", "./experiment.py"])
@pytest.mark.parametrize("saved", ["helper.py", "experiment.py"])
def test_code_saved_before_ipubuild_is_imported_never_gets_the_new_key(saved, script):
    Path("helper.py").write_text("SCALE = 3\n")
    edit = f"import os, time; time.sleep(0.05); os.path.exists('draft') and os.rename('draft', {saved!r})"
    write(expression="SCALE * x", before=f"from helper import SCALE\n{edit}; time.sleep(0.3)")
    Path("draft").write_text(Path(saved).read_text().replace("SCALE = 3", "SCALE = 30").replace("* x", "* x * 10"))
    assert [python(script) for _ in range(3)] == ["106 1", "160 1", "160 0"]


def test_a_shell_that_saves_a_script_and_becomes_python_is_not_refused():
    write("draft.py")
    shell = "import os, sys, time; time.sleep(0.05); os.rename('draft.py', 'experiment.py')"
    shell += "; os.execv(sys.executable, [sys.executable, 'experiment.py'])"
    assert [python("-c", shell), python("experiment.py")] == ["102 1", "102 0"]


def test_a_fork_counts_from_the_start_of_its_parent():
    Path("helper.py").write_text("SCALE = 3\n")
    write(expression="SCALE * x", before="from helper import SCALE")
    # The size changes too. Otherwise the bytecode would pass for fresh, and the process would be refused for that.
    parent = "import helper, os, runpy, time; time.sleep(0.05); open('helper.py', 'w').write('SCALE = 400')"
    parent += "; time.sleep(0.05); os.wait() if os.fork() else runpy.run_path('experiment.py', run_name='__main__')"
    assert [python("-c", parent), python("experiment.py")] == ["106 1", "900 1"]


def test_a_step_takes_more_large_results_than_there_are_file_descriptors():
    Path("many.py").write_text("""
import resource
import numpy as np
from ipubuild import Run, step

@step(layer="mine")
def large(value):
    return np.full(1 << 20, value, np.uint8)

@step(layer="mine")
def total(arrays):
    return sum(int(array[-1]) for array in arrays)

resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
with Run("cache", "many") as run:
    print(run.load(run.call(total, tuple(run.call(large, value) for value in range(40)))))
""")
    assert python("many.py") == "780"


def test_a_helper_saved_before_its_late_import_runs_as_it_was_fingerprinted():
    Path("helper.py").write_text("SCALE = 3\n")
    edit = "open('helper.py', 'w').write('SCALE = 40')"
    write(expression="scale() * x", after=f"def scale():\n    {edit}\n    from helper import SCALE\n    return SCALE")
    assert [python("experiment.py") for _ in range(2)] == ["106 1", "180 1"]


def test_bytecode_of_an_earlier_version_never_runs_under_a_new_key():
    write(expression="SCALE * x", before="from helper import SCALE")
    outcomes = []
    for scale in (3, 4, 4):
        Path("helper.py").write_text(f"SCALE = {scale}\n")
        os.utime("helper.py", (1e9, 1e9))  # As when an edit comes within a second, and keeps the size.
        outcomes.append(python("experiment.py"))
    assert (outcomes[0], "bytecode of an earlier version" in outcomes[1], outcomes[2]) == ("106 1", True, "108 1")
