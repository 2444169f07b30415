"""`ipubuild bench`."""

import enum
import json
from typing import Annotated, Any

import typer

from ipubuild.cli.options import CacheOption, JsonOption, ParamsOption, SetOption, settings_of


class Benchmark(enum.StrEnum):
    BUILD = "build"
    EXPANSION = "expansion"
    ESTIMATES = "estimates"
    PLACEMENT = "placement"
    KERNELS = "kernels"


_DEFAULT_LIMITS = {Benchmark.EXPANSION: 4, Benchmark.ESTIMATES: 40, Benchmark.PLACEMENT: 100}


def bench(
    benchmark: Annotated[Benchmark, typer.Argument(help="What to measure.")] = Benchmark.BUILD,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A model (mlp). For `kernels`, a kernel or a family (all of them)."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Finalists (4; 0 for all), plans (40) or problems (100).")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="For `build`: no warm-up and no validation.")] = False,
    params: ParamsOption = None,
    assignments: SetOption = None,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the compiler.

    `build` times whole commands, cold and after each kind of change, in a scratch copy. `expansion` times
    finalists. `estimates` sets the search's estimates against scheduled totals. `placement` solves problems
    with known solutions. `kernels` runs each kernel on the emulator, and sets its cycles beside its price.

    Example: ipubuild bench expansion mlp --limit 0
    """
    from ipubuild.driver.settings import project
    from ipubuild.driver.settings.request import Request
    from ipubuild.engine.run import Run
    from ipubuild.support.table import table
    from ipubuild.tools.bench import commands, estimates, expansion, kernels, placement

    count = limit or _DEFAULT_LIMITS.get(benchmark, 0)
    summary: dict[str, Any] = {}
    settings, model = settings_of(params, assignments), "mlp" if name is None else name
    if benchmark is Benchmark.KERNELS:
        rows = list(kernels.measure_kernels(name))
    elif benchmark is Benchmark.BUILD:
        rows = list(commands.time_commands(model, settings, quick=quick))
    elif benchmark is Benchmark.PLACEMENT:
        rows = list(placement.solve_problems(count))
    else:
        request = Request(model, settings.model(model).tiles, settings.model(model).seed, settings)
        with Run(project.cache_folder(cache), f"bench {benchmark}", settings.resolved(), project.default_jobs()) as run:
            if benchmark is Benchmark.EXPANSION:
                rows = list(expansion.time_expansions(run, request, 0 if limit == 0 else count))
            else:
                rows = list(estimates.compare_estimates(run, request, count))
                summary = estimates.agreement(rows)
    if as_json:
        print(json.dumps({"rows": rows, **summary}))
    else:
        cells = [["-" if value is None else value for value in row.values()] for row in rows]
        print(table(list(rows[0]), cells) if rows else "Nothing could be built")
        print(*(f"{name}: {value}\n" for name, value in summary.items()), sep="", end="")
