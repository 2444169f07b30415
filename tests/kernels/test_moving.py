"""The kernels that move data, on the emulator, against numpy, the simulator and their formulas."""

import numpy as np
import pytest

from ipubuild.ir.calls import make_calls
from ipubuild.ir.kernels import F16, F32, FP8, Variant
from ipubuild.kernels import catalog, own
from ipubuild.tools.kernels.trial import codes_of, try_call

SOURCE_ELEMENTS = 3000


def one_call(variant, arguments, table=None):
    return make_calls(variant, np.zeros(1, int), arguments, (0, 0), table)


def result_of(name, arguments, operands, precision=F16, table=None, **placement):
    variant = Variant(name, precision, precision)
    trial = try_call(variant, arguments, operands, table=table, **placement)
    (emulated,), (simulated,) = trial.emulated, trial.simulated
    assert trial.strays == []
    np.testing.assert_array_equal(emulated, simulated)
    (price,) = own.call_cycles(one_call(variant, arguments, table))
    assert price == pytest.approx(trial.cycles, rel=0.02, abs=24), arguments
    return emulated, trial.cycles


def random_bytes(rng, size):
    return rng.integers(0, 256, size, np.uint8)


@pytest.mark.parametrize(("name", "word"), [("copy", 8), ("copy_supervisor", 4)])
def test_copies(name, word):
    rng = np.random.default_rng(1)
    for words in [*range(14), *rng.integers(14, 3000, 4).tolist()]:
        source = random_bytes(rng, words * word)
        found, _ = result_of(name, (source.size,), [None, source])
        np.testing.assert_array_equal(found, source)


@pytest.mark.parametrize(("name", "word"), [("copy_strided64", 8), ("copy_strided32", 4)])
def test_strided_copies_leave_the_gaps(name, word):
    rng = np.random.default_rng(2)
    for _ in range(25):
        rows, words = rng.integers(1, rng.choice([4, 50], 2)).tolist()
        size, to, of = words * word, (words + int(rng.integers(4))) * word, int(rng.integers(2 * words)) * word
        expected, source = (random_bytes(rng, (rows - 1) * stride + size) for stride in (to, of))
        found, _ = result_of(name, (rows, size, to, of), [expected, source])
        for row in range(rows):
            expected[row * to : row * to + size] = source[row * of : row * of + size]
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("address", [0x70000, 0x70004])
def test_a_fill_clears_at_either_alignment(address):
    for words in [*range(18), 1001, 5000]:
        found, _ = result_of("zero_fill", (4 * words,), [None], addresses=[address])
        assert (found.size, found.any()) == (4 * words, False)


@pytest.mark.parametrize(("rows", "width"), [(16, 16), (48, 16), (16, 80), (112, 48), (768, 16), (176, 208)])
def test_packing_transposes_each_panel(rows, width):
    matrix = codes_of(np.random.default_rng(3).normal(size=(rows, width)), F16)
    found, _ = result_of("pack_block_major", (rows, width), [None, matrix])
    expected = matrix.reshape(rows // 16, 16, width // 16, 16).transpose(2, 0, 3, 1)
    np.testing.assert_array_equal(found.view(np.uint16), expected.ravel())


def random_table(rng):
    """Boxes of any rank and alignment that share no element of the result, and the size of that result."""
    rows, end = [], 0
    for _ in range(rng.integers(1, 9)):
        counts = rng.permutation([rng.integers(1, 40), *rng.choice([1, 1, 2, 3, 5], 4)])
        strides, extent = [], rng.choice([1, 1, 1, 2, 3])
        for count in counts:
            strides.append(extent)
            extent = extent * count + rng.choice([0, 0, 1, 4])
        dimensions = rng.permutation(np.column_stack((counts, strides, rng.integers(0, 40, 5))))
        start, step = rng.integers(0, 100, 2)
        for repeat in range(rng.choice([1, 1, 3]) if extent < 500 else 1):
            rows.append([end, start + repeat * step, *dimensions.ravel()])
            end += extent
    return np.array(rows, np.int32), int(end)


def rearranged(name, precision, table, n):
    rng, dtype = np.random.default_rng(4), f"<u{precision.size_bytes}"
    before, source = (random_bytes(rng, count * precision.size_bytes).view(dtype) for count in (n, SOURCE_ELEMENTS))
    found, cycles = result_of(name, (n, SOURCE_ELEMENTS, 0, len(table)), [before, source], precision, table)
    expected = before * (name == "insert")
    for to, of, *dimensions in table:
        counts, to_strides, of_strides = np.reshape(dimensions, (-1, 3)).T.astype(int)
        index = np.indices(counts).reshape(len(counts), counts.prod())
        expected[to + to_strides @ index] = source[of + of_strides @ index]
    np.testing.assert_array_equal(found.view(dtype), expected)
    return cycles


@pytest.mark.parametrize("precision", [FP8, F16, F32])
@pytest.mark.parametrize("name", ["rearrange", "insert"])
def test_any_table(name, precision):
    rng = np.random.default_rng(5)
    for _ in range(20):
        rearranged(name, precision, *random_table(rng))
    for table, n in (([[1, 7]], 3), (np.zeros((0, 5)), 8), ([[0, 3, 16, 1, 0]], 16)):
        rearranged(name, precision, np.array(table, np.int32), n)


@pytest.mark.parametrize("precision", [FP8, F16])
def test_rows_from_many_tiles_become_one_quick_transpose(precision):
    table = np.array([[row, 60 * row, 60, 48, 1] for row in range(48)], np.int32)
    assert rearranged("rearrange", precision, table, 48 * 60) < 1.7 * 48 * 60
    (words,) = catalog.tables(one_call(Variant("rearrange", precision, precision), (48 * 60, 3000, 0, 48), table))
    assert words.nbytes <= 280


def test_calls_that_share_a_table_get_their_own_words_and_prices():
    rng, variant = np.random.default_rng(6), Variant("rearrange", F16, F16)
    tables, sizes = zip(*(random_table(rng) for _ in range(4)), strict=True)
    ends, which = np.cumsum([0, *map(len, tables)]), np.array([2, 0, 3, 2])
    arguments = np.array(sizes)[which], SOURCE_ELEMENTS, ends[which], ends[which + 1]
    calls = make_calls(variant, np.arange(4), arguments, (0, 0), np.concatenate(tables))
    for index, words, price in zip(which, catalog.tables(calls), own.call_cycles(calls), strict=True):
        alone = one_call(variant, (sizes[index], SOURCE_ELEMENTS, 0, len(tables[index])), tables[index])
        assert ([words.tolist()], [price]) == ([catalog.tables(alone)[0].tolist()], own.call_cycles(alone).tolist())
