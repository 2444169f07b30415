"""What the validation logs beside a package say about it."""

import enum
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ipubuild.driver.validation_log import BACKEND, EMULATOR, FORMAT_VERSION
from ipubuild.ir.model import Tolerance
from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError
from ipubuild.support.table import table
from ipubuild.support.text import printable
from ipubuild.tools.reports.validation import tolerance_text

_MAX_BYTES = 64 << 20


class Status(enum.StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    STALE = "STALE"
    """The log is of another package, so it says nothing of this one."""
    UNREADABLE = "UNREADABLE"


class Evidence(NamedTuple):
    file: str
    """The log's name, without its folder."""
    status: Status
    detail: str
    backend: str | None = None
    simulated: bool | None = None
    measured_cycles: int | None = None
    """Only from a device's run of this very package."""
    runner: str | None = None
    """The command that ran the package, with `--on device`. It may be an emulator."""
    emulated_cycles: int | None = None
    tolerance: str | None = None
    reference: str | None = None
    inputs: str | None = None
    """These three say in words what the outputs were held against, if the log is of this very package."""

    @property
    def ran_on(self) -> str:
        if self.backend is None:
            return "unknown"
        if self.backend == EMULATOR:
            return f"{self.backend} (emulated)"
        if self.runner:
            return f"{self.backend} (whatever `{self.runner}` drives)"
        return f"{self.backend} (simulated)" if self.simulated else f"{self.backend} (outputs supplied from a device)"


class _UnreadableError(Exception):
    """Says why."""


def logs_beside(package: Path) -> list[Path]:
    return sorted(package.parent.glob("validation*.json"), key=lambda path: (path.name != "validation.json", path.name))


def read_evidence(logs: Iterable[Path], digest: str) -> list[Evidence]:
    """Judge each log against the package with this digest. No log, however damaged, raises."""
    return [_judge(path, digest) for path in logs]


def evidence_text(evidence: Sequence[Evidence]) -> str:
    if not evidence:
        return "Evidence: no validation log lies beside the package"
    rows = [(entry.file, entry.status, entry.ran_on, entry.measured_cycles or "", entry.detail) for entry in evidence]
    return "Evidence\n" + table(("log", "verdict", "backend", "measured cycles", ""), rows)


def _judge(path: Path, digest: str) -> Evidence:
    name = printable(path.name)
    try:
        log = _read(path)
        package, backend = _field(log, "package", str), _field(log, "backend", str)
        passed, detail = _field(log, "passed", bool), printable(_findings(log))
        simulated = backend.strip().lower() == BACKEND
        measured = None if simulated else _field(log, "measured_cycles", int, type(None))
        runner = _field(log, "runner", str, type(None))
        emulated = _field(log, "emulated_cycles", int, type(None))
        basis = _tolerance(log), _reference(log), _inputs(log)
    except _UnreadableError as error:
        return Evidence(name, Status.UNREADABLE, str(error))
    runner = runner and printable(runner)
    if package != digest:
        detail = f"it is of package {printable(package[:12])}, and this is {digest[:12]}; validate again"
        return Evidence(name, Status.STALE, detail, printable(backend), simulated, None, runner)
    status = Status.PASS if passed else Status.FAIL
    return Evidence(name, status, detail, printable(backend), simulated, measured, runner, emulated, *basis)


def _read(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise _UnreadableError("it is no file, or far too large for a log")
        log = json.loads(read_bounded(path, _MAX_BYTES, "validate again"))
    except InputError as error:
        raise _UnreadableError(str(error).removeprefix(f"{path}: ")) from None
    except OSError as error:
        raise _UnreadableError(error.strerror) from None
    except (ValueError, RecursionError):
        raise _UnreadableError("it is not JSON, or is cut off; validate again") from None
    version = _field(log, "format", int)
    if not 1 <= version <= FORMAT_VERSION:
        raise _UnreadableError(f"it has format {version}, but this ipubuild reads {FORMAT_VERSION}; upgrade ipubuild")
    return dict(log)


def _field(record: Any, key: str, *kinds: type) -> Any:
    if not isinstance(record, dict) or type(record.get(key)) not in kinds or record.get(key) == "":
        raise _UnreadableError(f"its `{key}` is missing or damaged; validate again")
    return record.get(key)


def _tolerance(log: dict[str, Any]) -> str | None:
    if (limits := _field(log, "tolerance", dict, type(None))) is None:
        return None
    try:
        return tolerance_text(Tolerance(*(_field(limits, name, float, int, type(None)) for name in Tolerance._fields)))
    except OverflowError:
        raise _UnreadableError("its `tolerance` is damaged; validate again") from None


def _reference(log: dict[str, Any]) -> str | None:
    if (reference := _field(log, "reference", dict, type(None))) is None:
        return None
    kind, model = _field(reference, "kind", str), _field(reference, "model", str, type(None))
    words = "the same graph, computed in F32 on the host" if kind == "f32" else f"{kind}, running the original model"
    return printable(f"{words} {model[:12]}" if model else words)


def _inputs(log: dict[str, Any]) -> str | None:
    if (inputs := _field(log, "inputs", dict, type(None))) is None:
        return None
    seed, supplied = _field(inputs, "seed", int), _field(inputs, "supplied", dict)
    if supplied:
        return printable("supplied: " + ", ".join(f"{name} ({_field(supplied, name, str)[:12]})" for name in supplied))
    return f"the package's test values, from seed {seed}"


def _findings(log: dict[str, Any]) -> str:
    outputs, broken_rule = _field(log, "outputs", list), _field(log, "broken_rule", str, type(None))

    def count(key: str) -> int:
        return sum(_field(output, key, int) for output in outputs)

    def figures(key: str) -> list[float]:
        return [figure for output in outputs if (figure := _field(output, key, float, type(None))) is not None]

    if log["passed"] and (broken_rule or not outputs or not all(_field(output, "passed", bool) for output in outputs)):
        raise _UnreadableError("its verdict contradicts its findings; validate again")
    if broken_rule:
        return str(broken_rule)
    parts = [f"{count('elements'):,} elements compared"]
    parts += [f"{count(key):,} {key.replace('_', ' ')}" for key in ("not_finite", "out_of_tolerance") if count(key)]
    if errors := figures("max_error"):
        parts.append(f"largest error {max(errors):g}")
    if sizes := figures("reference_rms"):
        parts.append(f"reference RMS {min(sizes):g}" + f" to {max(sizes):g}" * (min(sizes) != max(sizes)))
    if cosines := figures("cosine"):
        parts.append(f"least cosine {min(cosines):g}")
    if error_norms := figures("error_norm"):
        parts.append(f"largest error norm {max(error_norms):g}")
    if overflows := _field(log, "overflows", dict, type(None)):
        parts.append(f"overflows in {', '.join(overflows)}")
    if cycles := _field(log, "emulated_cycles", int, type(None)):
        parts.append(f"{cycles:,} emulated cycles")
    return ", ".join(parts)
