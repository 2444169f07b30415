"""onnxruntime, which folds constants and gives the reference for validation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from ipubuild.engine.encoding import Bytes
from ipubuild.support.arrays import Array

_FATAL_ONLY = 4


class RuntimeRefusalError(Exception):
    """What onnxruntime said, in one line."""


def run_unoptimized(
    model: bytes,
    outputs: Sequence[str],
    calls: Sequence[Mapping[str, Array]],
    external: Mapping[str, Bytes] | None = None,
) -> list[Any]:
    """The outputs of each call. The graph runs as it is written, since a rewrite could change its meaning."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
    try:
        if external:
            buffers = [np.frombuffer(data, np.uint8) for data in external.values()]
            options.add_external_initializers_from_files_in_memory(list(external), buffers, list(map(len, buffers)))
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=0)
        return [session.run(list(outputs), dict(inputs)) for inputs in calls]
    except Exception as error:  # Its error classes have no common base.
        raise RuntimeRefusalError(" ".join(str(error).split())) from None
