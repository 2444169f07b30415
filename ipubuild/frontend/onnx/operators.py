"""What each ONNX operator means, as nodes of the graph.

A function takes the node's inputs by position, None for one that is left out, and its attributes by keyword. So
a node with an attribute that is not named here is refused.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from ipubuild.frontend.draft import Tensor, UnsupportedError, host_type
from ipubuild.frontend.operations import (
    BOOL,
    FLOAT,
    add,
    broadcast,
    cast,
    common_shape,
    concat,
    elementwise,
    layer_norm,
    make,
    matmul,
    move_axis,
    multiply,
    part,
    reduce_rows,
    require,
    reshape,
    swap_last_two,
    transpose,
    with_length,
)
from ipubuild.ir.graph import Attributes, HostType, Op
from ipubuild.ir.views import show_shape

_LARGEST_POWER = 8


class Site(NamedTuple):
    opset: int
    output_count: int


Translation = Callable[..., Tensor | Sequence[Tensor]]
OPERATORS: dict[str, Translation] = {}


def operator(name: str) -> Callable[[Translation], Translation]:
    return lambda translate: OPERATORS.setdefault(name, translate)


def integers(tensor: Tensor, what: str) -> list[int]:
    if tensor.value is None:
        raise UnsupportedError(f"its {what} must be known when compiling, and depends on an input's values")
    return list(map(int, tensor.value.flat))


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"there is no axis {axis}")
    return axis % rank


def axes_of(given: Tensor | None, attribute: Sequence[int] | None, rank: int) -> list[int]:
    """Later opsets made an input of what was an attribute."""
    return sorted({axis_of(axis, rank) for axis in (attribute or () if given is None else integers(given, "axes"))})


def _elementwise(op: str, dtype: HostType | None = None, *, swap: bool = False) -> Translation:
    return lambda site, *operands: elementwise(op, *(operands[::-1] if swap else operands), dtype=dtype)


def _folding(op: str) -> Translation:
    return lambda site, *operands: functools.reduce(functools.partial(elementwise, op), operands)


OPERATORS |= {
    "Identity": lambda site, x: x,
    "Add": _elementwise("add"),
    "Sub": _elementwise("subtract"),
    "Mul": _elementwise("multiply"),
    "Div": _elementwise("divide"),
    "Sum": _folding("add"),
    "Max": _folding("maximum"),
    "Min": _folding("minimum"),
    "Neg": lambda site, x: elementwise("subtract", 0, x),
    "Abs": _elementwise("abs"),
    "Reciprocal": lambda site, x: elementwise("divide", 1, x),
    "Sigmoid": _elementwise("sigmoid"),
    "Log": _elementwise("log"),
    "Relu": _elementwise("relu"),
    "Tanh": _elementwise("tanh"),
    "Erf": _elementwise("erf"),
    "Sqrt": _elementwise("sqrt"),
    "Equal": _elementwise("equal", BOOL),
    "Less": _elementwise("less", BOOL),
    "LessOrEqual": _elementwise("less_equal", BOOL),
    "Greater": _elementwise("less", BOOL, swap=True),
    "GreaterOrEqual": _elementwise("less_equal", BOOL, swap=True),
    "IsNaN": _elementwise("is_nan", BOOL),
    "Not": _elementwise("not"),
    "And": _elementwise("and"),
    "Or": _elementwise("or"),
    "Where": _elementwise("where"),
    "CastLike": lambda site, x, like, saturate=1, round_mode=None: cast(x, like.dtype),
    "Shape": lambda site, x, *, start=0, end=None: x.draft.constant(np.array(x.shape[start:end], np.int64)),
    "Size": lambda site, x: x.draft.constant(np.array(x.size, np.int64)),
    "Expand": lambda site, x, shape: broadcast(x, common_shape(x.shape, (*integers(shape, "shape"),))),
    "Transpose": lambda site, x, *, perm=None: transpose(x, range(x.rank)[::-1] if perm is None else perm),
    "Concat": lambda site, *parts, axis: concat(parts, axis_of(axis, parts[0].rank)),
}


@operator("Cast")
def _cast(site: Site, x: Tensor, *, to: int, saturate: int = 1, round_mode: Any = None) -> Tensor:
    wanted = host_type(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(to)))
    if x.value is None:
        return cast(x, FLOAT if wanted.startswith("float") else wanted)
    with np.errstate(all="ignore"):
        return x.draft.constant(x.value.astype(wanted, copy=False), x.origin)


@operator("Dropout")
def _dropout(
    site: Site, x: Tensor, _: Any = None, training: Tensor | None = None, *, ratio: Any = 0, seed: int = 0
) -> Tensor:
    require(training is None or training.scalar == 0, "it is in training mode; export the model after eval()")
    return x


@operator("Clip")
def _clip(site: Site, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = x if low is None else elementwise("maximum", x, low)
    return x if high is None else elementwise("minimum", x, high)


@operator("Pow")
def _power(site: Site, x: Tensor, exponent: Tensor) -> Tensor:
    value = exponent.scalar
    if value is None or not (abs(value) == 0.5 or abs(value) in range(1, _LARGEST_POWER + 1)):
        raise UnsupportedError(f"the exponent must be one constant: +-0.5, or whole and up to +-{_LARGEST_POWER}")
    require(x.is_float, "the chip has no powers of integers")
    x = reshape(x, common_shape(x.shape, exponent.shape))
    power = elementwise("sqrt", x) if abs(value) == 0.5 else functools.reduce(multiply, [x] * int(abs(value)))
    return power if value > 0 else elementwise("divide", 1, power)


@operator("Gelu")
def _gelu(site: Site, x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"there is no approximation {approximate!r}")
    if approximate == "tanh":
        return elementwise(Op.GELU, x)
    return multiply(multiply(x, 0.5), add(elementwise("erf", multiply(x, 0.5**0.5)), 1))


@operator("Reshape")
def _reshape(site: Site, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    wanted = [n if n or allowzero else x.shape[axis] for axis, n in enumerate(integers(shape, "shape"))]
    given = math.prod(n for n in wanted if n != -1)
    return reshape(x, [x.size // given if n == -1 and given else n for n in wanted])


@operator("Flatten")
def _flatten(site: Site, x: Tensor, *, axis: int = 1) -> Tensor:
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def _squeeze(site: Site, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None) -> Tensor:
    dropped = axes_of(given, axes, x.rank)
    return reshape(x, [n for axis, n in enumerate(x.shape) if (axis not in dropped if dropped else n != 1)])


@operator("Unsqueeze")
def _unsqueeze(site: Site, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()) -> Tensor:
    shape = list(x.shape)
    for axis in axes_of(given, axes, x.rank + (len(axes) if given is None else given.size)):
        shape.insert(axis, 1)
    return reshape(x, shape)


@operator("Slice")
def _slice(
    site: Site, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    numbers = (
        range(starts.size) if axes is None else integers(axes, "axes"),
        integers(starts, "start"),
        integers(ends, "end"),
        [1] * starts.size if steps is None else integers(steps, "step"),
    )
    for given, start, end, step in zip(*numbers, strict=True):
        length = x.shape[axis := axis_of(given, x.rank)]
        x = part(x, axis, range(length)[max(start, -length) : end : step])
    return x


@operator("Split")
def _split(
    site: Site,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] = (),
    num_outputs: int = 0,
) -> list[Tensor]:
    length = x.shape[axis := axis_of(axis, x.rank)]
    sizes = split if given is None else integers(given, "sizes")
    require(not sizes or sum(sizes) == length, f"an axis of {length} cannot be split into {list(sizes)}")
    stops = itertools.accumulate(sizes or [-(-length // site.output_count)] * site.output_count, initial=0)
    return [part(x, axis, range(length)[start:stop]) for start, stop in itertools.pairwise(stops)]


@operator("Tile")
def _tile(site: Site, x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(integers(repeats, "repeats"), x.shape, strict=True))
    apart = reshape(x, [length for _, n in pairs for length in (1, n)])
    return reshape(broadcast(apart, tuple(itertools.chain(*pairs))), [count * n for count, n in pairs])


@operator("Trilu")
def _triangle(site: Site, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    ones, offset = np.ones(x.shape[-2:], bool), 0 if k is None else integers(k, "diagonal")[0]
    return elementwise("where", x.draft.constant((np.triu if upper else np.tril)(ones, offset)), x, 0)


@operator("Gather")
def _gather(site: Site, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.rank)
    is_table = x.value is not None and x.is_float and x.rank == 2 and axis == 0 and indices.value is None
    shape = with_length(x.shape, axis, *indices.shape)
    return make("look_up" if is_table else "gather", [x, indices], shape, attributes=Attributes(axis=axis))


@operator("GatherElements")
def _gather_elements(site: Site, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return make("gather_elements", [x, indices], indices.shape, attributes=Attributes(axis=axis_of(axis, x.rank)))


@operator("GatherND")
def _gather_nd(site: Site, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    shape = (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :])
    return make("gather_nd", [x, indices], shape, attributes=Attributes(axis=batch_dims))


@operator("CumSum")
def _running_sum(site: Site, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    require(not reverse, "it runs in reverse")
    (along,) = axes_of(axis, None, x.rank)
    total = make("running_sum", [x], x.shape, attributes=Attributes(axis=along))
    return elementwise("subtract", total, x) if exclusive else total


def _reduction(of_rows: Callable[[Tensor], Tensor]) -> Translation:
    def reduce(
        site: Site,
        x: Tensor,
        given: Tensor | None = None,
        *,
        axes: Sequence[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        require(x.size, "its operand is empty")
        reduced = axes_of(given, axes, x.rank) or list(range(0 if noop_with_empty_axes else x.rank))
        kept = [axis for axis in range(x.rank) if axis not in reduced]
        lengths = [x.shape[axis] for axis in kept]
        rows = reshape(transpose(x, kept + reduced), (*lengths, x.size // math.prod(lengths)))
        ones = [n if axis in kept else 1 for axis, n in enumerate(x.shape)]
        return reshape(of_rows(rows), ones if keepdims else lengths)

    return reduce


def _mean(rows: Tensor) -> Tensor:
    require(rows.is_float, "the chip has no means of integers")
    return reduce_rows("mean", rows)


OPERATORS |= {
    "ReduceMean": _reduction(_mean),
    "ReduceSum": _reduction(functools.partial(reduce_rows, "sum")),
    "ReduceMax": _reduction(functools.partial(reduce_rows, "max")),
    "ReduceMin": _reduction(functools.partial(reduce_rows, "min")),
    "ReduceL2": _reduction(lambda rows: elementwise("sqrt", reduce_rows("sum", multiply(rows, rows)))),
}


@operator("MatMul")
def _matmul(site: Site, left: Tensor, right: Tensor) -> Tensor:
    rows = reshape(left, (1, *left.shape)) if left.rank == 1 else left
    product = matmul(rows, reshape(right, (*right.shape, 1)) if right.rank == 1 else right)
    return reshape(product, (*product.shape[:-2], *left.shape[-2:-1], *right.shape[1:][-1:]))


@operator("Gemm")
def _gemm(
    site: Site,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = matmul(swap_last_two(left) if transA else left, swap_last_two(right) if transB else right)
    product = multiply(product, alpha)
    return product if bias is None or beta == 0 else add(product, multiply(bias, beta))


@operator("Conv")
def _patch_convolution(
    site: Site,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    (batch, channels, *sizes), (width, _, *patch) = x.shape, weights.shape
    axes = list(zip(sizes, patch, strides or [1] * len(patch), strict=True))
    padded = any(pads) or (auto_pad.startswith("SAME") and any(n % p or p != stride for n, p, stride in axes))
    require(
        group == 1 and not padded and set(dilations) <= {1} and all(p in (stride, n) for n, p, stride in axes),
        "only patch convolutions are supported: a stride equal to the kernel, and no padding, dilation or groups",
    )
    counts, rank = [n // p for n, p, _ in axes], len(patch)
    require(all(counts), f"the kernel {show_shape(tuple(patch))} is larger than the image")
    for axis, (count, length) in enumerate(zip(counts, patch, strict=True)):
        x = part(x, 2 + axis, range(count * length))
    x = reshape(x, (batch, channels, *itertools.chain(*zip(counts, patch, strict=True))))
    x = transpose(x, (0, *range(2, 2 + 2 * rank, 2), *range(1, 2 + 2 * rank, 2)))
    patches = reshape(x, (batch, math.prod(counts), channels * math.prod(patch)))
    rows = matmul(patches, swap_last_two(reshape(weights, (width, weights.size // width))))
    return reshape(swap_last_two(rows if bias is None else add(rows, bias)), (batch, width, *counts))


@operator("Softmax")
def _softmax(site: Site, x: Tensor, *, axis: int | None = None) -> Tensor:
    flattens = site.opset < 13
    axis = axis_of((1 if flattens else -1) if axis is None else axis, x.rank)
    if flattens:
        rows = reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
        return reshape(make(Op.SOFTMAX, [rows], rows.shape), x.shape)
    rows = move_axis(x, axis, x.rank - 1)
    return move_axis(make(Op.SOFTMAX, [rows], rows.shape), x.rank - 1, axis)


@operator("LayerNormalization")
def _layer_norm(
    site: Site,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    outer, inner = x.shape[: axis_of(axis, x.rank)], x.shape[axis:]
    rows = reshape(x, (*outer, width := math.prod(inner)))
    ones, zeros = (x.draft.constant(np.full(width, number, np.float32)) for number in (1, 0))
    bias = bias or reshape(zeros, inner)
    if scale.shape == bias.shape == inner:
        y = reshape(layer_norm(rows, reshape(scale, [width]), reshape(bias, [width]), epsilon), x.shape)
    else:
        y = add(multiply(reshape(layer_norm(rows, ones, zeros, epsilon), x.shape), scale), bias)
    centred = elementwise("subtract", rows, mean := _mean(rows))
    inverse_deviation = elementwise("divide", 1, elementwise("sqrt", add(_mean(multiply(centred, centred)), epsilon)))
    return [y, *(reshape(column, outer + (1,) * len(inner)) for column in (mean, inverse_deviation))]


@operator("Attention")
def _attention(
    site: Site,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_counts: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    """Taken apart, so that there is one way to recognize attention."""
    require(key_counts is None, "nonpad_kv_seqlen is not supported; give a mask")
    joined = query.rank == 3
    if joined:
        query, key, value = _heads(query, q_num_heads), _heads(key, kv_num_heads), _heads(value, kv_num_heads)
    if past_key is not None and past_value is not None:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    scores = matmul(query, swap_last_two(_shared(key, query.shape[1])))
    scores = multiply(scores, query.shape[-1] ** -0.5 if scale is None else scale)
    if softcap > 0:
        scores = multiply(elementwise("tanh", elementwise("divide", scores, softcap)), softcap)
    ahead = np.arange(key.shape[2]) - np.arange(query.shape[2])[:, None] - (past_key.shape[2] if past_key else 0)
    limits = (0 if is_causal else -1, ahead), (right_window_size, ahead), (left_window_size, -ahead)
    masks = [query.draft.constant(distance <= limit) for limit, distance in limits if limit >= 0]
    if mask is not None:
        require(mask.shape[-1:] == key.shape[2:3], "its mask must be as long as its keys")
        masks.append(mask)
    shown, hidden = (query.draft.constant(np.array(bias, np.float32)) for bias in (0, -np.inf))
    for mask in masks:
        scores = add(scores, elementwise("where", mask, shown, hidden) if mask.dtype is BOOL else cast(mask, FLOAT))
    weights = make(Op.SOFTMAX, [scores], scores.shape)
    if masks and all(mask.suits_host for mask in masks):
        weights = elementwise("where", elementwise("is_nan", weights, dtype=BOOL), 0, weights)
    y = matmul(weights, _shared(value, query.shape[1]))
    if joined:
        y = reshape(move_axis(y, 1, 2), (y.shape[0], y.shape[2], y.shape[1] * y.shape[3]))
    return [y, key, value]


def _heads(x: Tensor, count: int) -> Tensor:
    return move_axis(reshape(x, (*x.shape[:2], count, x.shape[2] // count)), 2, 1)


def _shared(x: Tensor, heads: int) -> Tensor:
    """Keys or values, with each head repeated for the queries' heads that share it."""
    batch, own, *rest = x.shape
    repeated = broadcast(reshape(x, (batch, own, 1, *rest)), (batch, own, heads // own, *rest))
    return reshape(repeated, (batch, heads, *rest))
