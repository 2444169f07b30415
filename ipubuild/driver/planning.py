"""The `plan` layer's wiring: plan sets for each operator, then the search, with less memory each time it must."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ipubuild.backend.place.placement import Misfit
from ipubuild.driver.misfit import explain_impossible, explain_misfit
from ipubuild.driver.settings.request import Request, refusal
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Graph
from ipubuild.ir.model import ModelRefs
from ipubuild.planner.domain import IllegalPlanError, Pins, Restrictions, signatures
from ipubuild.planner.ops.families import follows_operands
from ipubuild.planner.search.baked import pins_for, standing_alone
from ipubuild.planner.search.budget import BUDGETS_BYTES, SPARE_STEP_BYTES, least_crowding
from ipubuild.planner.search.candidates import offer_plans
from ipubuild.planner.search.programs import Finalist, Overflow, Shortlist, search
from ipubuild.support.errors import InputError


class Planning:
    def __init__(self, run: Run, model: ModelRefs, request: Request) -> None:
        self._run, self._baked, self._request = run, model.baked, request
        self.graph, self.names = run.load(model.graph), run.load(model.names)
        self._restrictions, self._places = request.restrictions(self.graph, self.names)
        self.misfit: Misfit | Overflow | None = None
        """The best explanation so far of why nothing fits. Placement's overrules the search's."""

    def shortlists(self) -> Iterator[tuple[Finalist, ...]]:
        """Finalists, then leaner ones for as long as more are asked for."""
        name, least = self._request.name, least_crowding(self.graph, self._request.tiles)
        if least.excess_bytes > 0:
            raise InputError(explain_impossible(name, least, self.names))
        cuts: Counter[int] = Counter()  # By node: how often its memory budget has been cut.
        spare_bytes, finalists = 0, self._request.finalists
        if finalists is None:
            finalists = self._request.settings.params.search.finalists
        while True:
            fixed = self._with_baked_plans(max(cuts.values(), default=0))
            shortlist = self._search(self.graph, fixed, cuts, spare_bytes, finalists)
            if shortlist.overflow is None:
                yield shortlist.finalists
                spare_bytes += SPARE_STEP_BYTES
                continue
            self.misfit = self.misfit if spare_bytes else shortlist.overflow
            if not (culprits := [it for it in shortlist.overflow.culprits if cuts[it] + 1 < len(BUDGETS_BYTES)]):
                break
            cuts.update(culprits)
        assert self.misfit
        restricted = bool(self._places) or self._request.domain.attention != "auto"
        raise InputError(explain_misfit(name, self.misfit, self.names, restricted=restricted))

    def _with_baked_plans(self, cuts: int) -> Restrictions:
        pins: dict[int, Pins] = {}
        for region in self._baked:
            graph, spare_bytes = standing_alone(region), BUDGETS_BYTES[0] - BUDGETS_BYTES[cuts]
            all_cut = Counter(dict.fromkeys(range(len(graph.nodes)), cuts))
            for finalist in self._search(graph, Restrictions(), all_cut, spare_bytes, 1).finalists:
                pins |= pins_for(region, self._run.load(finalist.plans))
        return dataclasses.replace(self._restrictions, pins=pins | self._restrictions.pins)

    def _search(
        self, graph: Graph, fixed: Restrictions, cuts: Counter[int], spare_bytes: int, finalists: int
    ) -> Shortlist:
        run, domain, operators = self._run, self._request.domain, signatures(graph)
        name = self._request.name if graph is self.graph else f"{self._request.name}/baked"

        def offers(wanted: tuple[int, int]) -> tuple[int, Ref[Any]]:
            node, budget_bytes = wanted
            label, pins = f"{name}/{self.names.nodes[node] if graph is self.graph else node}", fixed.pins.get(node, {})
            try:
                return node, run.call(offer_plans, operators[node], domain, pins, budget_bytes, label=label)
            except IllegalPlanError as error:
                raise refusal(error, node, self.names, self._places) from None

        priced = [node for node, it in operators.items() if not follows_operands(it.op)]
        sets = run.map(offers, [(node, it) for node in priced for it in BUDGETS_BYTES[: cuts[node] + 1]])
        try:
            return run.load(
                run.call(search, graph, domain, fixed, tuple(dict.fromkeys(sets)), spare_bytes, finalists, label=name)
            )
        except IllegalPlanError as error:
            raise refusal(error, error.node, self.names, self._places) from None
