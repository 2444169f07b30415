"""Running git and DVC."""

import os
import subprocess
import sys
from pathlib import Path


def git(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout.strip()


def dvc(folder: Path, *arguments: str) -> str | None:
    """DVC's complaint, or None if it succeeds."""
    done = subprocess.run(
        [sys.executable, "-m", "dvc", *arguments],
        cwd=folder,
        env=os.environ | {"DVC_NO_ANALYTICS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    return " ".join(done.stderr.split()).removeprefix("ERROR: ") or "it failed" if done.returncode else None
