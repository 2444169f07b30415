"""The parameters and the model files that a recipe needs, freed from where the project lies."""

import os
from pathlib import Path
from typing import Any

from ipubuild.driver.model_files import files_of, local_source
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import Settings
from ipubuild.tools.archive.recipe import Recipe


def portable_parameters(settings: Settings, recipe: Recipe) -> tuple[dict[str, Any], dict[str, Path]]:
    """The files are by their path in a scratch project: as in this one, if they lie in its models/."""
    parameters, files = settings.resolved(), dict[str, Path]()
    used = {it.model: settings.model(it.model) for it in recipe.of_models.values()}
    models = Path(os.path.abspath(project.root() / project.MODELS_NAME))  # noqa: PTH100  Links must stay links.
    for name, model in settings.models.items():
        if source := local_source(model):
            key, path = source
            folder = Path(os.path.abspath(path.parent))  # noqa: PTH100
            there = project.MODELS_NAME / (folder.relative_to(models) if folder.is_relative_to(models) else Path(name))
            parameters["models"][name][key] = (there / path.name).as_posix()
            wanted = files_of(model) if name in used else []
            files |= {(there / os.path.relpath(it, path.parent)).as_posix(): it for it in wanted}
    return parameters, files
