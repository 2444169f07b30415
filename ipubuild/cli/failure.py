"""Turning failures into one message and an exit status."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

from ipubuild.errors import CheckError, InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 128 + signal.SIGINT


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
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
        print("interrupted; the steps that finished are kept", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # Threads inside compiled loops cannot be told to stop.


def _stop(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
