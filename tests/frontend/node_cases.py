"""ONNX's own node tests for the supported operators. `python -m tests.frontend.node_cases` prints the counts."""

import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import ipubuild
from ipubuild.frontend.onnx.operators.catalog import OPERATORS
from tests.harness import Workspace


def cases():
    """Those whose nodes are all of supported operators. Spelt-out functions also hold nodes that only fold."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    known = {*OPERATORS, "Constant", "ConstantOfShape", "Range"}
    return [
        it for it in found if OPERATORS.keys() & (ops := {n.op_type for n in _model(it).graph.node}) and ops <= known
    ]


def _model(case):
    return case.model or onnx.load(Path(case.model_dir) / "model.onnx")


def outcome(case, workspace):
    """`passed`, `refused: why` or `wrong: how`. Axes, shapes and exponents become constants, as in exports."""
    model = onnx.ModelProto.FromString(_model(case).SerializeToString())
    given, wanted = ([_array(it) for it in side] for side in case.data_sets[0])
    inputs = dict(zip((it.name for it in model.graph.input), given, strict=True))
    for name in _attribute_like(model, inputs):
        model.graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(name), name))
    onnx.save(model, workspace.folder / "case.onnx")
    built = workspace.run("build", "case.onnx", "--set", "models.case.tiles=4", "--set", "search.finalists=1")
    if built.status:
        return f"refused: {built.refusal}"
    try:
        got = ipubuild.load(workspace.folder / "artifacts/case/case.ipupkg").start()(inputs)
    except ipubuild.InputError as error:
        return f"refused: {error}"
    for (name, result), reference in zip(got.items(), wanted, strict=True):
        if (result.shape, result.dtype) != (reference.shape, reference.dtype):
            return f"wrong: {name} is {result.dtype}{result.shape}"
        if reference.dtype.kind != "f" or not reference.size:
            if not np.array_equal(result, reference):
                return f"wrong: {name} has {(result != reference).sum()} other elements"
            continue
        result, reference = result.astype(float), reference.astype(float)
        # F16 rounds operands and sums, so an element's error follows the size of its neighbours too.
        size = np.sqrt(np.mean(np.square(reference, where=np.isfinite(reference), out=np.zeros_like(reference))))
        if not np.allclose(result, reference, rtol=0.01, atol=0.01 * size, equal_nan=True):
            return f"wrong: {name} is off by {np.abs(result - reference).max():g} at a size of {size:g}"
    return "passed"


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _attribute_like(model, inputs):
    takers = ("Reshape", "Squeeze", "Unsqueeze", "Split", "Slice", "Expand", "Tile", "Trilu", "CumSum", "Pow", "Reduce")
    takers += ("Pad", "Resize", "TopK", "OneHot")
    names = {name for node in model.graph.node if node.op_type.startswith(takers) for name in node.input[1:]}
    return sorted(name for name in names & inputs.keys() if isinstance(inputs[name], np.ndarray))


def main():
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        workspace = Workspace(Path(folder))
        for case in cases():
            found = outcome(case, workspace)
            counts[found.partition(":")[0]] += 1
            print(case.name, " ".join(found.split()), flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
