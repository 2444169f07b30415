"""The logs of the peer's hardware runs: lines of `key=value` results, among timestamped lines that are ignored."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ipubuild.support.errors import InputError
from ipubuild.tools.hardware.measurement import Measurement, Origin, Outcome
from ipubuild.tools.hardware.reading import Subject, read_text, whole_number

SPAN_KEY = "profileSpanCycles"

_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_TIMESTAMP = r"\[?(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T ])?[0-9]{2}:[0-9]{2}:[0-9]{2}[0-9.,:+Z-]*\]?"
_RESULT = re.compile(
    rf"\s*(?:{_TIMESTAMP}\s+)?((package|workload|checkpoint|\w+NumericalChecks|reference[A-Z]\w+|\w+Test)=.*)"
)
_FAILURE = re.compile(r"\b(?:numerical|hardware)Test=FAIL")
_SETTINGS = {
    "batch": "batch",
    "tokens": "tokens",
    "dimension": "width",
    "hiddenDimension": "hidden",
    "blocks": "blocks",
    "tiles": "tiles",
}
"""What a log says of its model. It does not say the precision: FP8 runs have `f16` in their name too."""


@dataclass
class _Run:
    lines: list[str] = field(default_factory=list)
    values: dict[str, tuple[str, int]] = field(default_factory=dict)
    """What its `workload=` and `package=` lines say, each with its line number."""
    has_results: bool = False
    failed: bool = False
    passed: bool = False

    @property
    def outcome(self) -> Outcome:
        return Outcome.FAILED if self.failed else Outcome.PASSED if self.passed else Outcome.CUT_OFF


def is_peer_log(text: str) -> bool:
    return any(_RESULT.match(line) for line in _COLOUR.sub("", text).split("\n"))


def read_peer_log(path: Path, text: str, subject: Subject, profile: Path | None) -> list[Measurement]:
    """One measurement for each run. `profile` is what the peer's `profile-query --json` printed for the only one."""
    if subject.model is None or subject.plan is None:
        raise InputError(
            f"{path}: a log does not say which model and plan it ran; "
            "give both, such as --model mlp --plan 'up=4x92x4/4x1 down=4x24x15/15x1 std'"
        )
    runs = list(_runs(_COLOUR.sub("", text)))
    tail = [] if runs[-1].has_results else runs.pop().lines
    if profile and len(runs) > 1:
        raise InputError(
            f"{path}: it holds {len(runs)} runs, but {profile} is of one; put that run in a file of its own"
        )
    for run in runs:
        _require_model(path, run, subject.model, subject.settings.model(subject.model).model_dump())
    return [
        Measurement(
            model=subject.model,
            settings=subject.model_settings(subject.model, {}, str(path)),
            plan=" ".join(subject.plan.split()),
            origin=Origin.PEER_LOG,
            outcome=run.outcome,
            cycles=_span(profile) if profile else None,
            cycles_with_barrier=_number(path, run, "cycles"),
            log=run.lines,
            log_tail=tail if run is runs[-1] else [],
        )
        for run in runs
    ]


def _runs(text: str) -> Iterator[_Run]:
    """A run ends with its `hardwareTest`, or where the next one's workload shows that it never got there."""
    run, lines = _Run(), text.split("\n")
    for number, line in enumerate(lines, 1):
        found = _RESULT.match(line)
        if found and found[2] == "workload" and ("workload" in run.values or run.failed):
            yield run
            run = _Run()
        run.lines += [line.rstrip()] * bool(line.strip())
        if _FAILURE.search(line):
            run.failed = run.has_results = True
        if not found:
            continue
        run.has_results, words = True, found[1].split()
        if number == len(lines) and words[-1] != "hardwareTest=PASS":
            words.pop()  # With no line end after it, the last word may have lost digits.
        if found[2] in ("workload", "package"):
            run.values |= {key: (value, number) for key, _, value in (it.partition("=") for it in words)}
        if any(it.startswith("hardwareTest=") for it in words):
            run.passed = "hardwareTest=PASS" in words
            yield run
            run = _Run()
    yield run


def _number(path: Path, run: _Run, key: str) -> int | None:
    if key not in run.values:
        return None
    text, line = run.values[key]
    return whole_number(text, key, f"{path}:{line}")


def _require_model(path: Path, run: _Run, name: str, settings: dict[str, Any]) -> None:
    for key in ("exchangeReplayPhase", "exchangeCases"):
        if key in run.values:
            raise InputError(f"{path}:{run.values[key][1]}: this run tests exchanges, not a model; leave it out")
    for key, setting in _SETTINGS.items():
        value = _number(path, run, key)
        if value is not None and value != settings.get(setting):
            place = f"{path}:{run.values[key][1]}: the run has {key}={value}"
            if setting not in settings:
                raise InputError(f"{place}, but {name} has no {setting}; give --model the model that ran")
            raise InputError(
                f"{place}, but {name} has {settings[setting]}; "
                f"give --model the model that ran, or add --set models.{name}.{setting}={value}"
            )


def _span(path: Path) -> int:
    spans = set()

    def note(record: dict[str, Any]) -> dict[str, Any]:
        spans.update([str(record[SPAN_KEY])] if SPAN_KEY in record else [])
        return record

    remedy = "give what the peer's `profile-query --json` printed for this run"
    try:
        json.loads(read_text(path), object_hook=note)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}:{getattr(error, 'lineno', 1)}: this is not JSON, or is cut off; {remedy}") from None
    if len(spans) != 1:
        raise InputError(f"{path}: it has {'more than one' if spans else 'no'} {SPAN_KEY}; {remedy}")
    return whole_number(spans.pop(), SPAN_KEY, str(path))
