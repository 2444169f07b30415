"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ipubuild.settings.params import Settings

CacheOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The step cache. Default: IPUBUILD_CACHE, else cache/ in the project."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object; progress goes to standard error.")]
PackageArgument = Annotated[Path, typer.Argument(metavar="PACKAGE", help="A package that `build` wrote.")]
ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A name under `models`, or a built-in model.")]
ParamsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The parameters. Default: the project's params.yaml, if any."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a parameter, by its dotted key."),
]
InputsOption = Annotated[
    Path | None,
    typer.Option(metavar="IN.npz", help="Replaces inputs and weights by name. The rest take test values."),
]


def settings_of(params: Path | None, assignments: list[str] | None) -> "Settings":
    from ipubuild.settings.params import load_settings, parse_overrides
    from ipubuild.settings.project import params_file

    return load_settings(params_file(params), parse_overrides(assignments or []))
