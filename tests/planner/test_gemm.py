import random

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder, InputError, Random
from ipubuild.ir.graph import Op, TensorType
from ipubuild.ir.layout.layout import Sharing
from ipubuild.ir.package.container import unpack
from ipubuild.planner.domain import IllegalPlanError, SearchDomain
from ipubuild.planner.notation import spell_decisions
from ipubuild.planner.ops.gemm_bounds import bounds_of, cells_of
from ipubuild.planner.ops.gemm_plan import FLAT, GemmPlan, Grid, Memory, Orientation, Owners, problem_of, require_legal
from ipubuild.planner.search.candidates import candidates
from ipubuild.planner.signature import Operand, Signature
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision

TILES = 31


def random_plan(rng, signature, domain):
    while True:
        plan = GemmPlan(
            rng.choice(list(Orientation)),
            Grid(*(rng.randint(1, 4) for _ in range(3))),
            rng.randint(1, 2),
            "".join(rng.sample("mnk", 3)),
            rng.choice([1, 1, 2, 3]),
            rng.choice(list(Sharing)),
            rng.choice(list(Sharing)),
            rng.choice(list(Memory)),
            rng.choice([FLAT, Owners(rng.randint(1, 3), rng.randint(1, 2))]),
            rng.randint(0, 2),
            rng.random() < 0.5,
        )
        try:
            require_legal(plan, problem_of(signature, plan.orientation), domain)
        except IllegalPlanError:
            continue
        return plan


def random_signature(rng, origins):
    precision, batch = rng.choice(list(Precision)), rng.choice([(), (3,)])
    rows, depth, columns = rng.randint(20, 90), rng.randint(100, 300), rng.randint(20, 90)
    scale = -6 * (precision is Precision.FP8)
    shapes = (*batch, rows, depth), (*rng.choice([(), batch]), depth, columns)
    operands = tuple(Operand(TensorType(shape, precision, scale), rng.choice(origins)) for shape in shapes)
    return Signature(Op.GEMM, operands, TensorType((*batch, rows, columns), Precision.F16 if scale else precision))


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_is_never_above_the_price(seed):
    rng = random.Random(seed)
    signature, domain = (
        random_signature(rng, [Op.INPUT, Op.WEIGHT, Op.ARGUMENT]),
        SearchDomain(Target(TILES, streamed_gemm=seed % 3 == 0), None, seed % 2 == 0),
    )
    plan = random_plan(rng, signature, domain)
    (candidate,) = candidates(signature, domain, vars(plan), 0)
    problem = problem_of(signature, plan.orientation)
    bounds = bounds_of(plan, cells_of(plan, np.array([[*plan.grid, plan.batch]]), problem, domain), problem, domain)
    assert candidate.plan == plan
    assert 0 < bounds.cost.cycles[0] <= candidate.cost.cycles


@pytest.mark.parametrize("seed", range(25))
def test_any_legal_plan_computes_the_product(seed, tmp_path):
    rng, graph = random.Random(seed), GraphBuilder()
    signature = random_signature(rng, [Op.INPUT])
    (left, precision, scale), right = signature.operands[0].type, signature.operands[1].type.shape
    x = graph.input("x", left, precision, scale=scale)
    graph.output(
        "y", graph.gemm(x, graph.weight("w", Random(right[-2] ** -0.5), precision, right, scale=scale), "product")
    )
    decisions = spell_decisions(random_plan(rng, signature, SearchDomain(Target(TILES))), {})
    lines = "".join(f"    {name}: {value}\n" for name, value in decisions.items())
    (tmp_path / "plan.yaml").write_text(f"format: 1\noperators:\n  product:\n{lines}")
    package = ipubuild.compile(graph.finish(), TILES, plan=tmp_path / "plan.yaml", settings={"schedule.effort": "fast"})
    assert lines.lower() in package.plan
    assert package.validate(settings={"validate.absolute": 0.01, "validate.relative": 0.01})["passed"]


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        ("5x5x1", "needs 25 tiles, but there are 24"),
        ("1x22x1", "cuts the columns 22 ways, but they make 21 groups of 16"),
        ("1x1x14", "cuts the contraction 14 ways, but it makes 13 panels"),
        ("2x2x2/2x2", "has 4 owners for a block, but only 2 tiles"),
        ("1x11x2/1x3", "owners"),
        ("swapped 1x4x1", "cuts the columns 4 ways, but they make 3 groups"),
        ("2x2", "write it like"),
        ("2x2x2 stage=0", "write it like"),
    ],
)
def test_an_illegal_forced_plan_names_its_constraint(workspace, plan, complaint):
    message = workspace.build("--set", f"diagnostics.gemm.up={plan}").refusal
    assert complaint in message
    assert message.startswith(f"--set diagnostics.gemm.up={plan}: ")


