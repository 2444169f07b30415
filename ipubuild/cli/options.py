"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ipubuild.driver.settings.params import Settings
    from ipubuild.engine.history.runs import History

CacheOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The step cache. Default: IPUBUILD_CACHE, else cache/ in the project."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object; progress goes to standard error.")]
PackageArgument = Annotated[Path, typer.Argument(metavar="PACKAGE", help="A package that `build` wrote.")]
ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A name under `models`, a built-in model, or an .onnx file.")
]
ShapeOption = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="INPUT=2x128", help="Fix the open axes of an ONNX input. Repeatable."),
]
StateOption = Annotated[
    list[str] | None,
    typer.Option(
        "--state",
        metavar="auto|INPUT=OUTPUT",
        help="Keep an ONNX input on the chip, where it takes an output's value after each call. Repeatable.",
    ),
]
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
    typer.Option(
        metavar="IN.npz", help="An ONNX model's inputs, or any of another's inputs and weights. Default: test values."
    ),
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Steps at a time. Default: one a core, or 64 on a cluster.")
]
RemoteOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL", help="A shared cache: a folder, or a URL such as s3://BUCKET. Default: IPUBUILD_REMOTE."
    ),
]
ReadOnlyOption = Annotated[
    bool,
    typer.Option("--remote-read-only", help="Write nothing to the shared cache. Default: IPUBUILD_REMOTE_READ_ONLY."),
]
ClusterOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run the steps on a Dask scheduler's workers, or on N new ones with local:N."),
]
RUN_HELP = "A run's id or a part of it, `last`, or `last~N` for the Nth before that."
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]


def history_of(cache: Path | None) -> "History":
    from ipubuild.driver.settings.project import cache_folder
    from ipubuild.engine.history.runs import History

    return History(cache_folder(cache))


def settings_of(params: Path | None, assignments: list[str] | None) -> "Settings":
    from ipubuild.driver.settings.params import load_settings, parse_overrides
    from ipubuild.driver.settings.project import params_file

    return load_settings(params_file(params), parse_overrides(assignments or []))


def model_and_settings(
    model: str, params: Path | None, assignments: list[str] | None, shapes: list[str] | None, state: list[str] | None
) -> tuple[str, "Settings"]:
    from ipubuild.driver.settings.choice import choose_model
    from ipubuild.driver.settings.project import params_file

    return choose_model(model, params_file(params), assignments or [], shapes or [], state or [])
