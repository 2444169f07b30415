"""A GEMM's plan: its decisions, and the problem that they are about. Everything else is derived from them."""

import dataclasses
import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

from ipubuild.ir import views
from ipubuild.ir.graph import Op
from ipubuild.ir.kernels import Variant
from ipubuild.ir.layout.layout import Sharing
from ipubuild.ir.views import Move
from ipubuild.kernels import prices
from ipubuild.planner.domain import IllegalPlanError, SearchDomain
from ipubuild.planner.signature import Signature
from ipubuild.support.arrays import ceil_div
from ipubuild.target.chip import Target
from ipubuild.target.precision import Precision

COLUMN_GRAIN = 16


class Orientation(enum.StrEnum):
    NORMAL = "normal"
    SWAPPED = "swapped"
    """Computes the transpose, so that the right operand is the one streamed."""


class Memory(enum.StrEnum):
    """The memory class of weights at rest, and of the right operand when the kernel reads it."""

    INTERLEAVED = "interleaved"
    STD = "std"
    """Stored in standard memory, received into interleaved."""
    STANDARD = "standard"


class Grid(NamedTuple):
    """How many ways the kernel's rows, columns and contraction are cut. Each cell is one tile."""

    rows: int
    columns: int
    contraction: int

    def __str__(self) -> str:
        return "x".join(map(str, self))


class Owners(NamedTuple):
    """The tiles that sum a block's partials, by row slices and column slices. Zeros mean flat slices."""

    rows: int = 0
    columns: int = 0

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}" if self.rows else "flat"


FLAT = Owners()
ONE_TILE = Grid(1, 1, 1)


@dataclass(frozen=True)
class GemmPlan:
    orientation: Orientation
    grid: Grid
    batch: int = 1
    """How many ways the matrices of a batch are cut."""
    numbering: str = "nmk"
    """The grid's axes (m rows, n columns, k contraction), from the one along which tile numbers run fastest."""
    rounds: int = 1
    """Each tile's contraction is fetched and multiplied in this many blocks."""
    weights: Sharing = Sharing.SLICES
    inputs: Sharing = Sharing.SLICES
    """How the tiles that need the same block of a weight, or of an input, hold it until it is used."""
    memory: Memory = Memory.STD
    owners: Owners = FLAT
    stage: int = 0
    """The partials that an owner receives per exchange; 0 means all."""
    rotated: bool = True
    """Whether each owner starts with the partial after its own, instead of with the first."""

    @property
    def output_stationary(self) -> bool:
        return self.grid.contraction == 1

    def variant(self, problem: "Problem") -> Variant:
        standard = self.memory is Memory.STANDARD
        return dataclasses.replace(problem.variant, name="gemm_standard") if standard else problem.variant

    def streamed_variant(self, problem: "Problem", target: Target) -> Variant | None:
        """The faster kernel that it takes if all its calls are legal for that."""
        if not target.streamed_gemm:
            return None
        return self._faster(dataclasses.replace(problem.variant, name="gemm_streamed"), target)

    def summing(self, problem: "Problem", target: Target) -> Variant:
        plain = Variant("sum", problem.variant.result, problem.variant.result)
        return self._faster(dataclasses.replace(plain, name="sum_interleaved"), target) or plain

    def _faster(self, variant: Variant, target: Target) -> Variant | None:
        """The faster kernels take more of interleaved memory, so a plan for standard memory does without them."""
        is_usable = variant.kernel.takes(variant) and prices.has_kernel(target, variant)
        return variant if is_usable and self.memory is not Memory.STANDARD else None

    def sharing(self, origin: str) -> Sharing:
        return {Op.WEIGHT: self.weights, Op.INPUT: self.inputs}.get(origin, Sharing.SLICES)


class Factor(NamedTuple):
    """One side of the product: an operand, and the moves that make it a stack of matrices."""

    operand: int
    origin: str
    moves: tuple[Move, ...]
    source: int | None = None
    """The buffer that holds it, if the GEMM is a part of a larger operator that made it."""


class Problem(NamedTuple):
    """A GEMM as the kernel sees it: `matrices` products of [rows, depth] by [depth, columns]."""

    matrices: int
    rows: int
    depth: int
    columns: int
    variant: Variant
    left: Factor
    right: Factor
    result_moves: tuple[Move, ...]

    @property
    def precision(self) -> Precision:
        return self.variant.precision

    @property
    def grains(self) -> Grid:
        """The most ways that each axis can be cut."""
        depth = ceil_div(self.depth, self.precision.contraction_grain)
        return Grid(self.rows, ceil_div(self.columns, COLUMN_GRAIN), depth)


def problem_of(signature: Signature, orientation: Orientation) -> Problem:
    left, right = signature.operands
    *batch, rows, columns = signature.result.shape
    matrices, depth = math.prod(batch), left.type.shape[-1]
    moves: list[tuple[Move, ...]] = [(views.broadcast((*batch, *side.type.shape[-2:])),) for side in (left, right)]
    if math.prod(right.type.shape[:-2]) == 1:  # One right matrix serves all: the batch is just more rows.
        matrices, rows, moves = 1, matrices * rows, [(), ()]
    shapes = (matrices, rows, depth), (matrices, depth, columns)
    factors = [Factor(i, side.origin, (*moves[i], views.reshape(shapes[i]))) for i, side in enumerate((left, right))]
    variant = Variant(
        "gemm_interleaved", left.type.precision, signature.result.precision, left.type.scale + right.type.scale
    )
    back = (views.reshape(signature.result.shape),)
    if orientation is Orientation.NORMAL:
        return Problem(matrices, rows, depth, columns, variant, factors[0], factors[1], back)
    flipped = [side._replace(moves=(*side.moves, views.transpose(shapes[side.operand], (0, 2, 1)))) for side in factors]
    turn = views.transpose((matrices, columns, rows), (0, 2, 1))
    return Problem(matrices, columns, depth, rows, variant, flipped[1], flipped[0], (turn, *back))


def require_legal(plan: GemmPlan, problem: Problem, domain: SearchDomain) -> None:
    """Refuse a plan that breaks a constraint, and say which."""
    grid, most, owners = plan.grid, problem.grains, plan.owners
    limits = [
        (plan.batch * math.prod(grid), domain.tile_count, "needs {} tiles, but there are {}"),
        (plan.batch, problem.matrices, "cuts the batch {} ways, but it has {} matrices"),
        (grid.rows, most.rows, "cuts the rows {} ways, but there are {}"),
        (grid.columns, most.columns, "cuts the columns {} ways, but they make {} groups of 16"),
        (grid.contraction, most.contraction, "cuts the contraction {} ways, but it makes {} panels"),
        (plan.rounds, most.contraction // grid.contraction, "takes {} rounds, but a tile has {} panels"),
        (math.prod(owners), grid.contraction, "has {} owners for a block, but only {} tiles hold its partials"),
        (owners.rows, ceil_div(most.rows, grid.rows), "has {} row owners, but a block has {} rows"),
        (owners.columns, ceil_div(most.columns, grid.columns), "has {} column owners, but a block has {} groups of 16"),
    ]
    for factor, copies in ((problem.left, grid.columns), (problem.right, grid.rows)):
        if factor.origin == Op.WEIGHT and plan.weights is Sharing.COPIES and domain.weight_copies:
            limits.append((copies, domain.weight_copies, "keeps {} copies, but search.weight_copies is {}"))
    batch = f" with batch {plan.batch}" if plan.batch > 1 else ""
    for amount, limit, complaint in limits:
        if amount > limit:
            raise IllegalPlanError(f"the plan {grid}{batch} {complaint.format(amount, limit)}; choose a smaller number")