def test_an_fp8_partition_may_not_be_empty():
    graph = GraphBuilder()
    graph.output("y", graph.gemm(graph.input("x", (8, 48), "fp8"), graph.input("z", (48, 16), "fp8"), "product"))
    with pytest.raises(InputError, match="contraction 3 ways, but it makes 2 panels"):
        ipubuild.compile(graph.finish(), 4, settings={"diagnostics.gemm.product": "1x1x3"})


def test_a_forced_plan_is_what_runs(workspace):
    built = workspace.build("--set", "diagnostics.gemm.down=2x3x4/2x2 std stage=1", "--set", "search.pairing=false")
    down = workspace.run("inspect", workspace.package, "--json").json["operators"][-1]["plan"]
    assert (down["grid"], down["owners"], down["stage"], down["rotated"]) == ("2x3x4", "2x2", 1, False)
    assert len(built.json["horizons"]) >= 4
    workspace.run("export", workspace.package, "--snapshot", "phases.json")
    assert "Paired64" not in (workspace.folder / "phases.json").read_text()
    assert workspace.validate().json["passed"]


def test_weight_copies_caps_what_stays_on_the_chip(workspace):
    padded_bytes = 2 * 208 * 336 * 2
    assert workspace.build().json["host_bytes"]["weights"] == padded_bytes
    forced = "--set", "diagnostics.gemm.up=3x7x1"
    assert (
        workspace.build(*forced, "--set", "search.weight_copies=2").json["host_bytes"]["weights"] <= 1.5 * padded_bytes
    )
    assert (
        workspace.build(*forced, "--set", "search.weight_copies=null").json["host_bytes"]["weights"] >= 2 * padded_bytes
    )


@pytest.mark.parametrize(
    ("plan", "price_list", "kernels"),
    [
        ("grid: 2x2x2, memory: std", "own", {"gemm_streamed", "sum_interleaved"}),
        ("grid: 3x2x2, memory: std, owners: 2x1", "own", {"gemm_interleaved", "sum_interleaved"}),
        ("grid: 2x2x2, memory: standard", "own", {"gemm_standard", "sum"}),
        ("grid: 2x2x2, memory: std", "peer", {"gemm_interleaved", "sum"}),
    ],
)
def test_the_faster_kernels_are_taken_only_where_they_are_allowed(plan, price_list, kernels, tmp_path):
    """A third of the rows is 17 on one tile, which is too few to stream."""
    graph = GraphBuilder()
    graph.output(
        "y", graph.gemm(graph.input("x", (53, 96)), graph.weight("w", Random(0.1), "f16", (96, 64)), "product")
    )
    (tmp_path / "plan.yaml").write_text(f"format: 1\noperators:\n  product: {{orientation: normal, {plan}}}\n")
    settings = {"target.prices": price_list, "target.streamed_gemm": True}
    package = ipubuild.compile(graph.finish(), 12, plan=tmp_path / "plan.yaml", settings=settings)
    package.save(tmp_path / "product.ipupkg")
    steps = unpack((tmp_path / "product.ipupkg").read_bytes(), "the package").calls
    names = {batch.calls.variant.name for step in steps for batch in step.batches}
    assert {name for name in names if name.startswith(("gemm", "sum"))} == kernels
    assert package.validate()["passed"]
