"""The steps that read ONNX files. They import the optional libraries only when they run."""

import dataclasses
from pathlib import Path

from ipubuild.engine.step import step
from ipubuild.frontend.digests import Contents, HashedFile, contents_of, joint_digest
from ipubuild.frontend.extra import require_extra
from ipubuild.frontend.passes.loops import rolled
from ipubuild.frontend.passes.quantization import narrowed, tolerance_of
from ipubuild.frontend.size import require_room
from ipubuild.frontend.zoo.dense import Numerics
from ipubuild.ir.front import Front
from ipubuild.ir.model import Model, ModelRefs
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision


@step(layer="graph", local=True)
def import_onnx(
    numerics: Numerics, files: tuple[HashedFile, ...], shapes: dict[str, Shape], outputs: list[str]
) -> ModelRefs:
    """Read, recognize and partition, lower, find the loops, and then narrow the GEMMs."""
    require_extra(f"{files[0].path}: reading ONNX", "onnx", "onnxscript", "onnxruntime")
    with contents_of(files) as contents:
        model, reductions = _lowered(files, contents, shapes, outputs, Precision(numerics.wide))
        model = narrowed(rolled(model), numerics, keep=reductions)
        return dataclasses.replace(model, tolerance=tolerance_of(model.graph)).refs()


def _lowered(
    files: tuple[HashedFile, ...],
    contents: Contents,
    shapes: dict[str, Shape],
    outputs: list[str],
    precision: Precision,
) -> tuple[Model, set[str]]:
    from ipubuild.frontend.onnx.lowering import Lowering
    from ipubuild.frontend.onnx.partition import Partition
    from ipubuild.frontend.onnx.reader import read

    reading = read(Path(files[0].path), contents, shapes, outputs)
    partition = Partition([it.term for it in reading.outputs.values()], reading.reasons, exact=precision == "f32")
    for name, (_, dtype) in reading.outputs.items():
        if "int" in dtype:
            raise InputError(f"output {name} is {dtype}, and the chip has no integers; leave it out with `outputs`")
    require_room(sum(it.size for it in partition.terms if it.value is not None))
    lowering = Lowering(partition, reading.inputs, precision)
    for name, term in zip(reading.outputs, partition.outputs, strict=True):
        lowering.graph.output(name, lowering.value(term))
    host, dtypes = lowering.host, tuple(it.dtype for it in reading.outputs.values())
    front = Front(tuple(host.steps), host.constants, tuple(lowering.feeds), dtypes, joint_digest(files))
    return dataclasses.replace(lowering.graph.finish(), front=front), lowering.reductions


@step(layer="validate", local=True)
def expect_from_onnxruntime(
    files: tuple[HashedFile, ...], outputs: tuple[str, ...], calls: tuple[dict[str, Array], ...]
) -> tuple[tuple[Array, ...], ...]:
    """What the original file gives, by call."""
    from ipubuild.frontend.onnx.protobuf import for_runtime
    from ipubuild.frontend.onnx.runtime import RuntimeRefusalError, run_unoptimized

    with contents_of(files) as contents:
        model, external = for_runtime(Path(files[0].path), contents)
        try:
            return tuple(map(tuple, run_unoptimized(model, outputs, calls, external)))
        except RuntimeRefusalError as error:
            raise InputError(
                f"{files[0].path}: onnxruntime cannot run it, so there is no reference ({error})"
            ) from None
