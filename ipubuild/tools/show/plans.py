"""The views of the `plan` layer's steps. `reasons.py` puts them together for one operator."""

from ipubuild.planner.cost import Cost
from ipubuild.planner.notation import spell_decisions
from ipubuild.planner.ops.families import Plan
from ipubuild.planner.search.programs import Shortlist
from ipubuild.planner.search.regions import Options, RegionUse
from ipubuild.planner.search.trials import Trials
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.report import Facts, Report, Table


def decisions(plan: Plan) -> list[str]:
    """As `diagnostics.plan` takes them."""
    return [f"{name}={str(value).lower()}" for name, value in spell_decisions(plan, {}).items()]


def byte_facts(cost: Cost) -> Facts:
    return {"peak bytes": int(cost.peak_bytes), "resident": int(cost.resident_bytes), "rows": int(cost.row_bytes)}


def _priced(build: PastBuild, done: Done) -> int | None:
    trials = build.note(done, Trials)
    return len(trials.trials) if trials else None


def _name(build: PastBuild, done: Done, node: int) -> str:
    """A baked subgraph is searched apart, under numbers of its own."""
    return f"node {node}" if done.label.startswith(f"{build.model}/baked") else build.names[node]


def _candidates(build: PastBuild, done: Done) -> Facts:
    kept = build.load(done.result)
    budget = {"byte budget": build.argument(done, "budget_bytes")}
    return budget | {"priced": _priced(build, done), "kept": len(kept), "fewest cycles": int(kept[0].cost.cycles)}


def _candidate_tables(build: PastBuild, done: Done) -> Report:
    rows = [
        {"cycles": int(kept.cost.cycles), **byte_facts(kept.cost), "plan": " ".join(decisions(kept.plan))}
        for kept in build.load(done.result)
    ]
    return [Table.of("Candidates that were kept", rows)]


def _partition_tables(build: PastBuild, done: Done) -> Report:
    uses: tuple[RegionUse, ...] = build.load(done.result)
    rows = [
        {
            "region": number,
            "runs": use.iterations,
            "tries": build.load(use.region).tries,
            "nodes": " ".join(_name(build, done, node) for node in use.nodes),
        }
        for number, use in enumerate(uses)
    ]
    return [Table.of("Regions", rows)]


def _region(build: PastBuild, done: Done) -> Facts:
    found: Options = build.load(done.result)
    return {
        "priced": _priced(build, done),
        "options": len(found.options),
        "fewest cycles": int(min(option.cost.cycles for option in found.options)),
        "handed": str(found.handed.layout) if found.handed else "spread rows",
    }


def _region_tables(build: PastBuild, done: Done) -> Report:
    found: Options = build.load(done.result)
    prefix, _, number = done.label.rpartition("/region ")
    nodes = build.earlier_result("plan", f"{prefix}/partition", "partition", done)[int(number)].nodes
    options = [
        {"option": index, "cycles": int(cost.cycles), **byte_facts(cost)}
        | {"hands on": str(hands_on.layout) if hands_on else "spread rows"}
        for index, (_, cost, hands_on) in enumerate(found.options)
    ]
    names = [_name(build, done, nodes[node]) for node in found.nodes]
    choices = [dict(zip(names, option.plans, strict=True)) for option in found.options]
    return [Table.of("Options", options), _choices("option", choices)]


def _choices(noun: str, choices: list[dict[str, Plan]]) -> Table:
    rows = [
        {noun: number, "operator": name, "plan": " ".join(decisions(plan))}
        for number, plans in enumerate(choices)
        for name, plan in plans.items()
        if number == 0 or plan != choices[0][name]
    ]
    return Table.of(f"Plans of {noun} 0, then those that differ in the others", rows)


def _search(build: PastBuild, done: Done) -> Facts:
    shortlist: Shortlist = build.load(done.result)
    best = min((int(finalist.estimate) for finalist in shortlist.finalists), default=None)
    return {"priced": _priced(build, done), "finalists": len(shortlist.finalists), "best estimate": best}


def _search_tables(build: PastBuild, done: Done) -> Report:
    shortlist: Shortlist = build.load(done.result)
    scores = build.scores if done.position == (build.latest("plan", build.model, "search") or done).position else {}
    finalists = [
        {
            "finalist": number,
            "estimate": int(finalist.estimate),
            "kernels": int(finalist.compute_cycles),
            "exchanges": int(finalist.estimate - finalist.compute_cycles),
            "score": scores.get(number),
        }
        for number, finalist in enumerate(shortlist.finalists)
    ]
    choices = [
        {_name(build, done, node): plan for node, plan in build.load(finalist.plans).items()}
        for finalist in shortlist.finalists
    ]
    return [Table.of("Finalists", finalists), _choices("finalist", choices)]


VIEWS = {
    "candidates": View(_candidates, _candidate_tables),
    "partition": View(lambda build, done: {"regions": len(build.load(done.result))}, _partition_tables),
    "search_region": View(_region, _region_tables),
    "adapt_region": View(_region, _region_tables),
    "search": View(_search, _search_tables),
}
