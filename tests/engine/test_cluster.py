"""Builds on a real Dask scheduler with real worker processes, all on loopback."""

import json
import os
import signal
import time

import psutil
import pytest

from tests.driver.test_incremental import SCHEDULER
from tests.engine import toy
from tests.harness import Checkout, Outcome

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

# The first worker to schedule anything says who it is, and stalls.
STALLING_EDIT = """

_prompt = schedule.function


@step(layer="schedule")
def schedule(problem, effort):
    import contextlib, os, time
    with contextlib.suppress(FileExistsError):
        os.symlink(str(os.getpid()), "stalled")
        time.sleep(600)
    return _prompt(problem, effort)
"""


@pytest.fixture
def start_cluster():
    """Starts a scheduler and workers in a checkout, and gives the scheduler's address and process."""
    processes = []

    def start(checkout, workers):
        listing = checkout.folder / "scheduler.json"
        dask = "-m", "dask"
        processes.append(checkout.start(*dask, "scheduler", "--port", 0, "--scheduler-file", listing, *LOOPBACK))
        wait_for(lambda: listing.exists() and listing.read_text().endswith("}"))
        address = json.loads(listing.read_text())["address"]
        for _ in range(workers):
            processes.append(checkout.start(*dask, "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK))
            next(line for line in processes[-1].stderr if "Registered to" in line)
        return address, processes[-1 - workers]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


@pytest.mark.slow
def test_a_build_survives_the_death_of_one_of_two_workers(checkout, start_cluster):
    checkout.append(SCHEDULER, STALLING_EDIT)
    (address, _), stalled = start_cluster(checkout, workers=2), checkout.folder / "stalled"
    build = checkout.start("-m", "ipubuild", "build", "mlp", "--cluster", address, "--remote", "shared", "--json")
    wait_for(lambda: stalled.is_symlink() or build.poll() is not None)
    os.kill(int(stalled.readlink().name), signal.SIGKILL)
    out, err = build.communicate()
    assert build.returncode == 0, err
    workers = {event["worker"] for event in toy.logged("ran", checkout.folder / "cache")}
    assert (len(workers), None in workers, toy.repeats(checkout.folder / "cache")) == (2, False, [])
    on_cluster = checkout.package.read_bytes()
    assert checkout.build("--cache", "alone").json["digest"] == json.loads(out)["digest"]
    assert checkout.package.read_bytes() == on_cluster


@pytest.mark.slow
def test_a_worker_with_other_code_refuses_the_task(checkout, tmp_path, start_cluster):
    other = Checkout(tmp_path / "another checkout")
    other.append(SCHEDULER, "UNUSED = 1\n")
    address, _ = start_cluster(other, workers=1)
    refusal = checkout.build("--cluster", address).refusal
    assert ("refuses" in refusal, f"other code ({SCHEDULER})" in refusal) == (True, True)
    assert "refuses" in checkout.run("sweep", "mlp", "--set", "models.mlp.seed=1,2", "--cluster", address).refusal
    assert checkout.build().layers_that_ran == {"schedule", "encode", "score", "codegen", "package", "check"}


@pytest.mark.slow
def test_a_scheduler_that_dies_is_one_message(checkout, start_cluster):
    checkout.append(SCHEDULER, STALLING_EDIT)
    address, scheduler = start_cluster(checkout, workers=1)
    build = checkout.start("-m", "ipubuild", "build", "mlp", "--cluster", address)
    wait_for((checkout.folder / "stalled").is_symlink)
    scheduler.kill()
    out, err = build.communicate(timeout=120)
    assert "the scheduler went away" in Outcome(build.returncode, out, err).refusal


@pytest.mark.slow
def test_a_sweep_on_a_local_cluster_equals_one_without(checkout):
    points = "sweep", "mlp", "--json", "--set", "diagnostics.gemm.down=2x3x4,4x3x2,99x99x99"
    there, here = checkout.run(*points, "--cluster", "local:2"), checkout.run(*points, "--cache", "alone")
    there_rows, here_rows = ([(it["digest"], it["reason"]) for it in run.json["points"]] for run in (there, here))
    assert there_rows == here_rows
    assert (toy.repeats(checkout.folder / "cache"), len(there.err.splitlines())) == ([], 3)


@pytest.mark.slow
def test_a_local_cluster_listens_on_loopback_and_ends_with_an_interrupted_build(checkout):
    checkout.append(SCHEDULER, STALLING_EDIT)
    build = checkout.start("-m", "ipubuild", "build", "mlp", "--cluster", "local:2")
    wait_for((checkout.folder / "stalled").is_symlink)
    family = [psutil.Process(build.pid), *psutil.Process(build.pid).children(recursive=True)]
    assert {it.laddr.ip for member in family for it in member.net_connections()} == {"127.0.0.1"}
    build.send_signal(signal.SIGINT)
    assert "interrupted" in build.communicate(timeout=60)[1]  # Its pipes close when the last worker has ended.


@pytest.mark.parametrize("address", ["local:0", "local", "local:two", "nowhere"])
def test_an_address_that_is_none_is_refused(workspace, address):
    assert "tcp://HOST:PORT, or local:N" in workspace.build("--cluster", address).refusal
