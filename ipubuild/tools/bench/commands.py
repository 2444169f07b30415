"""Whole commands, timed from outside, in a copy of the compiler that can be edited."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ipubuild.driver.files import open_package
from ipubuild.driver.layers import Layer
from ipubuild.driver.model_files import files_of, local_source
from ipubuild.driver.scaffold.files import pipeline_files, project_files
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.engine.encoding import digest
from ipubuild.engine.history.runs import History
from ipubuild.engine.store.files import write_atomically
from ipubuild.support.errors import CheckError, InputError
from ipubuild.tools.bench import edits
from ipubuild.tools.bench.edits import Edit
from ipubuild.tools.bench.process import Finished, run_timed

Row = dict[str, Any]


class _Checkout(NamedTuple):
    folder: Path
    model: str
    hash_seed: int

    @property
    def package(self) -> Path:
        return project.package_path(self.folder / project.ARTIFACTS_NAME / self.model, self.model)

    def build(self, *options: str) -> Finished:
        return run_timed(self.folder, "build", self.model, *options, hash_seed=self.hash_seed)

    def validate(self) -> Finished:
        return run_timed(self.folder, "validate", str(self.package), "--set", "validate.calls=1")

    def reproduce(self) -> Finished:
        return run_timed(self.folder, "repro", f"package@{self.model}", module="dvc")


def time_commands(model: str, settings: Settings, *, quick: bool = False) -> Iterator[Row]:
    """Each edit starts from the unedited compiler. `quick` validates nothing, and takes numba's code as compiled."""
    with tempfile.TemporaryDirectory() as scratch:
        here, elsewhere = (_checkout(Path(scratch) / str(seed), model, settings, seed) for seed in (1, 2))
        if not quick:
            # The first pass compiles the numba code. It is also the build that the cold one must equal.
            elsewhere.build("--jobs", "1")
            elsewhere.validate()
        cold = here.build()
        first = digest((here if quick else elsewhere).package.read_bytes())
        contents, _ = open_package(here.package)
        yield _row("cold build", here, cold, first)
        if not quick:
            yield _row("validation, one call", here, here.validate(), first)
        yield _row("the same build again", here, here.build(), first)
        chosen = settings.model(model)
        cases = {
            "a scheduler edit": edits.scheduler_edits(16),
            "an edit to dispatch.py": edits.dispatch_edits(),
            "one GEMM's plan forced": list(edits.forced_plans(contents)),
            "another count of layers": edits.layer_counts(model, chosen),
            "one kernel's price edited": edits.price_edits(contents),
            "new weights": [Edit(assignment=f"models.{model}.seed={chosen.seed + 1}")],
        }
        for case, tries in cases.items():
            if tries:
                yield _edited(case, here, tries, here.build, first)
        here.reproduce()
        yield _edited("a scheduler edit, by dvc repro", here, edits.scheduler_edits(32), here.reproduce, first)


def _edited(case: str, checkout: _Checkout, tries: Iterable[Edit], command: Callable[..., Finished], first: str) -> Row:
    """The first of the edits that changes the package."""
    for edit in tries:
        edit.apply(checkout.folder)
        try:
            row = _row(case, checkout, command(*edit.options), first)
        except InputError:
            if edit.file:
                raise
            continue  # The model does not fit with that parameter.
        finally:
            if edit.file:
                shutil.copyfile(PACKAGE_ROOT / PACKAGE / edit.file, checkout.folder / PACKAGE / edit.file)
        if row["package"] == "new":
            return row
    raise CheckError(f"{case} did not change the package, so its time would say nothing; measure a larger model")


def _row(case: str, checkout: _Checkout, done: Finished, first: str) -> Row:
    last_run = History(checkout.folder / "cache").find("last")
    ran = {event["layer"] for event in last_run.of_kind("ran")}
    return {
        "case": case,
        "seconds": done.seconds,
        "peak MiB": done.peak_mib,
        "layers that ran": " ".join(layer for layer in (*Layer, "simulate", "validate") if layer in ran) or "none",
        "package": "the same" if digest(checkout.package.read_bytes()) == first else "new",
    }


def _checkout(folder: Path, model: str, settings: Settings, hash_seed: int) -> _Checkout:
    """A DVC project without git, with links to the model's files."""
    shutil.copytree(PACKAGE_ROOT / PACKAGE, folder / PACKAGE)
    parameters = settings.resolved()
    for name, chosen in settings.models.items():
        if source := local_source(chosen):
            key, path = source
            parameters["models"][name][key] = str(path.absolute())
    own_files = {project.PARAMS_NAME: json.dumps(parameters), "requirements.lock": ""}
    for name, text in (project_files(git=False) | pipeline_files(checkout=True) | own_files).items():
        write_atomically(folder / name, text.encode())
    for number, path in enumerate(files_of(settings.model(model))):
        (folder / project.MODELS_NAME / str(number)).symlink_to(path.absolute())
    return _Checkout(folder, model, hash_seed)
