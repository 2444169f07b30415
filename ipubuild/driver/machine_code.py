"""The wiring of the layers `kernels` and `codegen`, and of the code's share of `place`."""

from collections.abc import Sequence
from typing import Any

from ipubuild.backend.codegen.linker import generate, lay_out_code
from ipubuild.driver.planning import Planning
from ipubuild.driver.records import LaidOut, Linked, Placed
from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.ir.machine_code import MachineCode
from ipubuild.kernels.catalog import assembler_of

Kernels = dict[Variant, Ref[Code]]


def assemble_kernels(run: Run, name: str, finalists: Sequence[Linked]) -> Kernels:
    def assemble(variant: Variant) -> Ref[Code]:
        return run.cached(assembler_of(variant), f"{name}/{variant.label}")(variant)

    variants = list(dict.fromkeys(variant for linked in finalists for variant in linked.variants))
    return dict(zip(variants, run.map(assemble, variants), strict=True))


def lay_out(run: Run, planning: Planning, linked: Linked, kernels: Kernels) -> LaidOut:
    own = tuple(kernels[variant] for variant in linked.variants)
    return LaidOut(*run.load(run.call(lay_out_code, *_program(planning, linked), own, label=f"{linked.label}/code")))


def generate_code(run: Run, planning: Planning, placed: Placed, name: str) -> Ref[MachineCode]:
    return run.call(generate, *_program(planning, placed.linked), placed.code.layout, placed.placement, label=name)


def _program(planning: Planning, linked: Linked) -> tuple[Any, ...]:
    return planning.graph, planning.numbering.outputs, linked.finalist.program_plan, linked.program
