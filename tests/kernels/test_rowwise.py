"""The rowwise kernels on the emulator, against numpy, the simulator and their formulas."""

import numpy as np
import pytest

from ipubuild.ir.expression import ROW, apply, operand, row
from ipubuild.ir.kernels import F16, F32, FP8, UNCHANGED, Variant
from ipubuild.ir.operators import OPERATORS
from ipubuild.kernels.rowwise import cost
from ipubuild.support.arrays import round_up
from ipubuild.tools.kernels.trial import codes_of, try_call, values_of

WITH_BIAS = apply("add", row(0), operand(1))
WITH_RESIDUAL = apply("add", operand(0), apply("add", operand(1), row(2)))
NORMS = "layer_norm", "rms_norm"
TOLERANCES = {F32: 2e-5, F16: 3e-3, FP8: 7e-2}
"""Relative to the largest result in a row."""


def norm(operator, precision=F16, result=None, expression=UNCHANGED, name="rowwise", epsilon=1e-5):
    scale = -4 if result is FP8 else 0
    vectors = OPERATORS[operator].operand_count - 1
    return Variant(name, precision, result or precision, scale, epsilon, expression, operator, vectors)


def shapes(seed, count=5):
    """Rows, widths and strides. They have whole rows and shared ones, with and without padding."""
    random = np.random.default_rng(seed)
    for index in range(count):
        rows = int(random.integers(1, [3, 9, 20][index % 3]))
        width = int(random.integers(1, [700, 300, 40][index % 3]))
        yield rows, width, round_up(width, 4) + 8 * (index == 4)


def held(values, precision):
    return values_of(codes_of(values, precision), precision).astype(np.float64)


def padded(values, stride, precision):
    return codes_of(np.pad(values, ((0, 0), (0, stride - values.shape[1]))), precision)


def run(variant, arguments, operands, *, is_timed=True):
    """The values of each result, once the simulator and the formula have agreed with the emulator."""
    trial = try_call(variant, arguments, operands)
    assert not trial.strays
    if is_timed:
        assert cost.cycles(variant, *arguments) == pytest.approx(trial.cycles, rel=0.02, abs=24), arguments
        assert 0 <= cost.floor(variant, *arguments) <= trial.cycles
    precisions = F32 if variant.name == "row_moments" else variant.result, F32
    results = []
    for emulated, simulated, precision in zip(trial.emulated, trial.simulated, precisions, strict=False):
        results.append(values_of(emulated, precision, variant.scale))
        np.testing.assert_array_equal(results[-1], values_of(simulated, precision, variant.scale), str(arguments))
    return results


def assert_close(result, expected, tolerance):
    """Its padding must be zero."""
    result = result.reshape(len(expected), -1)
    width = expected.shape[1]
    assert not result[:, width:].any()
    assert (np.abs(result[:, :width] - expected) <= tolerance * np.abs(expected).max(axis=1, keepdims=True)).all()


def norm_case(variant, random, rows, width, draw):
    """Its inputs and its vectors, and what it makes of them."""
    precision, leaves = variant.precision, variant.expression.inputs
    inputs = [held(draw((1 if leaf.function == ROW else rows, width)), precision) for leaf in leaves]
    vectors = [held(random.normal(centre, 0.1, (1, width)), precision) for centre in (1, 2)[: variant.vectors]]
    return inputs, vectors, OPERATORS[variant.operator].meaning(sum(inputs), *vectors, variant.epsilon)


def check_whole(variant, random, shape, draw, *, in_place=False):
    rows, width, stride = shape
    inputs, vectors, expected = norm_case(variant, random, rows, width, draw)
    operands = [padded(values, stride, variant.precision) for values in inputs + vectors]
    whole = next(1 + leaf.number for leaf in variant.expression.inputs if leaf.function != ROW)
    (result,) = run(variant, shape, [whole if in_place else None, *operands])
    assert_close(result, expected, TOLERANCES[variant.result])


def check_split(variant, random, shape, parts, draw):
    rows, width, stride = shape
    inputs, vectors, expected = norm_case(variant, random, rows, parts * width, draw)
    cut = [
        [padded(part, stride, variant.precision) for part in np.split(whole, parts, 1)] for whole in inputs + vectors
    ]
    by_part = list(zip(*cut, strict=True))
    taking = norm(variant.operator, variant.precision, None, variant.expression, "row_moments", 0.0)
    moments = np.stack([run(taking, shape, [None, *own[: len(inputs)]])[0] for own in by_part])
    (result,) = run(variant, (rows, width, parts, stride), [None, *by_part[-1], moments])
    assert_close(result, expected[:, -width:], TOLERANCES[variant.result] * (1 + 9 * (width < 8)))


