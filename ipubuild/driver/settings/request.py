"""What a build is asked to do, with the names in the user's settings resolved against the graph."""

from dataclasses import dataclass
from pathlib import Path

from ipubuild.driver.catalog import recipe
from ipubuild.driver.settings.params import Settings
from ipubuild.driver.settings.plan_file import read_plan
from ipubuild.engine.encoding import decode
from ipubuild.ir.graph import Graph, Names, Node, Op
from ipubuild.planner.domain import IllegalPlanError, Pins, Restrictions, SearchDomain
from ipubuild.planner.notation import parse_decision, parse_forced
from ipubuild.planner.signature import planned_nodes
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.chip import Target


@dataclass(frozen=True)
class Request:
    name: str
    """For messages and for labels in the event log. It reaches no key."""
    tiles: int
    seed: int
    settings: Settings
    plan_file: Path | None = None
    finalists: int | None = None
    """In place of `search.finalists`. 0 means every program that the search priced."""

    @classmethod
    def of(cls, name: str, settings: Settings, plan_file: Path | None = None) -> "Request":
        """For a model of the parameters."""
        return cls(name, settings.model(name).tiles, settings.model(name).seed, settings, plan_file)

    @property
    def target(self) -> Target:
        target = self.settings.params.target
        return Target(self.tiles, target.prices, target.streamed_gemm)

    @property
    def domain(self) -> SearchDomain:
        search = self.settings.params.search
        return SearchDomain(self.target, search.weight_copies, search.pairing, search.attention, search.input_copies)

    def restrictions(self, graph: Graph, names: Names) -> tuple[Restrictions, dict[int, str]]:
        """The user's own decisions, and where each operator's were given. Diagnostics overrule a plan file."""
        fixed, places = read_plan(self.plan_file, graph, names) if self.plan_file else (Restrictions(), {})
        diagnostics = self.settings.params.diagnostics
        gemms = {names.nodes[index]: index for index, node in enumerate(graph.nodes) if node.op == Op.GEMM}
        if model := self.settings.models.get(self.name):
            attentions = {names.nodes[index] for index, node in enumerate(graph.nodes) if node.op == Op.ATTENTION}
            for name, precision in model.precisions.items():
                # In an imported model any node can be F32, which the importer checks, and attention can be F16.
                if not (model.kind == "onnx" and (precision == "f32" or (precision == "f16" and name in attentions))):
                    self._require_gemm(name, gemms, ("models", self.name, "precisions", name))
            for name in model.scales:
                self._require_gemm(name, gemms, ("models", self.name, "scales", name))
        forced = {}
        for name, text in diagnostics.gemm.items():
            if name in gemms or not self._is_for_another_model("gemm", name):
                place = self._require_gemm(name, gemms, ("diagnostics", "gemm", name))
                forced[gemms[name]], places[gemms[name]] = parse_forced(text), place
        planned = {names.nodes[node]: node for node in planned_nodes(graph)}
        for name, text in diagnostics.plan.items():
            if name in planned or not self._is_for_another_model("plan", name):
                place = self.settings.place("diagnostics", "plan", name)
                if name not in planned:
                    raise InputError(f"{place}: {self.name} has no operator named {name}; {suggestion(name, planned)}")
                forced[planned[name]], places[planned[name]] = (
                    _decisions(graph.nodes[planned[name]], text, place),
                    place,
                )
        strategies = {(node, n): route for (node, n), route in fixed.strategies.items() if node not in forced}
        return Restrictions(fixed.pins | forced, strategies, diagnostics.materialize, strict=not forced), places

    def _require_gemm(self, name: str, gemms: dict[str, int], keys: tuple[str, ...]) -> str:
        place = self.settings.place(*keys)
        if name not in gemms:
            raise InputError(f"{place}: {self.name} has no GEMM named {name}; {suggestion(name, gemms)}")
        return place

    def _is_for_another_model(self, section: str, name: str) -> bool:
        """A file's diagnostics serve all its models, while `--set` speaks of the one being built."""
        file = self.settings.file
        if not file or not self.settings.place("diagnostics", section, name).startswith(str(file.path)):
            return False
        others = [self.settings.models[other] for other in file.data.get("models") or () if other != self.name]
        if any(other.kind == "onnx" for other in others):
            return True  # Importing it only to learn its names could take a minute.
        random = (other.model_copy(update={"weights": None}) for other in others)
        models = (step(*arguments) for step, arguments in map(recipe, random))
        return any(name in decode(model.names.held.data).nodes for model in models if model.names.held)


def _decisions(node: Node, text: str, place: str) -> Pins:
    """`decision=value` words, with the names and the values of a plan file."""
    pins = {}
    for field, _, spelt in (word.partition("=") for word in text.split()):
        value = (
            int(spelt) if spelt.isdecimal() and len(spelt) < 10 else {"true": True, "false": False}.get(spelt, spelt)
        )
        try:
            key, decision = parse_decision(node, field, value)
        except ValueError as error:
            raise InputError(f"{place}: {field} {error}") from None
        if isinstance(key, int):
            raise InputError(f"{place}: {field} is a route, which only a plan file can force; leave it out")
        pins[key] = decision
    return pins


def refusal(error: IllegalPlanError, node: int, names: Names, places: dict[int, str]) -> InputError:
    """Say where the decision was made that a step refused."""
    return InputError(f"{places[node] + ': ' if node in places else ''}{names.nodes[node]}: {error}")
