"""The `plan` layer's wiring: candidates for each operator, options for each region, then whole programs."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator

from ipubuild.driver.failure import explain_failure, explain_impossible
from ipubuild.driver.settings.request import Request, refusal
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.graph import Graph, Names
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.placement import PlacementFailure
from ipubuild.planner.canonical import canonical
from ipubuild.planner.domain import IllegalPlanError, Pins, Restrictions
from ipubuild.planner.fusion import sites
from ipubuild.planner.ops.elementwise import Resident
from ipubuild.planner.ops.families import GENERATORS
from ipubuild.planner.search.baked import standing_alone
from ipubuild.planner.search.budget import BUDGETS_BYTES, SPARE_STEP_BYTES, least_peak, minor_gemms
from ipubuild.planner.search.candidates import Candidate, candidates
from ipubuild.planner.search.programs import Finalist, Overflow, Shortlist, search
from ipubuild.planner.search.regions import Options, RegionUse, adapt_region, partition, search_region
from ipubuild.support.errors import InputError


class Planning:
    def __init__(self, run: Run, model: ModelRefs, request: Request) -> None:
        self._run, self._baked, self._request = run, model.baked, request
        self.graph, self.numbering = canonical(run.load(model.graph))
        names = run.load(model.names)
        self.names = Names(tuple(names.nodes[node] for node in self.numbering.nodes), ())
        self._restrictions, self._places = request.restrictions(self.graph, self.names)
        self.failure: PlacementFailure | Overflow | None = None
        """The best explanation so far of why nothing fits. Placement's overrules the search's."""

    def shortlists(self) -> Iterator[tuple[Finalist, ...]]:
        """Finalists, then leaner ones for as long as more are asked for."""
        name, least = self._request.name, least_peak(self.graph, self._request.tiles)
        if least.excess_bytes > 0:
            raise InputError(explain_impossible(name, least, self.graph, self.names))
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
            self.failure = self.failure if spare_bytes else shortlist.overflow
            if not (culprits := [node for node in shortlist.overflow.culprits if cuts[node] + 1 < len(BUDGETS_BYTES)]):
                break
            cuts.update(culprits)
        assert self.failure
        restricted = bool(self._places) or self._request.domain.attention != "auto"
        raise InputError(explain_failure(name, self.failure, self.graph, self.names, restricted=restricted))

    def _with_baked_plans(self, cuts: int) -> Restrictions:
        pins: dict[int, Pins] = {}
        planned = {node: index for index, node in enumerate(self.numbering.nodes)}
        for region in self._baked:
            (graph, numbering), spare_bytes = canonical(standing_alone(region)), BUDGETS_BYTES[0] - BUDGETS_BYTES[cuts]
            all_cut = Counter(dict.fromkeys(range(len(graph.nodes)), cuts))
            for finalist in self._search(graph, Restrictions(), all_cut, spare_bytes, 1).finalists:
                for node, plan in self._run.load(finalist.plans).items():
                    if (became := region.nodes[numbering.nodes[node]]) in planned:
                        pins[planned[became]] = vars(plan)
        return dataclasses.replace(self._restrictions, pins=pins | self._restrictions.pins)

    def _search(
        self, graph: Graph, fixed: Restrictions, cuts: Counter[int], spare_bytes: int, finalists: int
    ) -> Shortlist:
        run, domain = self._run, self._request.domain
        operators = {node: site.signature for node, site in sites(graph, domain.target).items()}
        name = self._request.name if graph is self.graph else f"{self._request.name}/baked"
        minor = minor_gemms(graph, domain.tile_count)

        def price_alone(wanted: tuple[int, int]) -> tuple[int, Ref[tuple[Candidate, ...]]]:
            node, budget_bytes = wanted
            label, pins = f"{name}/{self.names.nodes[node] if graph is self.graph else node}", fixed.pins.get(node, {})
            own = dataclasses.replace(domain, brief=node in minor and not cuts[node])
            with self._naming(lambda _: node):
                return node, run.call(candidates, operators[node], own, pins, budget_bytes, label=label)

        priced = [node for node, signature in operators.items() if GENERATORS[signature.family].priced_alone]
        budgets = [(node, budget_bytes) for node in priced for budget_bytes in BUDGETS_BYTES[: cuts[node] + 1]]
        problem = graph, domain, fixed, tuple(dict.fromkeys(run.map(price_alone, budgets)))
        uses = run.load(run.call(partition, *problem, spare_bytes, label=f"{name}/partition"))
        searched = self._search_regions(uses, name)
        with self._naming(lambda node: node):
            return run.load(run.call(search, *problem, uses, searched, spare_bytes, finalists, label=name))

    def _search_regions(self, uses: tuple[RegionUse, ...], name: str) -> tuple[tuple[Ref[Options], ...], ...]:
        """Each region with its arguments in spread rows, then with each other layout that it may be handed."""
        run = self._run

        def in_rows(number: int) -> Ref[Options]:
            with self._naming(uses[number].nodes.__getitem__):
                return run.call(search_region, uses[number].region, label=f"{name}/region {number}")

        def adapted(wanted: tuple[int, Resident]) -> Ref[Options]:
            number, layout = wanted
            return run.call(adapt_region, uses[number].region, first[number], layout, label=f"{name}/region {number}")

        first = run.map(in_rows, range(len(uses)))
        followers = [number for number, use in enumerate(uses) if use.follows]
        handed = [(number, layout) for number in followers for layout in run.load(first[number - 1]).layouts]
        searched = [[options] for options in first]
        for (number, _), options in zip(handed, run.map(adapted, handed), strict=True):
            searched[number].append(options)
        return tuple(map(tuple, searched))

    @contextlib.contextmanager
    def _naming(self, in_graph: Callable[[int], int]) -> Iterator[None]:
        """Steps know no names, so say which operator a refusal is about, and where its decision was made."""
        try:
            yield
        except IllegalPlanError as error:
            raise refusal(error, in_graph(error.node or 0), self.names, self._places) from None
