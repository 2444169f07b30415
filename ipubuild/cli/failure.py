"""Turning failures into one message and an exit status."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

from ipubuild.cli.streams import tolerate_closed_streams
from ipubuild.support.errors import CheckError, InputError
from ipubuild.support.text import printable_lines

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 128 + signal.SIGINT
_GRACE_SECONDS = 1.0
_abandoning = threading.Lock()


@contextlib.contextmanager
def reported() -> Iterator[None]:
    tolerate_closed_streams()
    try:
        with _prompt_interruption():
            yield
            sys.stdout.flush()
    except InputError as error:
        _stop(str(error), BAD_INPUT)
    except CheckError as error:
        _stop(str(error), FAILED)
    except SyntaxError as error:
        _stop(f"{error.filename}:{error.lineno}: {error.msg}; correct the source and build again", BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _stop(f"{place}{error.strerror or error}; check the path, its permissions and the free space", BAD_INPUT)
    except KeyboardInterrupt:
        _abandon()


@contextlib.contextmanager
def _prompt_interruption() -> Iterator[None]:
    """Ctrl-C unwinds the command, and then ends it, even if a library turned the interruption into another error.

    Python acts on Ctrl-C only between bytecodes, so a thread ends a command that is deep in a compiled loop.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted = False
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # Extension modules that are loading, and finalizers, would print the exception.
        sys.excepthook = lambda *_: None
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    def watch() -> None:
        while signals := os.read(reading, 64):
            if signal.SIGINT in signals:
                time.sleep(_GRACE_SECONDS)
                _abandon()
        os.close(reading)

    threading.Thread(target=watch, daemon=True).start()
    before = signal.set_wakeup_fd(writing)
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        if interrupted:
            _abandon()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(before)
        os.close(writing)


def _abandon() -> NoReturn:
    with _abandoning:
        print("interrupted; the steps that finished are kept", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # Threads inside compiled loops cannot be told to stop.


def _stop(message: str, status: int) -> NoReturn:
    print(f"error: {printable_lines(message)}", file=sys.stderr)
    sys.exit(status)
