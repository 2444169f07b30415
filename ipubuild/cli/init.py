"""`ipubuild init`."""

import os
import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.options import CacheOption
from ipubuild.support.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder, which may exist.")],
    no_git: Annotated[bool, typer.Option("--no-git", help="Let DVC work without a git repository.")] = False,
    cache: CacheOption = None,
) -> None:
    """Make a project in which `dvc repro` builds, validates and profiles a model. Overwrites nothing.

    Example: ipubuild init my-project
    """
    from ipubuild.driver.programs import git
    from ipubuild.driver.scaffold.files import project_files

    with_git = not no_git and shutil.which("git") is not None
    files = project_files(git=with_git)
    _require_room(folder, list(files))
    folder.mkdir(parents=True, exist_ok=True)
    # DVC cannot work in a folder that the repository around it ignores, so that one gets its own too.
    inside = git(folder, "rev-parse", "--git-dir") is not None and git(folder, "check-ignore", "dvc.lock") is None
    if with_git and not inside and git(folder, "init", "--quiet") is None:
        raise InputError(f"{folder}: `git init` fails here; mend that, or give --no-git")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(content)
    print(f"Made a project in {folder}, {'with' if with_git else 'without'} git. Next:\n")
    print(f"    cd {shlex.quote(str(folder))}\n    dvc repro")


def _require_room(folder: Path, names: list[str]) -> None:
    paths = [folder / name for name in names]
    taken = [it for it in paths if os.path.lexists(it)]
    taken += [it for it in dict.fromkeys(path.parent for path in paths) if os.path.lexists(it) and not it.is_dir()]
    if taken:
        others = f", and {len(taken) - 1} more of the project's files" * (len(taken) > 1)
        raise InputError(f"{taken[0]}: this exists{others}; init overwrites nothing, so move it or name another folder")
