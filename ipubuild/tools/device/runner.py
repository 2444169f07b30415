"""Running the peer's `ipu-stack`, or a command that stands in for it. No shell is involved."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ipubuild.support.errors import CheckError, InputError

DEFAULT_RUNNER = "ipu-stack"

_LAST_LINES, _LAST_BYTES = 12, 4096


class Runner(NamedTuple):
    words: tuple[str, ...]
    timeout_seconds: int

    @staticmethod
    def of(command: str | None, timeout_seconds: int) -> "Runner":
        try:
            words = shlex.split(DEFAULT_RUNNER if command is None else command)
        except ValueError as error:
            raise InputError(f"--runner {command}: {str(error).lower()}; quote it as you would for a shell") from None
        if not words:
            raise InputError(f"--runner is empty; give a command, or leave it out to use {DEFAULT_RUNNER}")
        program, *_ = words
        if not shutil.which(program):
            raise InputError(
                f"the runner {program} is not found, or may not be executed; build the peer's {DEFAULT_RUNNER} and "
                "put it on PATH, as docs/card.md says, or name a program that exists with --runner"
            )
        return Runner(tuple(words), timeout_seconds)

    @property
    def command(self) -> str:
        return shlex.join(self.words)

    def run(self, arguments: list[str], transcript: Path) -> None:
        """All that it prints goes to `transcript`."""
        with transcript.open("wb") as file:
            try:
                process = subprocess.Popen(
                    [*self.words, *arguments], stdin=subprocess.DEVNULL, stdout=file, stderr=file, process_group=0
                )
            except OSError as error:
                raise self.failure(f"could not be started: {error.strerror}", transcript) from None
        try:
            with _unwinding_when_terminated():
                status = process.wait(self.timeout_seconds)
        except subprocess.TimeoutExpired:
            problem = f"was stopped at the limit of {self.timeout_seconds} s, which --timeout raises"
            raise self.failure(problem, transcript) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # The group that it leads, so also what it started.
                process.wait()
        if status:
            problem = f"failed with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise self.failure(problem, transcript)

    def failure(self, problem: str, transcript: Path) -> CheckError:
        with transcript.open("rb") as file:
            file.seek(max(transcript.stat().st_size - _LAST_BYTES, 0))
            lines = file.read(_LAST_BYTES).decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
        said = "Its last lines were:" + "".join(f"\n    {line}" for line in lines) if lines else "It printed nothing"
        return CheckError(f"the runner `{self.command}` {problem}. {said}")


@contextlib.contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """The runner has its own process group, so it would outlive a `kill` or a closed terminal, and keep the card."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    with contextlib.ExitStack() as restoring:
        for number in fatal if in_main_thread else ():
            restoring.callback(signal.signal, number, signal.SIG_DFL)
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield
