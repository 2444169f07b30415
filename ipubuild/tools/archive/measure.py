"""What the archived compiler runs in the scratch project: each entry of the recipe, as whole commands."""

import json
import lzma
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ipubuild.driver.files import open_package
from ipubuild.engine.code.sources import PACKAGE
from ipubuild.engine.history.log import read_events, run_ids
from ipubuild.support.errors import CheckError, InputError
from ipubuild.tools.archive import contents, figures
from ipubuild.tools.archive.contents import Measurement, Results
from ipubuild.tools.archive.recipe import Benchmark, Build, Schedule, read_recipe
from ipubuild.tools.bench.process import Finished, run_timed
from ipubuild.tools.schedule.results import read_results, snapshot_key

Measurements = dict[str, Measurement]

_CACHE = Path("cache")
_KEPT_ARTIFACTS = ("metrics.json", "plan.yaml", "validation.json", "profile.html")


def measure(out: Path) -> None:
    recipe, found = read_recipe(Path(contents.RECIPE_NAME)), Measurements()
    work: dict[str, Callable[[], Measurements]] = {
        **{name: partial(_build, name, it, out) for name, it in recipe.builds.items()},
        **{name: partial(_benchmark, name, it) for name, it in recipe.benchmarks.items()},
        **{name: partial(_schedule, name, it) for name, it in recipe.schedules.items()},
    }
    if recipe.of_models:
        _warm_up()
    for number, (name, perform) in enumerate(work.items(), 1):
        started = time.perf_counter()
        try:
            found |= perform()
        except (InputError, CheckError) as error:
            raise type(error)(f"measuring {name}: {error}") from None
        _retire_cache(name)
        print(f"[{number}/{len(work)}] {name}: {time.perf_counter() - started:.1f} s", flush=True)
    (out / contents.EVENTS_NAME).write_bytes(lzma.compress("".join(_events).encode()))
    contents.write_json(Results(measurements=found), out / contents.RESULTS_NAME)


def _warm_up() -> None:
    """A small model has numba compile its loops, so that no sample counts that."""
    print("warming up", flush=True)
    Path("defaults.yaml").write_text("validate: {calls: 1}\nsearch: {finalists: 1}\n")
    _run("build", "vit-small", "--params", "defaults.yaml", "--out", "warm")
    _run("validate", "warm/vit-small.ipupkg", "--params", "defaults.yaml")
    shutil.rmtree(_CACHE)


def _build(name: str, build: Build, out: Path) -> Measurements:
    folder = Path("artifacts", build.model)
    package, command = str(folder / f"{build.model}.ipupkg"), ("build", build.model, *build.options)

    def sample() -> Measurements:
        _retire_cache(name)
        done = _run(*command, "--json")
        return {name: figures.of_build(_text(command), done)}

    try:
        found = _sampled(sample, build.samples)[name]
    except InputError as error:
        if not (build.may_not_fit and "does not fit" in str(error)):
            raise
        return {name: Measurement(commands=[_text(command)], figures={"fits": False, "reason": str(error)})}
    contents_of_package, _ = open_package(Path(package))
    found = figures.joined(found, figures.of_package(contents_of_package))
    if build.validation:
        command = ("validate", package, *build.options)
        done = _run(*command, "--log", str(folder / "validation.json"), "--json", may_fail=True)
        found = figures.joined(found, figures.of_validation(_text(command), done))
    if build.profile:
        _run("profile", package)
    kept = out / contents.BUILDS_NAME / name
    kept.mkdir(parents=True)
    for path in filter(Path.exists, map(folder.joinpath, _KEPT_ARTIFACTS)):
        path.rename(kept / path.name)
    shutil.rmtree(folder)
    return {name: found}


def _benchmark(name: str, it: Benchmark) -> Measurements:
    command = ["bench", it.bench, *[it.model] * (it.bench != "placement"), *it.options]
    command += ["--limit", str(it.limit)] * (it.limit is not None) + ["--quick"] * it.quick
    return _sampled(lambda: figures.of_benchmark(name, _text(command), _run(*command, "--json").json), it.samples)


def _schedule(name: str, it: Schedule) -> Measurements:
    options = ["--effort", str(it.effort)] + ["--warmup", str(it.warmup)] * bool(it.warmup)
    generated, saved = Path("generated.json"), Path("schedule.txt")

    def sample(label: str, *arguments: str) -> Measurements:
        generated.unlink(missing_ok=True)
        done = _run("schedule", *arguments, *options, "--save", str(saved))
        (phases,) = read_results(saved).values()
        return {label: figures.of_schedule(_text(["schedule", *arguments, *options]), phases, done)}

    if it.snapshots is None:
        return _sampled(partial(sample, name, "--generate", str(it.generate), str(generated)), it.samples)
    found = Measurements()
    for path in sorted(Path(contents.SNAPSHOTS_NAME).glob(it.snapshots)):
        label = f"{name}/{snapshot_key(path.name)}"
        found |= _sampled(partial(sample, label, str(path)), it.samples)
        found[label].input = path.as_posix()
    return found


def _sampled(sample: Callable[[], Measurements], count: int) -> Measurements:
    first, *others = (sample() for _ in range(count))
    for other in others:
        for name, it in first.items():
            if name not in other or other[name].figures != it.figures:
                raise CheckError(f"two samples of {name} gave different results; the compiler is not deterministic")
            for timing, samples in it.timings.items():
                samples += other[name].timings[timing]
    return first


_events: list[str] = []


def _retire_cache(name: str) -> None:
    """Keep its events, and leave it empty."""
    _events.extend(json.dumps({"measurement": name, **event}) + "\n" for event in _logged())
    shutil.rmtree(_CACHE, ignore_errors=True)


def _logged() -> Iterator[dict[str, Any]]:
    return ({"run": run, **event} for run in run_ids(_CACHE) for event in read_events(_CACHE, run))


def _run(*arguments: str, may_fail: bool = False) -> Finished:
    return run_timed(Path.cwd(), *arguments, may_fail=may_fail)


def _text(arguments: list[str] | tuple[str, ...]) -> str:
    return shlex.join([PACKAGE, *arguments])


if __name__ == "__main__":
    try:
        measure(Path(sys.argv[1]))
    except (InputError, CheckError, OSError) as failure:
        print(f"error: {failure}")
        sys.exit(1 if isinstance(failure, CheckError) else 2)
    except KeyboardInterrupt:
        sys.exit(1)
