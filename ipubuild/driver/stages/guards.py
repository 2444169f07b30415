"""What DVC would miss: files outside the folder that it watches, and edits made while a stage runs."""

from pathlib import Path

from ipubuild.driver.model_files import files_of
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings, load_settings
from ipubuild.engine.code import sources
from ipubuild.frontend.digests import hashed
from ipubuild.support.errors import InputError


def project_settings() -> Settings:
    return load_settings(project.params_file(None))


def watched_files(name: str, settings: Settings) -> list[Path]:
    """The model's files. DVC would not notice a change to one elsewhere, and would call a stale package up to date."""
    folder, files = project.root() / project.MODELS_NAME, files_of(settings.model(name))
    watched = {path.resolve() for path in folder.rglob("*")}
    for path in files:
        if path.resolve() not in watched:
            raise InputError(
                f"{settings.place('models', name)}: {path} is outside {folder}/, where DVC would miss its changes; "
                "move it there, or link to it from there"
            )
    return files


def digests(paths: list[Path]) -> dict[Path, str]:
    return {path: hashed(path).digest for path in paths if path.is_file()}


def require_unedited(settings: Settings, inputs: dict[Path, str]) -> None:
    """DVC hashes dependencies after a stage, so it would take an edit made meanwhile for done."""
    now = digests(list(inputs))
    edited = [*sources.edited_since_read(), *(path for path in inputs if now.get(path) != inputs[path])]
    if project_settings().resolved() != settings.resolved():
        edited.append(project.root() / project.PARAMS_NAME)
    for path in edited:
        raise InputError(f"{path} changed while the stage ran; run `dvc repro` again")
