"""The steps that read ONNX files. They import the optional libraries only when they run."""

import dataclasses
from pathlib import Path

from ipubuild.engine.step import step
from ipubuild.frontend.digests import HashedFile, contents_of, joint_digest
from ipubuild.frontend.draft import Draft
from ipubuild.frontend.extra import require_extra
from ipubuild.frontend.passes.pipeline import prepared
from ipubuild.frontend.passes.quantization import Numerics
from ipubuild.ir.model import ModelRefs, Output, Source, Tolerance
from ipubuild.ir.views import Shape
from ipubuild.support.arrays import Array
from ipubuild.support.errors import InputError
from ipubuild.target.precision import Precision


@step(layer="graph", local=True)
def import_onnx(
    numerics: Numerics,
    files: tuple[HashedFile, ...],
    shapes: dict[str, Shape],
    outputs: list[str],
    state: str | dict[str, str],
) -> ModelRefs:
    require_extra(f"{files[0].path}: reading ONNX", "onnx", "onnxscript", "onnxruntime")
    from ipubuild.frontend.onnx.reader import read

    with contents_of(files) as contents:
        draft, output_types, pairs, sources = read(Path(files[0].path), contents, shapes, outputs, state)
        draft = prepared(draft, _by_node(numerics, draft, sources), restructure=True)
        tolerance = Tolerance(cosine=0.99 if any(tensor.dtype is Precision.FP8 for tensor in draft.tensors) else 0.999)
        results = tuple(map(Output, draft.outputs, (x.index for x in draft.outputs.values()), output_types))
        return draft.model(tolerance, Source(joint_digest(files), results, pairs)).refs()


def _by_node(numerics: Numerics, draft: Draft, sources: dict[str, str]) -> Numerics:
    """F32 can be asked for by the name of a tensor too. It then goes to the node that gives the tensor."""
    tensors = set(numerics.named("f32")) & sources.keys() - {tensor.name for tensor in draft.tensors}
    precisions = {sources[name] if name in tensors else name: own for name, own in numerics.precisions.items()}
    return dataclasses.replace(numerics, precisions=precisions)


@step(layer="validate", local=True)
def expect_from_onnxruntime(
    files: tuple[HashedFile, ...], outputs: tuple[str, ...], calls: tuple[dict[str, Array], ...], state: dict[str, str]
) -> tuple[tuple[Array, ...], ...]:
    """What the original file gives, by call. The first call has all the inputs that are `state`."""
    from ipubuild.frontend.onnx.protobuf import for_runtime
    from ipubuild.frontend.onnx.runtime import RuntimeRefusalError, run_unoptimized

    with contents_of(files) as contents:
        model, external = for_runtime(Path(files[0].path), contents)
        try:
            return tuple(map(tuple, run_unoptimized(model, outputs, calls, external, state)))
        except RuntimeRefusalError as error:
            raise InputError(
                f"{files[0].path}: onnxruntime cannot run it, so there is no reference ({error})"
            ) from None
