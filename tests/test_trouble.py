"""Closed streams, Ctrl-C and faulty source give a finished command or one message."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.harness import ROOT

SCHEDULER = "ipubuild/backend/schedule/scheduler.py"
INTERRUPTED = "interrupted; the steps that finished are kept"


def status_without_a_reader(arguments, redirection):
    reading, writing = os.pipe()
    os.close(reading)
    command = ["bash", "-c", f'"$0" -m ipubuild {arguments} {redirection}', sys.executable]
    with os.fdopen(writing, "wb") as pipe:
        return subprocess.call(command, stdout=pipe, stderr=pipe, env=os.environ | {"PYTHONPATH": str(ROOT)})


@pytest.mark.parametrize("redirection", ["", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_build_finishes_though_nobody_reads_its_output(workspace, redirection):
    assert status_without_a_reader("build mlp", redirection) == 0
    assert workspace.package.is_file()


@pytest.mark.parametrize(("arguments", "status"), [("--help", 0), ("build mpl", 2), ("biuld", 2)])
def test_a_closed_pipe_changes_no_exit_status(arguments, status):
    assert status_without_a_reader(arguments, "") == status


def test_a_result_that_cannot_be_written_is_a_failure(workspace):
    assert status_without_a_reader("build mlp --json --until graph", ">/dev/full") == 2


@pytest.mark.parametrize(
    "command",
    ["ipubuild build mlp", "ipubuild sweep mlp --set models.mlp.seed=1,2", "stages.fingerprint"],
)
def test_a_syntax_error_is_one_message(checkout, command):
    checkout.append(SCHEDULER, "def (:\n")
    line = len((checkout.folder / SCHEDULER).read_text().splitlines())
    assert f"{SCHEDULER}:{line}: invalid syntax" in checkout.python("-m", *command.split()).refusal


@pytest.mark.parametrize("reaction", ["raise", "raise ImportError('as numpy does')", "pass"])
def test_ctrl_c_while_the_commands_load_is_one_message(checkout, reaction):
    edit = f"import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept KeyboardInterrupt:\n    {reaction}\n"
    checkout.append("ipubuild/cli/options.py", edit)
    outcome = checkout.run("--help")
    assert (outcome.status, outcome.err.strip()) == (130, INTERRUPTED)


@pytest.mark.slow
@pytest.mark.parametrize("started", [False, True])
def test_ctrl_c_at_a_terminal_with_a_local_cluster_is_one_message(checkout, started):
    command = [sys.executable, "-m", "ipubuild", "build", "mlp", "--cluster", "local:2"]
    environment = os.environ | checkout.environment
    build = subprocess.Popen(
        command, cwd=checkout.folder, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
    )
    if started:
        build.stderr.readline()
    while build.poll() is None and len(psutil.Process(build.pid).children()) < 3:  # Two workers and the tracker.
        time.sleep(0.1)
    os.killpg(build.pid, signal.SIGINT)
    messages = [line for line in build.communicate(timeout=120)[1].splitlines() if " reused" not in line]
    assert (build.returncode, messages) == (130, [INTERRUPTED])
