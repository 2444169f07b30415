"""Replaying the phases of snapshot files through the scheduler, and reporting on each."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ipubuild.backend.schedule import scheduler
from ipubuild.backend.schedule.effort import Effort
from ipubuild.backend.schedule.problem import build_problem
from ipubuild.driver.illegal import Refused
from ipubuild.engine.store.files import write_atomically
from ipubuild.ir.phase import Phase
from ipubuild.support.arrays import Array
from ipubuild.support.errors import CheckError, InputError
from ipubuild.support.text import printable
from ipubuild.tools.schedule.comparison import compare
from ipubuild.tools.schedule.explanation import explain
from ipubuild.tools.schedule.replay import RefusedRowsError, Replay, replay, warm_up
from ipubuild.tools.schedule.results import Figures, Results, phase_line, read_results, snapshot_key
from ipubuild.tools.schedule.snapshot import read_snapshot, rows_json, snapshot_json, write_json
from ipubuild.tools.schedule.synthetic import MOST_TRANSFERS, scattered_phase

if TYPE_CHECKING:
    from ipubuild.tools.schedule.from_run import PastExchange


@dataclass(frozen=True)
class Options:
    phase: int | None
    warmup: int
    iterations: int
    effort: Effort
    rows: Path | None
    explain: bool


def replay_snapshots(snapshots: list[Path], options: Options, save: Path | None, against: Path | None) -> None:
    paths = _snapshot_files(snapshots)
    if options.rows and len(paths) > 1:
        raise InputError(f"--rows holds one snapshot's rows, but there are {len(paths)}; name only one")
    _refuse_overwriting(paths, {"--rows": options.rows, "--save": save})
    earlier = read_results(against) if against else None

    lines: list[str] = []

    def report(line: str) -> None:
        lines.append(f"{line}\n")
        print(line, flush=True)

    results: Results = {snapshot_key(path.name): _replay_snapshot(path, options, report) for path in paths}
    if save:
        write_atomically(save, "".join(lines).encode(errors="replace"))
    if earlier:
        print(f"\nAgainst {against}", *compare(earlier, results), sep="\n")


def replay_exchanges(exchanges: "list[PastExchange]", options: Options) -> None:
    """Those of a past build, with the scheduler as it is now."""
    warm_up(partial(scheduler.schedule, effort=Effort.DEFAULT))
    rows = []
    for label, number, phase, operators in exchanges:
        print(printable(f"exchange={label} effort={options.effort} operators={','.join(dict.fromkeys(operators))}"))
        result = _replay_phase(phase, operators, options, label)
        rows.append(result.rows)
        print(phase_line(number, result.figures))
        if options.explain:
            print(*explain(phase, result, whole_chain=len(exchanges) == 1), sep="\n")
    if options.rows:
        write_json(options.rows, rows_json(rows, [exchange.number for exchange in exchanges]))


def _replay_phase(phase: Phase, operators: Array | None, options: Options, place: str) -> Replay:
    """If its rows are refused, the schedule is printed around the place where it is illegal."""
    at_effort = partial(scheduler.schedule, effort=options.effort)
    try:
        return replay(phase, at_effort, options.warmup, options.iterations)
    except RefusedRowsError as error:
        refused = Refused.of(build_problem(phase), error.schedule, operators, str(error))
        print(*refused.timeline(), sep="\n", flush=True)
        raise CheckError("\n".join([f"{place}: {error}", *refused.lines()])) from None
    except CheckError as error:
        raise CheckError(f"{place}: {error}") from None


def generate_snapshot(paths: list[Path], count: int) -> None:
    if count > MOST_TRANSFERS:
        raise InputError(f"--generate {count} would not fit in a snapshot; use at most {MOST_TRANSFERS}")
    if len(paths) > 1 or paths[0].exists():
        raise InputError(f"{paths[0]}: --generate creates one new file; give one name that is not taken")
    phase = scattered_phase(count)
    write_json(paths[0], snapshot_json([phase], phase.tile_count))


def _snapshot_files(arguments: list[Path]) -> list[Path]:
    files: dict[str, Path] = {}
    for argument in arguments:
        if not argument.exists():
            raise InputError(f"{argument}: no such file or folder; `build --snapshot FILE` captures one")
        found = [*argument.glob("*.json"), *argument.glob("*.json.xz")] if argument.is_dir() else [argument]
        if not found:
            raise InputError(f"{argument}: this folder has no .json or .json.xz file; name a snapshot")
        for path in sorted(found):
            other = files.setdefault(snapshot_key(path.name), path)
            if not other.samefile(path):
                raise InputError(f"{other} and {path}: results are kept by snapshot name; rename one")
    return list(files.values())


def _refuse_overwriting(snapshots: list[Path], outputs: dict[str, Path | None]) -> None:
    for option, output in outputs.items():
        if output and output.exists() and (output.is_dir() or any(map(output.samefile, snapshots))):
            raise InputError(f"{output}: {option} would replace a snapshot or a folder; name another file")


def _replay_snapshot(path: Path, options: Options, report: Callable[[str], None]) -> dict[int, Figures]:
    snapshot = read_snapshot(path)
    numbers = [number for number in snapshot.phases if options.phase in (None, number)]
    if options.phase is not None and not numbers:
        known = ", ".join(map(str, snapshot.phases)) or "none"
        raise InputError(f"{path}: there is no phase {options.phase}; its phases are {known}")
    warm_up(partial(scheduler.schedule, effort=Effort.DEFAULT))

    report(
        f"snapshot={path.name} tiles={snapshot.tile_count} phases={len(numbers)} warmup={options.warmup} "
        f"iterations={options.iterations} repeatAware=true effort={options.effort}"
    )
    began, figures, rows = time.perf_counter(), {}, []
    for number in numbers:
        phase = snapshot.phases[number]
        result = _replay_phase(phase, None, options, f"{path}: phase {number}")
        figures[number] = result.figures
        rows.append(result.rows)
        report(phase_line(number, result.figures))
        if options.explain:
            print(*explain(phase, result, whole_chain=options.phase is not None), sep="\n")
    report(f"totalMs={1e3 * (time.perf_counter() - began):.3f}")
    if options.rows:
        write_json(options.rows, rows_json(rows, numbers))
    return figures
