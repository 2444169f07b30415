"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

CacheOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The step cache. Default: IPUBUILD_CACHE, else cache/ in the project."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON object; progress goes to standard error.")
]
PackageArgument = Annotated[Path, typer.Argument(metavar="PACKAGE", help="A package that `build` wrote.")]