FORMS = [
    (precision, result, expression)
    for precision, result in ((F16, F16), (F16, FP8), (F32, F32), (F32, F16))
    for expression in (UNCHANGED, WITH_BIAS, WITH_RESIDUAL)
]


@pytest.mark.parametrize("operator", NORMS)
@pytest.mark.parametrize("form", range(len(FORMS)))
def test_norms_are_right_whole_and_split(operator, form):
    random = np.random.default_rng(form)
    whole, split = (norm(operator, *FORMS[form], name) for name in ("rowwise", "row_apply"))
    assert cost.has_kernel(whole) and cost.has_kernel(split)
    for index, shape in enumerate(shapes(form)):
        in_place = index % 2 == 0 and whole.precision is whole.result
        check_whole(whole, random, shape, lambda size: random.normal(0.3, 1, size), in_place=in_place)
        check_split(split, random, shape, int(random.integers(1, 4)), lambda size: random.normal(0.3, 1, size))


HARD_ROWS = {
    "the mean dwarfs the spread": lambda random, size: random.normal(1000, 0.7, size),
    "a large mean": lambda random, size: random.normal(-59000, 40, size),
    "equal values": lambda random, size: np.full(size, 60000),
    "large values of both signs": lambda random, size: random.choice([-60000, 60000], size, p=[0.8, 0.2]),
    "an outlier": lambda random, size: random.normal(0, 1, size) + 60000 * (np.arange(size[1]) == 0),
    "small values": lambda random, size: random.normal(0, 1e-4, size),
    "small values that lie close": lambda random, size: random.normal(1e-4, 4e-6, size),
}


@pytest.mark.parametrize("operator", NORMS)
@pytest.mark.parametrize("epsilon", [1e-5, 1e-12])
@pytest.mark.parametrize("kind", HARD_ROWS)
def test_norms_in_f16_are_right_at_the_ends_of_its_range(operator, epsilon, kind):
    random = np.random.default_rng(1)

    def draw(size):
        return HARD_ROWS[kind](random, size)

    check_whole(norm(operator, epsilon=epsilon), random, (7, 301, 304), draw)
    check_split(norm(operator, name="row_apply", epsilon=epsilon), random, (1, 96, 96), 3, draw)


def test_layer_norm_in_f32_is_right_where_the_mean_dwarfs_the_spread():
    random, variant = np.random.default_rng(2), norm("layer_norm", F32)
    inputs, vectors, expected = norm_case(variant, random, 7, 2001, lambda size: random.normal(1e4, 1, size))
    (result,) = run(variant, (7, 2001, 2004), [None, *(padded(values, 2004, F32) for values in inputs + vectors)])
    # Half a unit in the last place of the mean is 5e-4, and results reach 5.
    assert_close(result, expected, 1.5e-4)


def test_moments_are_the_mean_and_the_sum_of_squared_deviations():
    x = held(np.random.default_rng(3).normal(50, 2, (7, 200)), F16)
    (moments,) = run(norm("layer_norm", name="row_moments"), (7, 200, 200), [None, codes_of(x, F16)])
    np.testing.assert_allclose(moments.reshape(7, 2).T, [x.mean(axis=1), 200 * x.var(axis=1)], rtol=1e-5)


def test_a_sum_before_a_norm_that_saturates_counts_as_an_overflow():
    large, vector = np.full((1, 8), 40000, np.float16), np.ones(8, np.float16)
    trial = try_call(norm("rms_norm", expression=WITH_BIAS), (1, 8, 8), [None, large, large, vector])
    assert trial.overflows == 8
    assert np.array_equal(trial.emulated[0], trial.simulated[0])


@pytest.mark.parametrize("precision", [F16, F32])
@pytest.mark.parametrize("operator", ["softmax", "sum", "mean", "max", "min"])
def test_softmax_and_reductions_are_right(operator, precision):
    random, reduces = np.random.default_rng(4), OPERATORS[operator].reduces
    variant = Variant("row_reduce" if reduces else "rowwise", precision, precision, operator=operator)
    assert cost.has_kernel(variant)
    for index, (rows, width, stride) in enumerate(shapes(5, 12)):
        # All of one sign, so that padding would be the extreme.
        x = held(random.normal(20 if index % 2 else -20, 2, (rows, width)), precision)
        place = None if reduces or index % 4 < 2 else 1
        (result,) = run(variant, (rows, width, stride), [place, padded(x, stride, precision)])
        assert_close(result, OPERATORS[operator].meaning(x), TOLERANCES[precision])


