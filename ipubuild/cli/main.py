"""Where the `ipubuild` command starts. It imports little, so that an early Ctrl-C gets one message too."""

import atexit
import gc
import os
import signal

from ipubuild.cli.failure import reported


def main() -> None:
    # Searching freshly imported modules for cycles, at the start and again at exit, is a fifth of a cached build.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # As much again goes to BLAS threads that spin while idle, and to pydantic's search for plugins.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    try:
        with reported():
            from ipubuild.cli.app import app

            app(prog_name="ipubuild")
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # While Python shuts down, it would print a traceback.
