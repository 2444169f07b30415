"""Building a small ONNX file, and holding its outputs against onnxruntime's, element by element."""

from pathlib import Path

import numpy as np
import onnxruntime

import ipubuild


def agrees(workspace, inputs, *options, path="model.onnx", tiles=4, share=0.01):
    """Gives the package. A float may be off by `share` of its value plus as much of the tensor's RMS."""
    settings = f"--set=models.{Path(path).stem}.tiles={tiles}", "--set=search.finalists=1"
    package = workspace.run("build", path, "--json", *settings, *options).json["package"]
    unoptimized = onnxruntime.SessionOptions()
    unoptimized.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, unoptimized)
    got = ipubuild.load(package).start()(inputs)
    assert list(got) == [output.name for output in session.get_outputs()]
    for (name, result), wanted in zip(got.items(), session.run(None, inputs), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), name
        if wanted.dtype.kind == "f" and wanted.size:
            size = np.sqrt(np.mean(wanted.astype(float) ** 2))
            np.testing.assert_allclose(result, wanted, rtol=share, atol=share * size, equal_nan=False, err_msg=name)
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=name)
    return package
