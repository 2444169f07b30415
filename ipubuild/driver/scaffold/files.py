"""A project's files, by relative path. `python -m ipubuild.driver.scaffold.files` rewrites the checkout's pipeline."""

import io
from pathlib import Path
from typing import Any

import jinja2
from ruamel.yaml import YAML

from ipubuild.driver import installation
from ipubuild.driver.settings import project
from ipubuild.driver.settings.params import load_settings
from ipubuild.engine.code.sources import PACKAGE, PACKAGE_ROOT
from ipubuild.engine.store.files import write_atomically

_REQUIREMENTS_NAME = "requirements.txt"
_PURPOSES = {
    "fingerprint": "Record the code that each later stage depends on.",
    "plan": "Search for a model's finalists.",
    "place": "Expand, link and place a model's finalists.",
    "package": "Schedule a model's finalists, and package the best.",
    "validate": "Simulate a model's package, and compare it with the reference.",
    "profile": "Write a model's profile, and the tables that DVC plots.",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def pipeline_files(*, checkout: bool) -> dict[str, str]:
    """A checkout depends on the compiler's source. Any other project records which compiler is installed."""
    dependencies = [PACKAGE, "requirements.lock"] if checkout else [_REQUIREMENTS_NAME]
    fingerprints = [*_PURPOSES][1:] + ["models"] + ([] if checkout else [installation.RECORD_NAME])
    return {
        "dvc.yaml": _render("dvc.yaml", checkout=checkout, dependencies=dependencies, fingerprints=fingerprints),
        "stages/__init__.py": _render("stages.py"),
        **{f"stages/{stage}.py": _render("stage.py", stage=stage, purpose=it) for stage, it in _PURPOSES.items()},
    }


def project_files(*, git: bool) -> dict[str, str]:
    libraries = installation.libraries()
    return {
        **pipeline_files(checkout=False),
        project.PARAMS_NAME: _render("params.yaml", sections=_default_sections()),
        _REQUIREMENTS_NAME: _render(
            "requirements.txt", origin=installation.origin(), version=installation.version(), libraries=libraries
        ),
        f"{project.MODELS_NAME}/README.md": _render("models.md"),
        ".gitignore": _render("gitignore"),
        ".dvcignore": _render("dvcignore"),
        ".dvc/config": _render("dvc-config"),
        ".dvc/.gitignore": _render("dvc-gitignore"),
        **({} if git else {".dvc/config.local": "[core]\n    no_scm = true\n"}),
    }


def _default_sections() -> str:
    """Written out, because `dvc exp run -S` changes only keys that the file has."""
    yaml, text = YAML(), io.StringIO()
    yaml.representer.add_representer(type(None), lambda it, _: it.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump({name: it for name, it in load_settings(None).resolved().items() if name != "models"}, text)
    return text.getvalue()


def _render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)


if __name__ == "__main__":
    for name, content in pipeline_files(checkout=True).items():
        write_atomically(PACKAGE_ROOT / name, content.encode())