@pytest.mark.parametrize("precision", [F16, F32])
def test_softmax_takes_masks_and_large_values(precision):
    x = held([[-np.inf, 0, -65504, 1, 0], [60000, -60000, 60000, 0, 1], [-65504] * 5], precision)
    variant = Variant("rowwise", precision, precision, operator="softmax")
    (result,) = run(variant, (3, 5, 8), [None, padded(x, 8, precision)], is_timed=False)
    assert_close(result, OPERATORS["softmax"].meaning(x), TOLERANCES[precision])


def in_panels(matrix, width, padding=0.0):
    full = np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])), constant_values=padding)
    return codes_of(full.reshape(len(matrix), -1, 16).swapaxes(0, 1), F16)


def check_attention_softmax(variant, scores, width, depth, **options):
    rows, keys = scores.shape
    in_place = variant.result is F16 and rows % 2
    operands = [2 if in_place else None, None, in_panels(scores, width, np.nan if keys % 2 else 65504)]
    result, statistics = run(variant, (rows, keys, width, depth), operands, **options)
    scaled = scores / np.sqrt(depth)
    expected = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    assert_close(result.reshape(-1, rows, variant.result.panel).swapaxes(0, 1), expected, TOLERANCES[variant.result])
    np.testing.assert_allclose(statistics.reshape(rows, 2).T, [scaled.max(axis=1), expected.sum(axis=1)], rtol=2e-3)


ATTENTION_SOFTMAXES = Variant("softmax", F16, F16), Variant("softmax", F16, FP8, -7)


@pytest.mark.parametrize("variant", ATTENTION_SOFTMAXES, ids=lambda variant: variant.result.name)
def test_attentions_softmax_is_right(variant):
    random = np.random.default_rng(6)
    for index, (rows, keys, _) in enumerate([*shapes(7, 18), (8, 729, 0), (13, 128, 0)]):
        scores = held(random.normal(-30, 10, (rows, keys)), F16)
        check_attention_softmax(
            variant, scores, round_up(keys, 16) + 16 * (index % 5 // 2), int(random.integers(1, 99))
        )


@pytest.mark.parametrize("variant", ATTENTION_SOFTMAXES, ids=lambda variant: variant.result.name)
def test_attentions_softmax_stays_finite_on_masked_rows(variant):
    scores = np.full((7, 201), -65504.0)
    scores[1::2, 5] = 60000
    check_attention_softmax(variant, scores, 208, 1, is_timed=False)


@pytest.mark.parametrize("blocks", [1, 2, 3])
def test_merge_joins_blocks_of_keys(blocks):
    random = np.random.default_rng(blocks)
    for values in (1, 6, 16, 33, 72, int(random.integers(1, 130))):
        rows, state = int(random.integers(1, 20)), None
        products = held(random.normal(5, 1, (blocks, rows, values)), F16)
        maxima, sums = held(random.uniform(1, 9, (2, blocks, rows, 1)), F32)
        for block in range(blocks):
            first, last = block == 0, block == blocks - 1
            product = in_panels(products[block], round_up(values, 16))
            statistics = codes_of(np.hstack([maxima[block], sums[block]]), F32)
            operands = [None if first or last else 3, product, statistics, state]
            (state,) = run(Variant("attention_merge", F16, F16 if last else F32), (rows, values, first, last), operands)
        weights = np.exp(maxima)
        assert_close(state, (weights * products).sum(axis=0) / (weights * sums).sum(axis=0), 1.5e-3)


def test_only_sums_and_casts_that_have_code_are_offered():
    x, y = operand(0), operand(1)
    four = apply("add", WITH_RESIDUAL, operand(3))
    for expression in (apply("multiply", x, y), apply("add", x, x), apply("add", x, 1), four):
        assert not cost.has_kernel(norm("layer_norm", expression=expression))
    assert not cost.has_kernel(norm("layer_norm", F32, FP8))
    assert not cost.has_kernel(norm("layer_norm", F16, F32))
    assert not cost.has_kernel(Variant("rowwise", F16, FP8, operator="softmax"))
    assert not cost.has_kernel(Variant("row_reduce", F16, F16, expression=WITH_BIAS, operator="sum"))
