"""Runs commands in forks of a process that has loaded the compiler, which saves each a second of start-up.

It reads a JSON list of jobs from each line of its input, runs them at once, and answers with a line of outcomes.
A job has `arguments`, and may have `delay` (seconds before it starts), `max_file_bytes`, and one way to be
killed: after `lifetime` seconds, or before the file operation numbered `last_operation`.
"""

import contextlib
import io
import itertools
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback

import typer

from ipubuild.cli.app import app

FILE_OPERATIONS = {"open", "os.rename", "os.remove", "os.mkdir", "os.utime", "fcntl.flock", "sqlite3.connect"}
COMMAND = typer.main.get_command(app)


def perform(arguments):
    """The exit status, and all that was printed."""
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        try:
            COMMAND(arguments)
        except SystemExit as stop:
            return stop.code, text.getvalue()
        except Exception:
            return "crashed", traceback.format_exc()


def live(job, pipe):
    operations = itertools.count()

    def count(event, _):
        if event in FILE_OPERATIONS and next(operations) == job.get("last_operation"):
            os.kill(os.getpid(), signal.SIGKILL)

    time.sleep(job.get("delay", 0))
    if "max_file_bytes" in job:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["max_file_bytes"],) * 2)
    sys.addaudithook(count)
    started = time.perf_counter()
    status, text = perform(job["arguments"])
    outcome = {"status": status, "text": text, "operations": next(operations), "seconds": time.perf_counter() - started}
    os.write(pipe, json.dumps(outcome).encode())


def start(job):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            live(job, writing)
        finally:
            os._exit(0)
    os.close(writing)
    return child, reading


def finish(job, child, reading):
    if "lifetime" in job:
        time.sleep(job["lifetime"])
        os.kill(child, signal.SIGKILL)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return json.loads(answer) if answer else {"status": "killed" if ending == -signal.SIGKILL else ending, "text": ""}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        perform(["build", "mlp", "--jobs", "1", "--cache", f"{scratch}/cache", "--out", scratch])
    for line in sys.stdin:
        started_jobs = [(job, *start(job)) for job in json.loads(line)]
        print(json.dumps([finish(*it) for it in started_jobs]), flush=True)
