"""A three-layer build that takes a millisecond, and ways to look into its cache and to harm it."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from ipubuild import Run, step
from ipubuild.driver.artifacts import write_artifact
from ipubuild.engine.encoding import refer
from ipubuild.engine.history.runs import History


@step(layer="round")
def round_down(size):
    return size - size % 10


@step(layer="fill")
def fill(count, value):
    return refer(np.full(count, value))


@step(layer="sum")
def total(array):
    return float(array.sum()) + int(os.environ.get("TOY_ERROR", 0))


def build(size=10_005, value=1, cache="cache", **options):
    """Returns the finished run. Its artifact, out/total.txt, holds the sum."""
    with Run(cache, "toy", {"toy": {"size": size, "value": value}}, **options) as run:
        result = run.load(run.call(total, run.call(fill, run.call(round_down, size), value)))
        write_artifact(run, Path("out/total.txt"), b"%d" % result)
    return run


def result():
    return int(Path("out/total.txt").read_text())


def ran(run):
    return {layer for layer, tally in run.tallies.items() if tally.ran}


def objects(cache="cache"):
    return set(History(Path(cache)).store.objects())


def logged(kind, cache="cache"):
    return History(Path(cache)).events(kind)


def repeats(cache="cache"):
    """The keys that were executed more than once."""
    return [key for key, count in Counter(it["key"] for it in logged("ran", cache)).items() if count > 1]


def largest_object(folder="cache"):
    return max(Path(folder).glob("objects/*/*"), key=lambda it: it.stat().st_size)


def overwrite(path, data):
    path.chmod(0o644)
    path.write_bytes(data)


def flip(path, at=-1):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    overwrite(path, data)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
