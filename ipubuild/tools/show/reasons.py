"""Why this plan? Every plan that the search priced for one operator, with the furthest point that it reached.

A plan is priced alone, then beside its neighbours in a region or in the whole program, and last as part of a finalist.
"""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ipubuild.planner.ops.families import Plan
from ipubuild.planner.search.candidates import Candidate
from ipubuild.planner.search.programs import Finalist
from ipubuild.planner.search.trials import Trial, Trials
from ipubuild.tools.show.past import Done, PastBuild
from ipubuild.tools.show.plans import byte_facts, decisions
from ipubuild.tools.show.report import Facts, Report, Table


class _Context(NamedTuple):
    """One search that had the operator in it."""

    name: str
    trials: Trials
    position: int

    def having(self, plan: Plan) -> list[int]:
        plans = self.trials.plans
        number = plans.index(plan) if plan in plans else -1
        return list(np.flatnonzero(self.trials.chosen[:, self.position] == number).tolist())

    def rank(self, trial: int) -> tuple[int, int]:
        return self.trials.trials[trial].excess_bytes, self.trials.trials[trial].cost.cycles

    def other_changes(self, trial: int, other: int) -> int:
        return int(np.delete(self.trials.chosen[trial] != self.trials.chosen[other], self.position).sum())


def operator_labels(build: PastBuild) -> dict[str, int]:
    """The node of each operator that has a plan. Empty unless the search gave finalists."""
    return {f"{build.model}/{build.names[node]}": node for node in _leading_plans(build)}


def chosen_plans(build: PastBuild) -> Report:
    plans = _leading_plans(build)
    rows = [
        {"label": label, "plan": " ".join(decisions(plans[node]))} for label, node in operator_labels(build).items()
    ]
    return [Table.of("Chosen plans. An operator's label shows why", rows)]


def why_this_plan(build: PastBuild, node: int) -> Report:
    inquiry, name = _Inquiry(build, node), build.names[node]
    plans = inquiry.plans()
    rows = [{"plan": number, **inquiry.facts(plan)} for number, plan in enumerate(plans)]
    chosen = decisions(inquiry.chosen)
    for row, plan in zip(rows, plans, strict=True):
        row["differs by"] = " ".join(word for word in decisions(plan) if word not in chosen)
        row["outcome"] = inquiry.outcome(plan, plans)
    forcing = [
        {"plan": number, "option": "--set " + shlex.quote(f"diagnostics.plan.{name}={' '.join(decisions(plan))}")}
        for number, plan in enumerate(plans)
    ]
    priced = ", with the modelled cycles and bytes of the operator alone" * bool(inquiry.alone)
    return [
        Table.of(f"Plans for {name}{priced}", rows),
        Table.of(f"To force one, add its option to `ipubuild build {build.model}`", forcing),
    ]


def _last_search(build: PastBuild) -> Done | None:
    return build.latest("plan", build.model, "search")


def _finalists(build: PastBuild) -> tuple[Finalist, ...]:
    search = _last_search(build)
    return tuple(build.load(search.result).finalists) if search else ()


def _leading_plans(build: PastBuild) -> dict[int, Plan]:
    finalists = _finalists(build)
    return build.load(finalists[build.leader].plans) if finalists else {}


def _contexts(build: PastBuild, node: int) -> Iterator[_Context]:
    """The whole program first, since it has the last word."""
    search = _last_search(build)
    assert search
    if whole := build.note(search, Trials):
        yield _Context("the program", whole, whole.nodes.index(node))
    for number, use in enumerate(build.argument(search, "uses")):
        used, label = build.argument(search, "searched")[number], f"{build.model}/region {number}"
        steps = {done.result: done for done in build.steps if done.label == label}
        for trials in (build.note(steps[result], Trials) for result in used if node in use.nodes):
            if trials and use.nodes.index(node) in trials.nodes:
                yield _Context(f"region {number}", trials, trials.nodes.index(use.nodes.index(node)))


