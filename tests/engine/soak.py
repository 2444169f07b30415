"""Seeded faults against real builds of a tiny MLP: `python -m tests.engine.soak [FAULTS] [SEED]`.

After each fault, the next build must equal a cold one byte for byte, and no finished step may run again unless
its own record or object was hit. The seed fixes the faults; the moments of timed kills and of races vary.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ipubuild.engine.code.fingerprint import fingerprint_of_module
from ipubuild.engine.history.log import read_events
from tests.driver.test_incremental import DELAYING_EDIT, SCHEDULER
from tests.engine import toy
from tests.engine.ledger import Ledger
from tests.harness import ROOT, Checkout

PARAMS = "models: {mlp: {kind: mlp, tokens: 8, width: 32, hidden: 64, tiles: 4}}\nsearch: {finalists: 2}\n"
CHOICES = {"models.mlp.tokens": (8, 11, 16, 23), "models.mlp.tiles": (4, 6), "models.mlp.seed": (0, 1)}
TARGETS = ("objects/*/*",) * 5 + ("log/*", "log/*", "index.sqlite*", "index.sqlite*", "[Fg]*", "running/*", "../out/*")
WEIGHTS = {
    "kill_at_an_operation": 18,
    "kill_at_a_time": 12,
    "kill_upkeep": 3,
    "flip": 18,
    "cut": 12,
    "delete": 12,
    "full_disk": 9,
    "race": 6,
    "edit_parameters": 7,
    "edit_code": 3,
}
FAULTS_PER_CACHE = 25


class Soak:
    def __init__(self, folder, seed):
        self.checkout, self.random = Checkout(folder), random.Random(seed)
        self.folder, self.cache = folder, folder / "cache"
        (folder / "params.yaml").write_text(PARAMS)
        self.ledger, self.faults, self.excused_reruns = Ledger(self.cache), Counter(), 0
        self._settings, self._cold, self._forker = (), {}, None
        self._restart()

    def close(self):
        if self._forker:
            self._forker.communicate()

    def start_afresh(self):
        """A cache that has every step leaves a kill nothing to interrupt."""
        shutil.rmtree(self.cache, ignore_errors=True)
        self.ledger = Ledger(self.cache)
        self.check()

    def inflict(self, fault):
        getattr(self, fault)()
        self.faults[fault] += 1
        self.check()

    def check(self):
        self._require_cold(*self._run(self._build()))
        self._audit()

    def kill_at_an_operation(self):
        self._until_stopped("killed", "last_operation", lambda cold: self.random.randrange(cold["operations"]))

    def kill_at_a_time(self):
        self._until_stopped("killed", "lifetime", lambda cold: self.random.uniform(0, cold["seconds"]))

    def full_disk(self):
        """The kernel cuts short, and then refuses, every write past a limit on the size of files."""
        self._until_stopped(2, "max_file_bytes", lambda _: int(2 ** self.random.uniform(5, 16.5)))

    def kill_upkeep(self):
        before, arguments = toy.objects(self.cache), self.random.choice((["gc", "--max-size", "20kB"], ["verify"]))
        operation = self.random.randrange(2 * len(before))
        while self._run({"arguments": arguments, "last_operation": operation})[0]["status"] != "killed":
            operation //= 2
        self.ledger.harmed |= before - toy.objects(self.cache)

    def flip(self):
        self._harm(lambda path, size: toy.flip(path, self.random.randrange(size)) if size else path.write_text("?"))

    def cut(self):
        self._harm(lambda path, size: toy.overwrite(path, path.read_bytes()[: self.random.randrange(size or 1)]))

    def delete(self):
        self._harm(lambda path, _: path.unlink())

    def race(self, builds=3, collections=2):
        self._choose_settings()
        longest = self._reference()[0]["seconds"] * builds
        jobs = [self._build(f"out{number}") for number in range(builds)]
        for _ in range(collections):
            limit = self.random.choice(("0", "30kB", "300kB"))
            jobs.append({"arguments": ["gc", "--max-size", limit], "delay": self.random.uniform(0, longest)})
        outcomes = self._run(*jobs)
        assert [it["status"] for it in outcomes] == [0] * len(jobs), outcomes
        for number in range(builds):
            self._require_cold(outcomes[number], f"out{number}")
        self._audit()

    def edit_parameters(self):
        self._choose_settings()

    def edit_code(self):
        """A new behaviour, a change with no effect, or a comment."""
        number, kind = self.random.randrange(1000), self.random.randrange(3)
        if kind == 0:
            source = (ROOT / SCHEDULER).read_text() + DELAYING_EDIT.replace("1000", str(number))
            (self.folder / SCHEDULER).write_text(source)
            self._cold.clear()
        else:
            self.checkout.append(self.random.choice(_editable()), f"{'# ' * (kind == 2)}UNUSED = {number}\n")
            self._cold.pop(self._settings, None)
        self._restart()

    def _until_stopped(self, status, way, draw):
        """Only a build that the fault really stopped counts as one."""
        self._choose_settings()
        limit = draw(self._reference()[0])
        while (outcome := self._run(self._build() | {way: limit})[0])["status"] != status:
            self._require_cold(outcome)
            self._audit()
            self._choose_settings()
            limit = type(limit)(limit / 2)
        self._audit()

    def _harm(self, damage):
        while not (files := sorted(self.cache.glob(self.random.choice(TARGETS)))):
            pass
        path = self.random.choice(files)
        logged = read_events(self.cache, path.stem) if path.parent.name == "log" else []
        damage(path, path.stat().st_size)
        if logged:
            surviving = read_events(self.cache, path.stem)
            self.ledger.forget(it for it in logged if it not in surviving)
        if path.parent.parent.name == "objects":
            self.ledger.harmed.add(path.parent.name + path.name)

    def _choose_settings(self):
        self._settings = tuple(f"--set={key}={self.random.choice(values)}" for key, values in CHOICES.items())

    def _build(self, out="out", cache="cache"):
        threads = str(self.random.choice((1, 1, 3)))
        return {"arguments": ["build", "mlp", *self._settings, "--out", out, "--cache", cache, "--jobs", threads]}

    def _reference(self):
        """The outcome and the files of a build with these settings and this code, on an empty cache."""
        if self._settings not in self._cold:
            shutil.rmtree(self.folder / "cold", ignore_errors=True)
            (outcome,) = self._run(self._build("cold/out", "cold/cache"))
            assert outcome["status"] == 0, outcome
            self._cold[self._settings] = outcome, self._files("cold/out")
        return self._cold[self._settings]

    def _require_cold(self, outcome, out="out"):
        assert outcome["status"] == 0, outcome
        assert self._files(out) == self._reference()[1], f"{out} differs from a cold build"

    def _files(self, out):
        return {name: (self.folder / out / name).read_bytes() for name in ("mlp.ipupkg", "metrics.json", "plan.yaml")}

    def _audit(self):
        self.excused_reruns += self.ledger.audit()

    def _run(self, *jobs):
        print(json.dumps(jobs), file=self._forker.stdin, flush=True)
        return json.loads(self._forker.stdout.readline())

    def _restart(self):
        self.close()
        self._forker = subprocess.Popen(
            [sys.executable, "-c", (ROOT / "tests/engine/forker.py").read_text()],
            cwd=self.folder,
            env=os.environ | {"IPUBUILD_REMOTE": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )


def _editable():
    """The files in steps' fingerprints, but for those whose edits would have numba compile for many seconds."""

    def reached_from(marker):
        files = [it for it in ROOT.glob("ipubuild/*/*.py") if it.parent.name != "engine" and marker in it.read_text()]
        modules = [".".join(it.relative_to(ROOT).with_suffix("").parts) for it in files]
        return {name for module in modules for name in fingerprint_of_module(module) if name.endswith(".py")}

    return sorted(reached_from("\n@step") - reached_from("\n@compiled"))


def soak(folder, faults, seed):
    """Inflict these faults in turn. Returns the finished `Soak`."""
    it = Soak(folder, seed)
    try:
        for number, fault in enumerate(faults):
            if number % FAULTS_PER_CACHE == 0:
                print(f"{number} of {len(faults)} faults", file=sys.stderr)
                it.start_afresh()
            try:
                it.inflict(fault)
            except AssertionError as error:
                error.add_note(f"after fault {number}, {fault}, of seed {seed}; its files are in {folder}")
                raise
    finally:
        it.close()
    return it


def main(count=1000, seed=0):
    started, folder = time.perf_counter(), Path(tempfile.mkdtemp(prefix="ipubuild-soak-"))
    done = soak(folder, random.Random(seed).choices(list(WEIGHTS), list(WEIGHTS.values()), k=count), seed)
    shutil.rmtree(folder)
    print(*(f"{number:5} {fault.replace('_', ' ')}" for fault, number in done.faults.most_common()), sep="\n")
    print(
        f"{done.faults.total():,} faults in {time.perf_counter() - started:.0f} s: every next build equalled a cold "
        f"one, and the {done.excused_reruns:,} finished steps that ran again had all been hit or collected"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
