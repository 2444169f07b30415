"""One command, timed from outside, on the copy of the compiler in its working folder."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from ipubuild.engine.code.sources import PACKAGE
from ipubuild.support.errors import CheckError, InputError


class Finished(NamedTuple):
    out: str
    seconds: float
    peak_mib: int

    @property
    def json(self) -> Any:
        return json.loads(self.out)


def environment_for(folder: Path) -> dict[str, str]:
    """With no step cache but the folder's own. Machine code goes by fingerprint, so it may be shared."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("IPUBUILD_", "DVC_ROOT")) or name == "IPUBUILD_CODE_CACHE"
    }
    modules = os.pathsep.join(filter(None, [str(folder.absolute()), kept.get("PYTHONPATH")]))
    programs = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])  # DVC's stages run `python`.
    return kept | {"PYTHONPATH": modules, "PATH": programs, "DVC_NO_ANALYTICS": "1"}


def run_timed(
    folder: Path, *arguments: str, module: str = PACKAGE, hash_seed: int | None = None, may_fail: bool = False
) -> Finished:
    """With `may_fail`, a command that prints its verdict may have the exit status 1."""
    environment = environment_for(folder) | ({} if hash_seed is None else {"PYTHONHASHSEED": str(hash_seed)})
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments], cwd=folder, env=environment, stdout=stdout, stderr=stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        out, err = stdout.read(), stderr.read()
    if process.returncode and not (may_fail and process.returncode == 1 and out):
        reason = (err.strip() or out.strip()).rpartition("\n")[2].removeprefix("error: ")
        if process.returncode == 2:
            raise InputError(reason)
        raise CheckError(f"`{module} {' '.join(arguments)}` failed with status {process.returncode}: {reason}")
    return Finished(out, seconds, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
