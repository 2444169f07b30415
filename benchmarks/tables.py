"""Each table of the docs, as Markdown, from an archive of recipe.yaml."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchmarks import peer
from ipubuild.support.markdown import Markup, markdown_table
from ipubuild.tools.archive.contents import Archive, Measurement
from ipubuild.tools.reports.breakdown import Item

_MODELS = {
    "mlp": "MLP, F16",
    "mlp-one-copy": "MLP, F16, one copy of the weights",
    "mlp-fp8": "MLP, FP8",
    "mlp-fp8-blocks": "MLP, FP8, batch 2, 3 blocks",
    "attention": "Attention, F16",
    "attention-blocked": "Attention, F16, blocked",
    "attention-materialized": "Attention, F16, materialized",
    "vit": "ViT, FP8, batch 1",
    "vit-batch-2": "ViT, FP8, batch 2",
}
_SHAPES = {"long": "4,096 tokens on 1,472 tiles", "short": "64 tokens on 64 tiles"}
_STRATEGIES = ("blocked", "materialized")
_EXPANSIONS = {
    "expand-mlp": _MODELS["mlp"],
    "expand-blocked": _MODELS["attention-blocked"],
    "expand-materialized": _MODELS["attention-materialized"],
    "expand-blocks": _MODELS["mlp-fp8-blocks"],
}
_NO_SNAPSHOTS = "This archive was made without the peer's snapshots; `make bench SNAPSHOTS=DIR` adds them."


def conditions(archive: Archive) -> str:
    it = archive.provenance
    commit = f", commit {it.compiler.commit[:7]}" if it.compiler.commit else ""
    libraries = ", ".join(f"{name} {it.libraries[name]}" for name in ("python", "numpy", "numba"))
    machine = "{processor}, {cores} cores, {memory GiB} GiB, {system}".format(**it.machine)
    compiler = f"ipubuild {it.compiler.version}{commit}" + " with edits" * it.compiler.edited
    return _table(("Date", "Compiler", "Machine", "Libraries"), [(it.created[:10], compiler, machine, libraries)])


def headline(archive: Archive) -> str:
    def row(ours: Measurement, theirs: peer.Measured) -> Sequence[object]:
        cycles = ours.figures["modelled cycles"], theirs.cycles
        return theirs.model, theirs.conditions, *cycles, _seconds(ours.median("build seconds"))

    rows = [row(archive.measurements[name], peer.ON_HARDWARE[name]) for name in _compared(archive)]
    header = "Model", "Under the peer's conditions", "Modelled cycles", "The peer's, on hardware", "Cold build"
    return _table(header, rows)


def beside_the_peer(archive: Archive) -> str:
    return headline(archive) + _commands(archive, _compared(archive), first=True)


def models(archive: Archive) -> str:
    def row(name: str, it: Measurement) -> Sequence[object]:
        figures = it.figures
        accuracy = [f"{figures[key]:g}" for key in ("largest error", "least cosine")]
        verdict = "passed" if figures["passed"] else "FAILED"
        cycles = figures["modelled cycles"], figures["exchange cycles"]
        return _MODELS[name], *cycles, _kib(it), *accuracy, verdict

    header = "Model", "Modelled cycles", "Exchange", "Fullest tile"
    rows = [row(name, archive.measurements[name]) for name in _MODELS]
    return _table((*header, "Largest error", "Cosine", "Simulated"), rows) + _commands(archive, _MODELS, first=True)


def model_times(archive: Archive) -> str:
    rows = [
        (title, *_cost(it, "build"), it.figures["calls"], *_cost(it, "validation"))
        for name, title in _MODELS.items()
        for it in [archive.measurements[name]]
    ]
    return _table(("Model", "Cold build", "Memory", "Calls", "Validation", "Memory"), rows)


def price_lists(archive: Archive) -> str:
    def cycles(name: str) -> object:
        return archive.measurements[name].figures["modelled cycles"]

    names = [name for name in _MODELS if f"{name}-streamed" in archive.measurements]
    others = {name: (f"{name}-streamed", f"{name}-peer-prices") for name in names}
    rows = [(_MODELS[name], cycles(name), *map(cycles, others[name])) for name in names]
    table = _table(("Model", "Our kernels", "With the streamed GEMM", "The peer's kernels"), rows)
    return table + _commands(archive, [other for name in names for other in others[name]])


def breakdown(archive: Archive) -> str:
    columns = [archive.measurements[name].figures for name in _compared(archive)]

    def row(title: str, key: str) -> list[Any]:
        return [title[0].upper() + title[1:], *(figures[key] for figures in columns)]

    total, floor = row("Total", "modelled cycles"), row("Floor", "floor cycles")
    shares = ["Share of peak", *(f"{least / real:.0%}" for least, real in zip(floor[1:], total[1:], strict=True))]
    header = "Modelled cycles", *(peer.ON_HARDWARE[name].model for name in _compared(archive))
    return _table(header, [*(row(item, f"cycles of {item}") for item in Item), total, floor, shares])


def strategies(archive: Archive) -> str:
    def cells(it: Measurement) -> Sequence[object]:
        return (it.figures["modelled cycles"], _kib(it)) if it.figures["fits"] else ("does not fit", "")

    rows = [
        (title, *(cell for strategy in _STRATEGIES for cell in cells(archive.measurements[f"{shape}-{strategy}"])))
        for shape, title in _SHAPES.items()
    ]
    header = "Shape", "Blocked: modelled cycles", "Fullest tile", "Materialized: modelled cycles", "Fullest tile"
    return _table(header, rows) + _commands(archive, [f"{it}-{strategy}" for it in _SHAPES for strategy in _STRATEGIES])


def rebuilds(archive: Archive) -> str:
    outcome = "layers that ran", "package"
    rows = [
        (model, case, _seconds(it.median("seconds")), _mib(it.median("peak MiB")), *map(it.figures.get, outcome))
        for model in ("mlp", "vit")
        for case, it in _under(archive, f"rebuild-{model}").items()
    ]
    header = "Model", "Case", "Time", "Memory", "Layers that ran", "Package"
    return _table(header, rows) + _commands(archive, ("rebuild-mlp", "rebuild-vit"))


def shared_steps(archive: Archive) -> str:
    layers = ("expand", "transfers", "phases", "schedule", "encode")

    def cell(figures: dict[str, Any], layer: str) -> str:
        reused = figures[f"{layer} steps reused"]
        return f"{reused:,} of {reused + figures[f'{layer} steps ran']:,}"

    rows = [
        (_MODELS[name], figures["finalists"], *(cell(figures, layer) for layer in layers))
        for name in ("mlp", "mlp-one-copy", "attention", "vit")
        for figures in [archive.measurements[name].figures]
    ]
    return _table(("Model", "Finalists", *(Markup(f"`{it}`") for it in layers)), rows)


def expansions(archive: Archive) -> str:
    def row(name: str) -> Sequence[object]:
        finalists = list(_under(archive, name).values())
        times = [(it.median("construction ms") + it.median("costing ms")) / 1000 for it in finalists]
        counts = (finalists[0].figures[key] for key in ("kernels", "transfers"))
        spans = statistics.median(times), max(times), peer.EXPANSION_SECONDS[name]
        return _EXPANSIONS[name], *counts, *(f"{it:.3f} s" for it in spans)

    header = "Model", "Kernel calls", "Transfers", "Median", "Slowest", "The peer's, on its own plan"
    return _table(header, map(row, _EXPANSIONS)) + _commands(archive, _EXPANSIONS)


def estimates(archive: Archive) -> str:
    plans, summary = _under(archive, "estimates").values(), archive.measurements["estimates"].figures
    equal = sum(it.figures["kernel cycles"] == "equal" for it in plans)
    row = len(plans), equal, str(summary["rank correlation"]), summary["largest error"]
    header = "Plans", "With equal kernel cycles", "Rank correlation", "Largest error"
    return _table(header, [row]) + _commands(archive, ["estimates"])


def placement(archive: Archive) -> str:
    def row(figures: dict[str, Any], seconds: float) -> Sequence[object]:
        spare, solved = figures["spare elements"], "{solved} of {problems}".format(**figures)
        return spare, figures["mean buffers"], solved, peer.PLACEMENTS_SOLVED[spare], _seconds(seconds)

    rows = [row(it.figures, it.median("seconds")) for it in _under(archive, "placement").values()]
    header = "Spare elements", "Mean buffers", "Solved", "The peer's, of its own", "Time for all"
    return _table(header, rows) + _commands(archive, ["placement"])


def efforts(archive: Archive) -> str:
    names = {effort: f"{effort}/{peer.SIGLIP_SNAPSHOT}" for effort in ("fast", "default", "best")}
    if not set(names.values()) <= set(archive.measurements):
        return _NO_SNAPSHOTS

    def row(title: str, horizons: Sequence[int], row_words: object, seconds: float) -> Sequence[object]:
        return Markup(title), " + ".join(f"{it:,}" for it in horizons), sum(horizons), row_words, _seconds(seconds)

    rows = [row("The peer's", peer.SIGLIP_HORIZONS, *peer.SNAPSHOTS[peer.SIGLIP_SNAPSHOT][1:])]
    for effort, name in names.items():
        it = archive.measurements[name]
        horizons = list(map(int, str(it.figures["horizon by phase"]).split()))
        rows.append(row(f"`{effort}`", horizons, it.figures["row words"], it.median("scheduling seconds")))
    bounds = (
        "It has {transfers:,} transfers. The endpoint bounds add up to {endpoint bound:,}, "
        "and the proven lower bounds to {proven bound:,}."
    )
    table = _table(("Scheduler", "Horizons", "Sum", "Row words", "Time"), rows)
    return f"{bounds.format(**it.figures)}\n\n{table}" + _commands(archive, names.values())


def snapshots(archive: Archive) -> str:
    def row(name: str, it: Measurement) -> Sequence[object]:
        theirs = peer.SNAPSHOTS.get(name)
        horizon, words, seconds = (theirs.horizon, theirs.row_words, _seconds(theirs.seconds)) if theirs else ("",) * 3
        ours = [it.figures[key] for key in ("phases", "endpoint bound", "horizon")]
        time = _seconds(it.median("scheduling seconds"))
        return Markup(f"`{name}`"), *ours, horizon, it.figures["row words"], words, time, seconds

    rows = [row(name, it) for name, it in _under(archive, "default").items()]
    header = "Snapshot", "Phases", "Endpoint bound", "Horizons", "The peer's", "Row words", "The peer's", "Time"
    return _table((*header, "The peer's"), rows) if rows else _NO_SNAPSHOTS


def generated(archive: Archive) -> str:
    names = "generated-small", "generated-large"
    rows = [
        (
            *(it.figures[key] for key in ("transfers", "proven bound", "horizon")),
            *(_seconds(it.median(f"{key} seconds")) for key in ("scheduling", "checking")),
            *_cost(it, "command"),
        )
        for it in map(archive.measurements.__getitem__, names)
    ]
    header = "Transfers", "Proven lower bound", "Horizon", "Time", "Checking", "Whole command", "Its memory"
    return _table(header, rows) + _commands(archive, names)


TABLES: dict[str, Callable[[Archive], str]] = {
    it.__name__.replace("_", " "): it
    for it in (
        *(conditions, headline, beside_the_peer, models, model_times, breakdown, price_lists, strategies),
        *(rebuilds, shared_steps, expansions, estimates, placement, efforts, snapshots, generated),
    )
}


def _compared(archive: Archive) -> list[str]:
    return [name for name in peer.ON_HARDWARE if name in archive.measurements]


def _under(archive: Archive, name: str) -> dict[str, Measurement]:
    return {key.partition("/")[2]: it for key, it in archive.measurements.items() if key.startswith(f"{name}/")}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return value if isinstance(value, str) else f"{value:,}"

    return markdown_table(header, [list(map(cell, row)) for row in rows])


def _commands(archive: Archive, names: Iterable[str], *, first: bool = False) -> str:
    commands = (it for name in names for it in archive.measurements[name].commands[: 1 if first else None])
    return "\n" + "".join(f"\n    {it}" for it in commands)


def _cost(it: Measurement, what: str) -> tuple[str, str]:
    return _seconds(it.median(f"{what} seconds")), _mib(it.median(f"{what} MiB"))


def _seconds(seconds: float) -> str:
    return f"{seconds:.{2 if seconds < 1 else 1}f} s"


def _mib(size: float) -> str:
    return f"{size:,.0f} MiB"


def _kib(it: Measurement) -> str:
    size: Any = it.figures["peak tile bytes"]
    return f"{size / 1024:.0f} KiB"
