"""Each case runs in new processes, on a small program with a compiled callee and a constant two imports away."""

import subprocess
import sys

import pytest

FILES = {
    "constants.py": "SCALE = 3\n",
    "callee.py": """
from constants import SCALE
from ipubuild.engine.jit import compiled

@compiled
def scaled(x):
    return x * SCALE
""",
    "late.py": "OFFSET = 100\n",
    "program.py": '''
import sys
from pathlib import Path
from callee import scaled
from ipubuild.engine.jit import compiled
from ipubuild.engine.run import Run
from ipubuild.engine.step import step

@compiled
def caller(x):
    return scaled(x) + 1

@step(layer="only")
def compute(x):
    """Words."""
    from late import OFFSET
    return caller(x) + OFFSET

with Run(Path(sys.argv[1]), "test") as run:
    result = run.load(run.call(compute, 2))
misses = "numba" in sys.modules and len(caller.dispatcher.stats.cache_misses)
print(result, run.tallies["only"].ran, misses)
''',
}


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Runs the program, and gives its result, the steps that ran and the functions that were compiled."""
    monkeypatch.setenv("IPUBUILD_CODE_CACHE", str(tmp_path / "code"))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(cache="cache"):
        return subprocess.check_output([sys.executable, "-B", "program.py", cache], text=True).split()

    assert run() == ["107", "1", "1"]
    return run


def test_edits_that_matter_rerun_and_recompile_and_no_others(program, tmp_path):
    (tmp_path / "program.py").write_text("# A comment.\n" + FILES["program.py"].replace("Words", "Other words"))
    assert program() == ["107", "0", "False"]
    (tmp_path / "constants.py").write_text("SCALE = 4\n")
    assert program() == ["109", "1", "1"]
    (tmp_path / "late.py").write_text("OFFSET = 200\n")
    assert program()[:2] == ["209", "1"]


def test_machine_code_is_reused_unless_it_is_damaged(program, tmp_path):
    assert program("second") == ["107", "1", "0"]
    for entry in (tmp_path / "code").glob("compiled/*/*"):
        entry.write_bytes(entry.read_bytes()[:500])
    assert program("third") == ["107", "1", "1"]


def test_an_edit_to_a_caller_links_its_callee_without_compiling_it(program, tmp_path):
    (entry,) = (tmp_path / "code").glob("compiled/callee-*/*")
    stored = entry.stat().st_ino
    (tmp_path / "program.py").write_text(FILES["program.py"].replace("+ 1", "+ 2"))
    assert program() == ["108", "1", "1"]
    assert [path.stat().st_ino for path in (tmp_path / "code").glob("compiled/callee-*/*")] == [stored]


def test_code_saved_after_its_fingerprint_was_taken_does_not_run(checkout):
    script = """
from pathlib import Path
from ipubuild.engine.code.fingerprint import fingerprint_of_module
fingerprint_of_module("ipubuild.target.control")
with Path("ipubuild/target/control.py").open("a") as file:
    file.write("PHASE_OVERHEAD += 1")
from ipubuild.target.control import PHASE_OVERHEAD
print(PHASE_OVERHEAD)
"""
    assert checkout.python("-c", script).out == "260\n"
    assert checkout.python("-c", "import ipubuild.target.control as it; print(it.PHASE_OVERHEAD)").out == "261\n"
