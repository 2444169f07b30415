"""When this process began to run code.

ipubuild cannot tell when Python read a module that was imported before it. If such a file was saved after the process
began, there is a warning, and the steps that depend on it get keys that no other process has. Without Linux's `/proc`
the start is unknown, so that holds for every such module.
"""

import functools
import os
import time
from pathlib import Path

_PARENT, _FLAGS, _START_TICKS = 1, 6, 19
"""Fields of /proc/PID/stat, counted from the one after the program's name."""
_FORKED_WITHOUT_EXEC = 0x40


@functools.cache
def started_at() -> float:
    """Unix seconds, or 0 if the system does not tell. A fork has its parent's modules, and so counts from that."""
    try:
        status = _status(os.getpid())
        while int(status[_FLAGS]) & _FORKED_WITHOUT_EXEC:
            status = _status(int(status[_PARENT]))
    except OSError:
        return 0.0
    # Rounding up keeps a file that was saved just before the start out of doubt. Python needs that tick to load.
    seconds_after_boot = (int(status[_START_TICKS]) + 1) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + seconds_after_boot


def _status(process: int) -> list[bytes]:
    _, _, fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")
    return fields.split()
