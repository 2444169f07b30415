"""The elementwise generator's code, on the emulator: against numpy, the simulator and its formula."""

import functools
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

from ipubuild.ir.expression import CONSTANT, ROW, apply, constant, operand, row
from ipubuild.ir.kernels import F16, F32, FP8, Variant
from ipubuild.ir.operators import OPERATORS, Family, expression_of
from ipubuild.kernels import own
from ipubuild.kernels.elementwise.loops import loops_of, slots
from ipubuild.support.errors import InputError
from ipubuild.tools.kernels.trial import codes_of, try_call, values_of

X, Y, Z, W = map(operand, range(4))
add, subtract, multiply, gelu = (functools.partial(apply, name) for name in ("add", "subtract", "multiply", "gelu"))
ELEMENTWISE = [name for name, entry in OPERATORS.items() if entry.family is Family.ELEMENTWISE]
PRIMITIVES = [name for name in ELEMENTWISE if not OPERATORS[name].formula]
SILU = multiply(X, apply("sigmoid", X))
BIAS_GELU = gelu(add(X, row(1)))
PRODUCTS = add(multiply(X, Y), multiply(Z, W))


def variant_of(expression, precision=F16, result=None, scale=0):
    name = "elementwise_rows" if any(leaf.function == ROW for leaf in expression.inputs) else "elementwise"
    return Variant(name, precision, result or precision, scale, expression=expression)


def meaning(expression, inputs, dtype=np.float32):
    if not expression.arguments:
        return dtype(expression.number) if expression.function == CONSTANT else inputs[int(expression.number)]
    arguments = [meaning(argument, inputs, dtype) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        return np.asarray(OPERATORS[expression.function].meaning(*arguments), dtype)


def in_order(data, precision):
    """Codes as integers in the order of their values."""
    codes, sign = data.view(f"<u{precision.size_bytes}").astype(np.int64), 1 << 8 * precision.size_bytes - 1
    return np.where(codes & sign, sign - codes, codes)


def run(variant, inputs, *, in_place=False):
    """The emulated result, once the trial has agreed with the simulator and the formula."""
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    operands = [1 if in_place else None, *(codes_of(values, variant.precision, variant.scale) for values in inputs)]
    trial = try_call(variant, shape, operands)
    assert trial.strays == []
    [emulated], [simulated] = trial.emulated, trial.simulated
    result = values_of(emulated, variant.result, variant.scale)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(values_of(simulated, variant.result)))
    distance = abs(in_order(emulated, variant.result) - in_order(simulated, variant.result))[~np.isnan(result)]
    assert distance.max(initial=0) <= bool({"gelu", "sigmoid", "tanh"} & set(variant.expression.functions))
    # The exponential of zero is quicker than its price.
    if "exp" not in variant.expression.functions:
        assert trial.cycles == pytest.approx(own.cycles(variant, *shape), abs=8)
    assert own.floor(variant, *shape) < own.cycles(variant, *shape) + 8 > trial.cycles
    return result.reshape(shape)


def random_inputs(random, variant, spread=2):
    """Of a random legal size, and already rounded."""
    grain = 4 // min(variant.precision.size_bytes, variant.result.size_bytes)
    shape = (grain * int(random.integers(1, random.choice([4, 16, 100]))),)
    if variant.name == "elementwise_rows":
        shape = (int(random.integers(1, 15)), *shape)
    shapes = [shape[-1:] if leaf.function == ROW else shape for leaf in variant.expression.inputs]
    codes = [codes_of(random.normal(0, spread, own_shape), variant.precision, variant.scale) for own_shape in shapes]
    return [values_of(values, variant.precision, variant.scale) for values in codes]


def check_at_random_sizes(variant, *, times=3, absolute=1e-7, relative=None):
    random = np.random.default_rng(len(str(variant)))
    relative = relative or {F32: 1e-6, F16: 1e-3, FP8: 0.065}[variant.result]
    largest = {F32: np.inf, F16: 65504, FP8: 240 * 2.0**variant.scale}[variant.result]
    for time in range(times):
        inputs = random_inputs(random, variant)
        in_place = time % 2 and variant.precision is variant.result and variant.expression.inputs[0].function != ROW
        expected = np.clip(meaning(variant.expression, inputs), -largest, largest)
        least = 2.0 ** (variant.scale - 10) * (variant.result is FP8)
        np.testing.assert_allclose(run(variant, inputs, in_place=in_place), expected, relative, absolute + least)


@pytest.mark.parametrize("precision", [F16, F32])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_each_operator_alone_and_with_a_constant_or_a_row(name, precision):
    count, expression = OPERATORS[name].operand_count, expression_of(name)
    leading = [*map(operand, range(count - 1))]
    forms = [expression, expression.applied_to([*leading, row(count - 1)])][: 1 + (count > 1)]
    if count > 1:
        forms += [expression.applied_to([*leading, constant(0.3)]), expression.applied_to([constant(2), *leading])]
    absolute = {F16: 1e-3, F32: 3e-7}[precision] if name == "gelu" else 1e-7
    for form in forms:
        check_at_random_sizes(variant_of(form, precision), times=2, absolute=absolute)


