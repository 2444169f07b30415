"""What `ipubuild build` does. The compiler is imported only if no receipt shows that nothing has changed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ipubuild.driver.artifacts import holds, write_package
from ipubuild.driver.layers import Layer
from ipubuild.driver.outcome import Assembled, Outcome
from ipubuild.driver.progress import progress
from ipubuild.driver.receipts import Receipt, ReceiptBook
from ipubuild.driver.settings import project
from ipubuild.driver.site import Site
from ipubuild.engine.encoding import Ref, digest
from ipubuild.engine.run import Run
from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.driver.settings.params import Settings


@dataclass(frozen=True)
class BuildCommand:
    model: str
    params: Path | None
    assignments: Sequence[str]
    shapes: Sequence[str]
    state: Sequence[str]
    plan: Path | None
    out: Path | None
    until: Layer
    snapshot: Path | None
    check: bool
    rerun: str | None = None

    def folder(self, name: str) -> Path:
        return self.out or project.artifacts_folder(name)


class Built(NamedTuple):
    run: Run
    finalists: list[dict[str, Any]]
    package: Assembled | None
    path: Path | None
    imported: bool = False


def build_model(site: Site, command: BuildCommand) -> Built:
    book = None
    looks_inside = command.check or command.snapshot or command.rerun
    if command.until is Layer.CHECK and not (looks_inside or site.remote or site.cluster):
        arguments = command.model, command.assignments, command.shapes, command.state
        book = ReceiptBook(site.cache, arguments, (command.params, command.plan))
    receipt = book.recall() if book else None
    if receipt and holds(project.package_path(command.folder(command.model), command.model), receipt.digest):
        with site.run(f"build {command.model}", receipt.parameters) as run:
            return _repeat(run, command, receipt) or _build(run, command, *_choose(command), book)
    name, settings = _choose(command)
    with site.run(f"build {name}", _parameters(settings, command.plan)) as run:
        return _build(run, command, name, settings, book)


def _repeat(run: Run, command: BuildCommand, receipt: Receipt) -> Built | None:
    if not (run.store.has(receipt.file) and run.repeat(receipt.steps)):
        return None
    with progress(run, list(Layer)) as done:
        for layer in Layer:
            done(layer)
    package = Assembled(Ref(receipt.file), receipt.digest, receipt.metrics, receipt.plan)
    path = write_package(run, package, command.folder(command.model), command.model)
    return Built(run, receipt.finalists, package, path)


def _choose(command: BuildCommand) -> tuple[str, "Settings"]:
    from ipubuild.driver.settings.choice import choose_model

    return choose_model(command.model, command.params, command.assignments, command.shapes, command.state)


def _parameters(settings: "Settings", plan: Path | None) -> dict[str, Any]:
    """For the log. With the plan file's digest, `explain` can name an edited one."""
    plan_file = {"--plan": f"{plan} ({digest(plan.read_bytes())[:8]})"} if plan and plan.is_file() else {}
    return settings.resolved() | plan_file


def _build(run: Run, command: BuildCommand, name: str, settings: "Settings", book: ReceiptBook | None) -> Built:
    from ipubuild.driver import pipeline
    from ipubuild.driver.settings.request import Request

    request, model = Request.of(name, settings, command.plan), settings.model(name)
    with progress(run, list(Layer), live=not command.rerun) as done, _rerunning(run, name, command.rerun):
        outcome = pipeline.build(run, request, until=command.until, watch=_watcher(run, command, model.tiles, done))
    package, finalists = outcome.package, [standing.json for standing in outcome.finalists]
    path = write_package(run, package, command.folder(name), name) if package else None
    imported = model.kind == "onnx"
    if book and package and not (imported or getattr(model, "weights", None)):  # A receipt covers no model's files.
        figures = package.file.digest, package.digest, package.metrics, package.plan, finalists
        book.remember(Receipt(_parameters(settings, command.plan), run.steps(), *figures))
    return Built(run, finalists, package, path, imported)


@contextlib.contextmanager
def _rerunning(run: Run, name: str, address: str | None) -> Iterator[None]:
    """`address` is a layer, with a label or without. The label may leave out the model's name."""
    layer, _, label = (address or "").partition("/")
    if address:
        run.reruns = lambda call: call.step.layer == layer and (not label or call.label in (label, f"{name}/{label}"))
    yield
    labels = [step["label"] for step in run.steps() if step["layer"] == layer] if address else []
    if address and not (labels and (not label or label in labels or f"{name}/{label}" in labels)):
        raise InputError(f"--rerun {address}: the build had no such step; `ipubuild show last {layer}` lists them")


def _watcher(run: Run, command: BuildCommand, tiles: int, done: Callable[[str], None]) -> Callable[[Outcome], None]:
    if command.check:
        from ipubuild.driver import audit

        run.observer = audit.audit_step

    def watch(outcome: Outcome) -> None:
        if command.check:
            audit.audit_scores(outcome)
        done(outcome.layer)
        if command.snapshot and outcome.layer in (Layer.PHASES, Layer.SCORE):
            from ipubuild.tools.schedule.snapshot import snapshot_json, write_json

            write_json(command.snapshot, snapshot_json([run.load(phase) for phase in outcome.phases], tiles))

    return watch