class _Inquiry:
    def __init__(self, build: PastBuild, node: int) -> None:
        self._build, self._contexts = build, list(_contexts(build, node))
        self._in_finalists = [build.load(finalist.plans)[node] for finalist in _finalists(build)]
        self.chosen = self._in_finalists[build.leader]
        self.alone: dict[Plan, Trial] = {}
        self._kept: dict[Plan, Candidate] = {}
        for done in build.labelled("plan", f"{build.model}/{build.names[node]}", "candidates"):
            self._kept |= {kept.plan: kept for kept in build.load(done.result)}
            if trials := build.note(done, Trials):
                self.alone |= zip(trials.plans, trials.trials, strict=True)

    def plans(self) -> list[Plan]:
        """The chosen one, then the others by their cycles alone."""
        tried = (
            context.trials.plans[number]
            for context in self._contexts
            for number in np.unique(context.trials.chosen[:, context.position])
        )
        return list(dict.fromkeys([self.chosen, *sorted(self.alone, key=lambda plan: self.alone[plan].cost), *tried]))

    def facts(self, plan: Plan) -> Facts:
        if plan not in self.alone:
            return {}
        cost, kernels, _ = self.alone[plan]
        cycles = {"cycles": int(cost.cycles), "kernels": int(kernels), "exchanges": int(cost.cycles - kernels)}
        return cycles | byte_facts(cost)

    def outcome(self, plan: Plan, plans: list[Plan]) -> str:
        if plan == self.chosen:
            return "chosen"
        if plan in self._in_finalists:
            return self._as_finalist(plan)
        for context in self._contexts:
            if context.having(plan):
                return self._beside_neighbours(context, plan)
        cost = self.alone[plan].cost
        if plan not in self._kept:
            better = (other for other in self._kept if self._kept[other].cost.dominates(cost))
            closest = max(better, key=lambda other: self._kept[other].cost)
            return f"dropped: plan {plans.index(closest)} is no slower and no larger"
        if self.chosen not in self.alone:
            return "never tried beside its neighbours"
        return f"never tried beside its neighbours; alone it {_against(self.alone[plan], self.alone[self.chosen])}"

    def _as_finalist(self, plan: Plan) -> str:
        build, finalists = self._build, _finalists(self._build)
        having = [number for number, own in enumerate(self._in_finalists) if own == plan]
        number = min(having, key=lambda number: build.scores.get(number, np.inf))
        rival, leader = finalists[number], finalists[build.leader]
        kernels = rival.compute_cycles - leader.compute_cycles
        if number in build.scores:
            return f"finalist {number} scored {_split(build.scores[number] - build.scores[build.leader], kernels)}"
        estimated = f"finalist {number} was estimated at {_split(rival.estimate - leader.estimate, kernels)}"
        if not build.scores:
            return estimated
        placed = build.latest("place", f"{build.model}/{number}", "place")
        failed = placed and isinstance(build.load(placed.result), tuple)
        return f"{estimated}, and {'could not be placed' if failed else 'its lower bound passed the best score'}"

    def _beside_neighbours(self, context: _Context, plan: Plan) -> str:
        """Its best trial, against the most alike one with the chosen plan."""
        own, trials = min(context.having(plan), key=context.rank), context.trials.trials
        if trials[own].excess_bytes:
            return f"{context.name} does not fit with it: a tile lacks {trials[own].excess_bytes:,} bytes"
        rivals = [trial for trial in context.having(self.chosen) if not trials[trial].excess_bytes]
        if not rivals:
            return f"{context.name} takes {trials[own].cost.cycles:,} cycles with it, and the search moved on"
        other = min(rivals, key=lambda trial: (context.other_changes(own, trial), context.rank(trial)))
        if context.rank(own) <= context.rank(other):
            other = min(rivals, key=context.rank)
        found = f"with it, {context.name} {_against(trials[own], trials[other])}"
        if changes := context.other_changes(own, other):
            found += f"; {changes} other {'plan differs' if changes == 1 else 'plans differ'} too"
        if context.rank(own) < context.rank(other):
            found += "; it was passed over when programs were put together"
        return found


def _against(trial: Trial, other: Trial) -> str:
    cycles = _split(trial.cost.cycles - other.cost.cycles, trial.compute_cycles - other.compute_cycles)
    return f"takes {cycles} and {trial.cost.total_bytes - other.cost.total_bytes:+,} bytes"


def _split(cycles: int, kernel_cycles: int) -> str:
    return f"{cycles:+,} cycles (kernels {kernel_cycles:+,}, exchanges {cycles - kernel_cycles:+,})"
