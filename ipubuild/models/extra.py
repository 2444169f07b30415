"""The libraries that only imported models need."""

import importlib.util

from ipubuild.errors import InputError


def require_extra(purpose: str, *libraries: str) -> None:
    if missing := [it for it in libraries if importlib.util.find_spec(it) is None]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}; install the onnx extra as you installed ipubuild, with "
            "`pip install 'ipubuild[onnx] @ URL'`, or else with "
            "`pip install onnx onnxscript onnxruntime safetensors huggingface-hub`"
        )
