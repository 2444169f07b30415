"""onnxruntime, which folds constants and gives the reference for validation."""

from collections.abc import Iterator, Mapping, Sequence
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
    state: Mapping[str, str] | None = None,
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
        return list(_in_a_row(session, outputs, calls, state or {}))
    except Exception as error:  # Its error classes have no common base.
        raise RuntimeRefusalError(" ".join(str(error).split())) from None


def _in_a_row(
    session: Any, outputs: Sequence[str], calls: Sequence[Mapping[str, Array]], state: Mapping[str, str]
) -> Iterator[list[Any]]:
    """After each call, an input that is `state` takes as much of its output's end as it has room for."""
    inputs, names = dict[str, Array](), list(dict.fromkeys([*outputs, *state.values()]))
    for given in calls:
        inputs |= given
        found = dict(zip(names, session.run(names, inputs), strict=True))
        for name, output in state.items():
            inputs[name] = np.array(found[output][tuple(slice(-length, None) for length in inputs[name].shape)])
        yield [found[name] for name in outputs]
