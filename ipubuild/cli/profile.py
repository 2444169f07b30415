"""`ipubuild profile`."""

from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.options import CacheOption
from ipubuild.support.errors import InputError


def profile(
    package: Annotated[
        Path, typer.Argument(metavar="PACKAGE", help="A package, or the name of a model that is built in artifacts/.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: profile.html beside the package.")] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="Also show what moved since this package.")
    ] = None,
    logs: Annotated[
        list[Path] | None,
        typer.Option(
            "--log", metavar="FILE", help="A validation log to show. Default: validation*.json beside the package."
        ),
    ] = None,
    cache: CacheOption = None,
) -> None:
    """Write a package's timeline, operators, exchanges, memory and evidence as one offline HTML file.

    Example: ipubuild profile artifacts/mlp/mlp.ipupkg --against old/mlp.ipupkg
    """
    from ipubuild.engine.store.files import write_atomically
    from ipubuild.support.text import printable
    from ipubuild.tools.profile.files import FILE_NAME, profile_of
    from ipubuild.tools.profile.page import profile_page
    from ipubuild.tools.reports.evidence import logs_beside, read_evidence

    package, against = _located(Path(package)), against and _located(against)
    out = out or package.parent / FILE_NAME
    for log in logs or ():
        if not log.is_file():
            raise InputError(f"{log}: there is no such log; write one with `ipubuild validate {package} --log {log}`")
    logs = logs_beside(package) if logs is None else logs
    if out.resolve() in {it.resolve() for it in (package, against, *logs, *logs_beside(package)) if it}:
        raise InputError(f"{out}: the profile would overwrite a package or its log; give --out another name")
    this, other = profile_of(package), profile_of(against) if against else None
    write_atomically(out, profile_page(this, read_evidence(logs, this.digest), other))
    print(printable(f"Wrote {out}"))


def _located(package: Path) -> Path:
    """A bare word that names no file is a model."""
    from ipubuild.driver.settings.project import artifacts_folder, package_path

    if package.is_file() or package.suffix or package.name != str(package):
        return package
    path = package_path(artifacts_folder(package.name), package.name)
    if not path.is_file():
        raise InputError(f"{package}: there is no such file, and no {path}; run `ipubuild build {package}` first")
    return path
