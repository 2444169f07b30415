"""The steps that read ONNX files. They import the optional libraries only when they run."""

import dataclasses
from pathlib import Path

from ipubuild.arrays import Array
from ipubuild.engine.step import step
from ipubuild.errors import InputError
from ipubuild.graph.front import Front
from ipubuild.graph.model import Model, ModelRefs
from ipubuild.graph.views import Shape
from ipubuild.models.dense import Numerics
from ipubuild.models.digests import Contents, HashedFile, contents_of, joint_digest
from ipubuild.models.extra import require_extra
from ipubuild.models.loops import rolled
from ipubuild.models.narrowing import narrowed, tolerance_of
from ipubuild.models.size import require_room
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
    from ipubuild.models.onnx.lowering import Lowering
    from ipubuild.models.onnx.partition import Partition
    from ipubuild.models.onnx.reader import read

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
    from ipubuild.models.onnx.protobuf import for_runtime
    from ipubuild.models.onnx.runtime import RuntimeRefusalError, run_unoptimized

    with contents_of(files) as contents:
        model, external = for_runtime(Path(files[0].path), contents)
        try:
            return tuple(map(tuple, run_unoptimized(model, outputs, calls, external)))
        except RuntimeRefusalError as error:
            raise InputError(
                f"{files[0].path}: onnxruntime cannot run it, so there is no reference ({error})"
            ) from None
