"""The libraries that only imported models need."""

import importlib

from ipubuild.support.errors import InputError


def require_extra(purpose: str, *libraries: str) -> None:
    if missing := [library for library in libraries if not _loads(library)]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}; install the onnx extra as you installed ipubuild, with "
            "`pip install 'ipubuild[onnx] @ URL'`, or else with "
            "`pip install onnx onnxscript onnxruntime safetensors huggingface-hub`"
        )


def _loads(library: str) -> bool:
    try:
        importlib.import_module(library)
    except ImportError:
        return False
    return True