@pytest.mark.parametrize(("precision", "result"), list(itertools.product((F32, F16, FP8), repeat=2)))
def test_casts(precision, result):
    for scale in (-16, -4, 15) if FP8 in (precision, result) else (0,):
        check_at_random_sizes(variant_of(X, precision, result, scale))


@pytest.mark.parametrize(("result", "scale"), [(F16, 0), (FP8, -4), (FP8, 12)])
@pytest.mark.parametrize(
    "expression",
    [
        BIAS_GELU,
        gelu(X),
        multiply(apply("abs", X), gelu(Y)),
        multiply(SILU, Y),
        SILU.applied_to([add(X, row(1))]),
        apply("maximum", add(Z, add(X, row(1))), 0),
        PRODUCTS,
        subtract(multiply(X, row(1)), multiply(Z, row(3))),
    ],
    ids=str,
)
def test_tuned_forms(expression, result, scale):
    absolute = 5e-3 if "gelu" in expression.functions else 1e-6
    relative = 4e-3 if result is F16 and "sigmoid" in expression.functions else None
    check_at_random_sizes(variant_of(expression, F16, result, scale), absolute=absolute, relative=relative)


def random_expression(random, names):
    """Of up to eight operators."""
    values = [(row if index and random.random() < 0.3 else operand)(index) for index in range(random.integers(1, 6))]
    values.append(constant(random.choice([0, 0.5, 0.1, -3])))
    for _ in range(random.integers(1, 9)):
        name = str(random.choice(names))
        chosen = [values[index] for index in random.integers(len(values), size=OPERATORS[name].operand_count)]
        chosen[random.integers(len(chosen))] = values[-1] if values[-1].arguments else X
        values.append(apply(name, *chosen))
    leaves = values[-1].inputs
    return values[-1].applied_to({leaf.number: leaf._replace(number=index) for index, leaf in enumerate(leaves)})


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions(seed):
    random = np.random.default_rng(seed)
    is_exact = seed % 2
    names = (
        ["add", "subtract", "multiply", "maximum", "minimum", "less", "where", "mask", "abs"]
        if is_exact
        else PRIMITIVES
    )
    precision, result = [(F16, F16), (F16, F16), (F32, F32), (F16, F32), (F32, F16), (F16, FP8)][random.integers(6)]
    variant = variant_of(random_expression(random, names), precision, result, -2 * (result is FP8))
    assert own.has_kernel(variant)
    inputs = random_inputs(random, variant)
    found = run(variant, inputs)
    if is_exact and result is not FP8:
        expected = values_of(codes_of(meaning(variant.expression, inputs), result), result)
        np.testing.assert_array_equal(found, np.broadcast_to(expected, found.shape))


@pytest.mark.parametrize("last", [Y, row(1)], ids=str)
def test_a_formula_too_long_for_rpt_and_too_wide_for_the_registers(last):
    waves = [apply("sin", multiply(X, harmonic)) for harmonic in range(1, 10)]
    variant = variant_of(functools.reduce(lambda total, wave: add(wave, total), waves, last), F32)
    assert not loops_of(variant).wide.fits_rpt
    check_at_random_sizes(variant, times=4, absolute=2e-6)


def test_more_inputs_than_registers_are_not_joined():
    variant = variant_of(functools.reduce(add, map(operand, range(8))))
    assert not own.has_kernel(variant)
    with pytest.raises(InputError, match="more inputs than the 7"):
        try_call(variant, [4], [None] * 9)
    check_at_random_sizes(variant_of(functools.reduce(add, map(operand, range(7))), F16, F32))
    check_at_random_sizes(variant_of(functools.reduce(add, [X, *map(row, range(1, 5))]), F16, FP8))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_large_angles(name):
    angles = np.random.default_rng(0).uniform(-400_000, 400_000, 2000) * np.repeat([1, 1e-5], 1000)
    angles = np.append(angles, [0, 1e9, 1e30, -3e38]).astype(np.float32)
    found = run(variant_of(apply(name, X), F32), [angles])
    np.testing.assert_allclose(found[:-3], getattr(np, name)(angles[:-3].astype(float)), 0, 2e-7)
    assert found[-4] == getattr(math, name)(0)
    assert abs(found).max() <= 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("sigmoid", [-200, -80, -30, -10, 20, 1e30, -np.inf]),
        ("log1p", [1e-30, -1e-10, 6e-8, 1e-4, -0.999999, -1, -2, 1e38, np.inf, 0]),
        ("erf", [1e-20, -1e-3, 3.5, 4.5, -1e30, np.nan, 0]),
    ],
)
def test_tails(name, arguments):
    arguments = np.float32(arguments)
    expected = meaning(apply(name, X), [arguments.astype(float)], np.float64)
    np.testing.assert_allclose(run(variant_of(apply(name, X), F32), [arguments]), expected, 3e-7, 1e-45)


