"""The helpers for tables."""

import numpy as np
import pytest

from ipubuild.support.arrays import stable_order


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("count", [0, 1, 1000])
def test_stable_order_is_that_of_a_stable_sort(dtype, count):
    """The keys span their type, repeat, and differ in their lowest bits alone."""
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, 0, 1, 2, limits.max - 1, limits.max], dtype)
    keys = np.random.default_rng(0).choice(values, count)
    assert np.array_equal(stable_order(keys), np.argsort(keys, kind="stable"))
