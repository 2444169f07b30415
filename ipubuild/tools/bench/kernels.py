"""Each kernel alone on the emulator, beside its formula, its floor and the peer's price."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ipubuild.ir.calls import make_calls
from ipubuild.ir.expression import ROW, Expression, apply, operand, row
from ipubuild.ir.kernels import F16, F32, FP8, UNCHANGED, KernelFamily, Variant
from ipubuild.kernels import own, peer
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.precision import DEFAULT_FP8_SCALE, Precision
from ipubuild.tools.kernels.trial import codes_of, try_call


class Case(NamedTuple):
    variant: Variant
    arguments: tuple[int, ...]
    table: tuple[int, ...] = ()
    """The one row of its table."""


def _variant(name: str, precision: Precision = F16, result: Precision = F16, **constants: Any) -> Variant:
    return Variant(name, precision, result, DEFAULT_FP8_SCALE * (FP8 in (precision, result)), **constants)


def _elementwise(expression: Expression, result: Precision = F16) -> Variant:
    has_rows = any(leaf.function == ROW for leaf in expression.inputs)
    return _variant("elementwise_rows" if has_rows else "elementwise", F16, result, expression=expression)


def _layer_norm(name: str, expression: Expression = UNCHANGED, result: Precision = F16) -> Variant:
    return _variant(name, F16, result, epsilon=1e-6, expression=expression, operator="layer_norm", vectors=2)


_PEER_NAMES = {"gemm_streamed": "gemm_interleaved", "sum_interleaved": "sum"}
"""The kernel of the peer's that does the same work as a faster form of ours."""

_X, _Y = operand(0), operand(1)
_BIAS = apply("add", _X, row(1))
_BIAS_AND_RESIDUAL = apply("add", _BIAS, operand(2))
_TRANSPOSE = (0, 0, 72, 16, 1, 16, 1, 72)

CASES = (
    Case(_variant("gemm_interleaved"), (120, 80, 272, 0)),
    Case(_variant("gemm_interleaved", FP8), (82, 192, 160, 0)),
    Case(_variant("gemm_interleaved", F32, F32), (82, 48, 80, 0)),
    Case(_variant("gemm_standard"), (8, 80, 768, 0)),
    Case(_variant("gemm_streamed"), (120, 80, 272, 0)),
    Case(_variant("gemm_streamed", FP8), (82, 192, 160, 0)),
    Case(_variant("sum"), (2208, 4)),
    Case(_variant("sum_interleaved"), (2208, 4)),
    Case(_variant("sum_interleaved"), (592, 15)),
    Case(_elementwise(apply("add", _X, _Y)), (576,)),
    Case(_elementwise(_BIAS), (1, 576)),
    Case(_elementwise(_BIAS_AND_RESIDUAL), (1, 576)),
    Case(_elementwise(apply("gelu", _X)), (2208,)),
    Case(_elementwise(apply("gelu", _BIAS)), (1, 2152)),
    Case(_elementwise(apply("gelu", _BIAS), FP8), (1, 2152)),
    Case(_elementwise(_X, FP8), (8320,)),
    Case(_layer_norm("rowwise"), (1, 1152, 1152)),
    Case(_layer_norm("rowwise", apply("add", _X, _Y)), (1, 576, 576)),
    Case(_layer_norm("row_moments"), (1, 576, 576)),
    Case(_layer_norm("row_moments", _BIAS_AND_RESIDUAL), (1, 576, 576)),
    Case(_layer_norm("row_apply"), (1, 576, 2, 576)),
    Case(_layer_norm("row_apply", result=FP8), (1, 576, 2, 576)),
    Case(_variant("row_reduce", operator="mean"), (1, 1152, 1152)),
    Case(_variant("softmax"), (8, 729, 768, 72)),
    Case(_variant("softmax", F16, FP8), (8, 729, 768, 72)),
    Case(_variant("attention_merge"), (8, 72, 1, 1)),
    Case(_variant("pack_block_major"), (768, 16)),
    Case(_variant("rearrange"), (1152, 1152, 0, 1), _TRANSPOSE),
    Case(_variant("insert"), (2304, 1152, 0, 1), _TRANSPOSE),
    Case(_variant("copy"), (2304,)),
    Case(_variant("copy_supervisor"), (16,)),
    Case(_variant("copy_strided32"), (8, 140, 160, 144)),
    Case(_variant("copy_strided64"), (8, 144, 160, 144)),
    Case(_variant("zero_fill"), (2304,)),
)
"""Sizes like those that one tile has in the built-in models, on 1,472 tiles."""


def measure_kernels(name: str | None = None) -> Iterator[dict[str, Any]]:
    """`name` chooses the cases whose kernel, label or family has that word in it."""
    chosen = [case for case in CASES if any((name or "") in known for known in _names(case.variant))]
    if not chosen:
        known_names = dict.fromkeys(known for case in CASES for known in _names(case.variant))
        raise InputError(f"there is no kernel {name}; {suggestion(name, known_names)}")
    return map(_measure, chosen)


def _names(variant: Variant) -> tuple[str, ...]:
    return variant.label, variant.name, variant.kernel.family.value


def _measure(case: Case) -> dict[str, Any]:
    variant, arguments = case.variant, case.arguments
    table = np.array([case.table]) if case.table else None
    random = np.random.default_rng(0)
    sizes = variant.kernel.operand_bytes(variant, *arguments)
    operands = [codes_of(random.normal(size=size // variant.size_bytes), variant.precision) for size in sizes]
    trial = try_call(variant, arguments, operands, table=table)
    [formula] = own.call_cycles(make_calls(variant, np.zeros(1, np.int32), arguments, (), table))
    return {
        "kernel": variant.label,
        "precision": " to ".join(dict.fromkeys((variant.precision, variant.result))),
        "shape": " ".join(map("{}={}".format, variant.kernel.shape_names, arguments)),
        "emulated": trial.cycles,
        "formula": int(formula),
        "floor": int(own.floor(variant, *arguments)),
        "peer": _peer_cycles(variant, arguments),
        "code bytes": trial.code.size_bytes,
    }


def _peer_cycles(variant: Variant, arguments: tuple[int, ...]) -> int | None:
    """None for a fusion that the peer lacks."""
    operators = len(variant.expression.functions) + (variant.kernel.family is KernelFamily.ROWWISE)
    if operators + (variant.result is FP8) > 1 and not peer.has_kernel(variant):
        return None
    same_work = dataclasses.replace(variant, name=_PEER_NAMES.get(variant.name, variant.name))
    return int(peer.cycles(same_work, *arguments))
