import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import ipubuild
from ipubuild.ir.host_transfers import HostTransfers
from ipubuild.tools.device.rungs import RUNGS
from ipubuild.tools.device.runner import Runner
from tests.frontend.graphs import Onnx
from tests.harness import ROOT

PACKAGE = "model.ipupkg"


@pytest.fixture
def package(workspace):
    compiled = ipubuild.compile(RUNGS["sum"].model(), 3, settings={"search.finalists": 1})
    compiled.save(PACKAGE)
    return compiled


def scripted(workspace, script):
    """The options for a runner that runs this Python, with its output files in `outputs`."""
    prelude = "import pathlib, sys\n"
    prelude += "outputs = [pathlib.Path(word.partition('=')[2]) for word in sys.argv if '-output.' in word]\n"
    (workspace.folder / "a runner.py").write_text(prelude + script)
    return "--on=device", "--amp-flags=stand-in", "--runner", shlex.join([sys.executable, "a runner.py"])


def test_the_log_of_several_calls_has_the_cycles_and_the_runner(workspace, package, emulated):
    log = workspace.run("validate", PACKAGE, "--on=device", *emulated, "--set=validate.calls=3", "--json").json
    assert [(verdict["call"], verdict["passed"]) for verdict in log["outputs"]] == [(0, True), (1, True), (2, True)]
    assert (log["backend"], log["runner"], log["stand_in_amp_flags"]) == ("device", sys.executable, True)
    assert log["measured_cycles"] == pytest.approx(log["modelled_cycles"], rel=0.5)
    (evidence,) = workspace.run("inspect", PACKAGE, "--json").json["evidence"]
    assert (evidence["file"], evidence["status"]) == ("validation-runner.json", "PASS")
    assert sys.executable in workspace.run("inspect", PACKAGE).out


def test_an_imported_model_runs_with_its_host_steps(workspace, emulated):
    graph = Onnx()
    ids = graph.input("ids", [1, 5], "int64")
    graph.save(
        workspace.folder / "model.onnx", y=graph.MatMul(graph.Gather(graph.weight(9, 32), ids), graph.weight(32, 16))
    )
    (workspace.folder / "params.yaml").write_text("models: {imported: {file: model.onnx, tiles: 3}}")
    built = workspace.run("build", "imported", "--json").json["package"]
    np.savez("in.npz", ids=np.array([[8, 0, 3, 3, 1]]))
    assert workspace.run("run", built, "--inputs=in.npz", "--outputs=a.npz").status == 0
    assert workspace.run("run", built, "--inputs=in.npz", "--outputs=b.npz", "--on=device", *emulated).status == 0
    np.testing.assert_array_equal(np.load("a.npz")["y"], np.load("b.npz")["y"])
    assert workspace.run("validate", built, "--on=device", *emulated).status == 0


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("for path in outputs: path.write_bytes(bytes(SIZE))", "out of tolerance"),
        ("print('early\\n' * 99 + 'last words'); sys.exit(3)", "failed with status 3"),
        ("print('last words')", "did not write run-output.bin"),
        ("print('last words')\nfor path in outputs: path.write_bytes(bytes(SIZE - 4))", "which should have"),
    ],
)
def test_a_bad_runner_leaves_no_passing_log(workspace, package, script, complaint):
    size_bytes = HostTransfers.of(package._contents.host).outputs.size_bytes
    (log := workspace.folder / "log.json").write_text('{"passed": true}')
    options = scripted(workspace, script.replace("SIZE", str(size_bytes)))
    outcome = workspace.run("validate", PACKAGE, "--log", log, *options)
    assert (outcome.status, complaint in outcome.out) == (1, True), outcome
    assert ("last words" in outcome.out) == ("last words" in script)
    assert outcome.out.count("early") < 20
    assert json.loads(log.read_text())["passed"] is False


def test_an_earlier_runs_files_do_not_pass_for_this_ones(workspace, package):
    (workspace.folder / "kept").mkdir()
    size_bytes = HostTransfers.of(package._contents.host).outputs.size_bytes
    (workspace.folder / "kept/run-output.bin").write_bytes(bytes(size_bytes))
    outcome = workspace.run("run", PACKAGE, "--outputs=out.npz", "--keep=kept", *scripted(workspace, ""))
    assert (outcome.status, "did not write" in outcome.err) == (1, True)
    assert not (workspace.folder / "out.npz").exists()


def test_a_runner_that_hangs_is_stopped_with_what_it_started(workspace, package):
    script = "echo waiting for the card; sleep 600 & echo $! > child; wait"
    options = "--on=device", "--amp-flags=stand-in", "--runner", shlex.join(["sh", "-c", script])
    outcome = workspace.run("validate", PACKAGE, "--timeout=1", *options)
    assert outcome.status == 1
    assert "limit of 1 s" in outcome.out
    assert "\n    waiting for the card" in outcome.out
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((workspace.folder / "child").read_text()))
        psutil.wait_procs([child], timeout=0.2)
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_command_that_is_terminated_stops_its_runner(tmp_path):
    script = "echo $$ > runner; sleep 0.3; kill $PPID; exec sleep 60"
    program = f"from pathlib import Path\nfrom {Runner.__module__} import Runner\n"
    program += f"Runner(('sh', '-c', {script!r}), 60).run([], Path('log'))"
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(ROOT)})
    assert ended.returncode == 128 + signal.SIGTERM
    assert not psutil.pid_exists(int((tmp_path / "runner").read_text()))


def test_the_runner_gets_its_words_and_host_run_with_no_shell(workspace, package):
    *options, command = scripted(workspace, "pathlib.Path('words').write_text('\\n'.join(sys.argv[1:]))")
    workspace.run("validate", PACKAGE, "--keep=k", *options, f"{command} $HOME ';' > *")
    assert (workspace.folder / "words").read_text().split("\n") == [
        *("$HOME", ";", ">", "*", "host-run", "k/model.ipuexe", "tile_bootloader_cc_ipu21.elf", "c600-init.ipucfg"),
        *("--input", "initialize=k/weights.bin", "--input", "run=k/run-input.bin", "--output", "run=k/run-output.bin"),
        *("--input", "run2=k/run2-input.bin", "--output", "run2=k/run2-output.bin", "initialize", "run", "run2"),
    ]


def test_what_is_missing_is_named_before_anything_runs(workspace, package, monkeypatch):
    def refusal(*options):
        return workspace.run("validate", PACKAGE, *options).refusal

    monkeypatch.setenv("PATH", str(workspace.folder))
    flags = "--amp-flags=" + ",".join(map(str, range(12)))
    assert "the runner ipu-stack is not found" in refusal("--on=device", flags)
    assert "no closing quotation" in refusal("--on=device", flags, "--runner='a")
    assert "--runner is empty" in refusal("--on=device", flags, "--runner= ")
    (workspace.folder / "ipu-stack").touch(0o755)
    assert "--sdk" in refusal("--on=device")
    assert "a card needs tile_bootloader" in refusal("--on=device", flags)
    assert "there is no tile_bootloader" in refusal("--on=device", flags, "--sdk=.")
    (workspace.folder / "tile_bootloader_cc_ipu21.elf").touch()
    assert "--card-config" in refusal("--on=device", flags, "--sdk=.")
    assert "add --on device" in refusal("--runner=ipu-stack")
    assert "--checkpoints" in refusal("--on=device", "--checkpoints")
    assert not list(workspace.folder.glob("validation*"))
