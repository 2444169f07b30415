"""Handing results that no stage makes to DVC. Git ignores artifacts/, so nothing else would keep them."""

import sys
from pathlib import Path


def track(path: Path) -> bool:
    """Whether DVC now has it. It is left alone outside artifacts/, and in a project without DVC."""
    from ipubuild.driver.programs import dvc
    from ipubuild.driver.settings import project

    root = project.root().resolve()
    has_dvc = any((it / ".dvc").is_dir() for it in (root, *root.parents))
    if not (has_dvc and path.resolve().is_relative_to(root / project.ARTIFACTS_NAME)):
        return False
    if complaint := dvc(root, "add", str(path.resolve().relative_to(root))):
        print(f"warning: {path} is complete, but `dvc add {path}` has yet to be run: {complaint}", file=sys.stderr)
    return not complaint
