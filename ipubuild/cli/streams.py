"""Standard streams that may have no reader. A command still does its work, and keeps its own exit status."""

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TextIO

_STDIN, _STDOUT, _STDERR = range(3)


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _point_at_null(self.fileno())
            # A result that a full disk cut short is a failure. Progress that nobody can read is not.
            if self.fileno() == _STDOUT and not isinstance(error, ConnectionError):
                raise
            return len(data)


class _CommandOutput:
    """Standard output for the command's own prints. What a step or another thread prints goes to standard error."""

    def __init__(self, output: TextIO) -> None:
        self._output, self._thread = output, threading.current_thread()

    def __getattr__(self, name: str) -> Any:
        from ipubuild.engine import nested

        own = threading.current_thread() is self._thread and nested.caller.get() is None
        return getattr(self._output if own else sys.stderr, name)


def keeping_json_clean(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        output: Any = _CommandOutput(sys.stdout) if options.get("as_json") else sys.stdout
        with contextlib.redirect_stdout(output):
            command(**options)

    return wrapped


def tolerate_closed_streams() -> None:
    """Streams that a caller has replaced, or that an earlier call has, are left as they are."""
    for descriptor in (_STDIN, _STDOUT, _STDERR):
        try:
            os.fstat(descriptor)
        except OSError:  # Or the next file to be opened would take its number, and get what is printed.
            _point_at_null(descriptor)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(_STDOUT, sys.__stdout__)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(_STDERR, sys.__stderr__)


def _reopened(descriptor: int, original: io.TextIOWrapper | None) -> io.TextIOWrapper:
    if original:
        original.flush()
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
        encoding=original.encoding if original else "utf-8",
        errors=original.errors if original else "replace",
        line_buffering=bool(original and (original.line_buffering or original.write_through)),
    )


def _point_at_null(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