def test_f32_has_no_subnormal_results():
    assert run(variant_of(apply("sigmoid", X), F32), [[-95]]) == 0 == run(variant_of(multiply(X, X), F32), [[1e-20]])


def test_the_activations_at_every_finite_f16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = halves[np.isfinite(halves)].astype(float)
    np.testing.assert_allclose(run(variant_of(gelu(X)), [x]), meaning(gelu(X), [x], np.float64), 2e-3, 7e-4)
    np.testing.assert_allclose(run(variant_of(SILU), [x]), meaning(SILU, [x], np.float64), 2e-3, 6e-7)
    for scale in 7, 8:
        found = run(variant_of(gelu(X), F16, FP8, scale), [np.array([60000, -60000, 20000, 40000])])
        np.testing.assert_allclose(found, np.minimum([60000, 0, 20000, 40000], 240 * 2**scale), 0.065)


def test_sums_and_products_that_f16_could_not_hold_on_the_way():
    large = np.array([60000, 300])
    assert run(variant_of(add(add(X, Y), Z)), [large, large, -large]).tolist() == [60000, 300]
    assert run(variant_of(PRODUCTS), [large, [2, 300], large, [-1, -299]]).tolist() == [60000, 300]


@pytest.mark.parametrize("precision", [F16, F32])
def test_a_value_that_is_not_chosen_reaches_no_result(precision):
    bad, tiny = np.array([np.nan, np.inf, -np.inf, 60000]), np.full(4, 2.0**-20)
    assert (run(variant_of(expression_of("where"), precision), [np.zeros(4), bad, tiny]) == tiny).all()
    assert (run(variant_of(expression_of("where"), precision), [np.ones(4), tiny, bad]) == tiny).all()
    assert (run(variant_of(expression_of("maximum"), precision), [-abs(bad), tiny]) == tiny).all()
    assert (run(variant_of(expression_of("mask"), precision), [bad, np.full(4, -65504)]) == -65504).all()
    assert (run(variant_of(expression_of("mask"), precision), [bad, np.full(4, -np.inf)]) <= -65504).all()


@pytest.mark.parametrize("expression", [multiply(X, Y), multiply(multiply(X, Y), 1.1), apply("divide", X, Y)], ids=str)
def test_a_result_too_large_for_f16_saturates_and_is_counted(expression):
    inputs = [[60000, -60000, 1, 1], [0, 0, 1, 1] if expression.function == "divide" else [2, 2, 1, 1]]
    assert run(variant_of(expression), inputs)[:2].tolist() == [65504, -65504]
    assert try_call(variant_of(expression), [4], [None, *(codes_of(x, F16) for x in inputs)]).overflows == 2


@pytest.mark.parametrize(("result", "scale"), [(F16, 0), (FP8, -4)])
@pytest.mark.parametrize("expression", [X, add(X, 1), gelu(X), SILU, apply("sqrt", X)], ids=str)
def test_the_simulator_follows_infinities(expression, result, scale):
    run(variant_of(expression, F16, result, scale), [[np.inf, -np.inf, np.nan, 1]])


@pytest.mark.parametrize(
    ("variant", "elements", "pass_slots"),
    [
        (variant_of(add(X, Y)), 4, 3),
        (variant_of(multiply(X, 2)), 4, 2),
        (variant_of(add(add(X, row(1)), Z)), 4, 4),
        (variant_of(expression_of("mask")), 4, 4),
        (variant_of(gelu(X)), 4, 8),
        (variant_of(BIAS_GELU), 4, 9),
        (variant_of(BIAS_GELU, F16, FP8, -4), 8, 17),
        (variant_of(X, F16, FP8, -4), 8, 3),
        (variant_of(X, FP8, F16, -4), 4, 2),
    ],
    ids=lambda value: getattr(value, "label", None),
)
def test_the_hot_loops_keep_their_speed(variant, elements, pass_slots):
    loop = loops_of(variant).wide
    assert (loop.elements, slots(loop.body)) == (elements, pass_slots)


def test_the_formula_takes_arrays():
    variant, rows, widths = variant_of(BIAS_GELU, F16, FP8), np.array([1, 7, 40]), np.array([2152, 36, 8])
    assert own.cycles(variant, rows, widths).tolist() == [
        own.cycles(variant, *size) for size in zip(rows, widths, strict=True)
    ]


def test_the_prices_import_no_code():
    script = "import sys, ipubuild.kernels.own; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "kernels.assembler" not in modules
