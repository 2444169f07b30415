"""The `key=value` text that `schedule` prints and saves, which is also that of ipu-stack's benchmark.

snapshot=mlp.json tiles=1472 phases=4 warmup=0 iterations=1
phase=0 transfers=736 destinations=2208 horizonCycles=7048 rowWords=9200 ... invariants=PASS
totalMs=612.000
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError

Figures = dict[str, float]
Results = dict[str, dict[int, Figures]]
"""By the snapshot's name without its suffixes, then by phase."""

_MAX_RESULTS_BYTES = 64 << 20
_REMEDY = "name a file that --save wrote, or the output of ipu-stack's benchmark"


def phase_line(number: int, figures: Figures) -> str:
    """The line for a phase whose rows have passed the checker."""
    pairs = (f"{key}={value:.3f}" if key.endswith("Ms") else f"{key}={value}" for key, value in figures.items())
    return f"phase={number} {' '.join(pairs)} invariants=PASS"


def snapshot_key(name: str) -> str:
    """What identifies a snapshot, wherever it is kept and whether or not it is compressed."""
    return re.split(r"[/\\]", name)[-1].removesuffix(".xz").removesuffix(".json")


def read_results(path: Path) -> Results:
    """From one file, or from every `.txt` file of a folder. Other lines and other keys are ignored."""
    results: Results = {}
    for file in sorted(path.glob("*.txt")) if path.is_dir() else [path]:
        name = file.stem
        for where, line in _lines(file):
            if header := re.match(r"snapshot=(.*?)( tiles=|$)", line):
                name = snapshot_key(header[1])
            elif line.startswith("phase="):
                figures = _figures(line, where)
                results.setdefault(name, {})[int(figures.pop("phase"))] = figures
    if not results:
        raise InputError(f"{path}: no line starts with phase=; {_REMEDY}")
    return results


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    data = read_bounded(path, _MAX_RESULTS_BYTES, _REMEDY)
    for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").splitlines(), 1):
        yield f"{path}:{number}", " ".join(line.split())


def _figures(line: str, where: str) -> Figures:
    pairs = dict(re.findall(r"(\w+)=(\d{1,15}(?:\.\d+)?)(?!\S)", line))
    for key in ("phase", "horizonCycles", "rowWords"):
        if not pairs.get(key, "").isdecimal():
            raise InputError(f"{where}: {key} is missing or is no whole number; {_REMEDY}")
    return {key: float(value) if "." in value else int(value) for key, value in pairs.items()}
