"""Turning failures into one message and an exit status."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from ipubuild.support.errors import CheckError, InputError
from ipubuild.support.text import printable_lines

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 128 + signal.SIGINT
_GRACE_SECONDS = 1.0


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        with _prompt_interruption():
            yield
    except InputError as error:
        _stop(str(error), BAD_INPUT)
    except CheckError as error:
        _stop(str(error), FAILED)
    except BrokenPipeError:
        os._exit(FAILED)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _stop(f"{place}{error.strerror or error}; check the path, its permissions and the free space", BAD_INPUT)
    except KeyboardInterrupt:
        _abandon()


@contextlib.contextmanager
def _prompt_interruption() -> Iterator[None]:
    """Python acts on Ctrl-C only between bytecodes, so a thread ends a command that is deep in a compiled loop."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def watch() -> None:
        while signals := os.read(reading, 64):
            if signal.SIGINT in signals:
                time.sleep(_GRACE_SECONDS)
                _abandon()
        os.close(reading)

    threading.Thread(target=watch, daemon=True).start()
    before = signal.set_wakeup_fd(writing)
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        os.close(writing)


def _abandon() -> NoReturn:
    print("interrupted; the steps that finished are kept", file=sys.stderr, flush=True)
    os._exit(INTERRUPTED)  # Threads inside compiled loops cannot be told to stop.


def _stop(message: str, status: int) -> NoReturn:
    print(f"error: {printable_lines(message)}", file=sys.stderr)
    sys.exit(status)
