"""Where measurements were made. Nothing here names a user, a host or a folder."""

import contextlib
import os
import platform
import re
from datetime import UTC, datetime
from pathlib import Path

from ipubuild.driver import installation
from ipubuild.driver.programs import git
from ipubuild.driver.settings.project import default_jobs
from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.tools.archive.contents import Compiler, InputFile, Provenance


def provenance_here(inputs: dict[str, InputFile]) -> Provenance:
    return Provenance(
        created=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        compiler=_compiler(),
        libraries={"python": platform.python_version(), **installation.libraries()},
        machine={
            "processor": _processor(),
            "cores": default_jobs(),
            "memory GiB": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
            "system": f"{platform.system()} {platform.machine()}",
        },
        inputs=inputs,
    )


def _compiler() -> Compiler:
    # An environment may lie inside some other project's repository, whose commit says nothing of the compiler.
    tracked = git(PACKAGE_ROOT, "ls-files", f"{PACKAGE}/__init__.py")
    return Compiler(
        version=installation.version(),
        commit=git(PACKAGE_ROOT, "rev-parse", "HEAD") if tracked else installation.installed_commit(),
        edited=bool(tracked and git(PACKAGE_ROOT, "status", "--porcelain", PACKAGE)),
    )


def _processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1].strip()
    return platform.processor() or "unknown"
