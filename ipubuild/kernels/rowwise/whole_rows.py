"""The kernel `rowwise`, which is a norm or a softmax."""

from types import ModuleType
from typing import Any

from ipubuild.engine.step import step
from ipubuild.ir.code import Code
from ipubuild.ir.kernels import Variant
from ipubuild.kernels.rowwise import norms, softmax


@step(layer="kernels")
def assemble(variant: Variant) -> Code:
    code: Code = _module(variant).code(variant)
    return code


def descriptor(variant: Variant, *arguments: Any) -> Any:
    return _module(variant).descriptor(variant, *arguments)


def _module(variant: Variant) -> ModuleType:
    return softmax if variant.operator == "softmax" else norms
