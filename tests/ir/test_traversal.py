import itertools
import random

import numpy as np
import pytest

from ipubuild.ir import views
from ipubuild.ir.index_runs import ZERO, runs_of, take
from ipubuild.ir.layout.layout import Axis, Cut, Layout, Sharing, resolve
from ipubuild.ir.layout.order import Addressing, Form, Order
from ipubuild.ir.layout.patches import patches_of
from ipubuild.ir.layout.traversal import Side, traverse
from ipubuild.ir.views import Move, View, ViewKind
from ipubuild.target.precision import Precision
from tests.ir.oracle import index_of

EXTENTS = (2, 64, 64)


def random_order(rng, precision):
    block = (rng.choice([32, 64]), rng.choice([8, 16]))
    return Order(rng.choice(list(Form)), precision.panel, block, rng.random() < 0.4, rng.random() < 0.5)


def side(order, origin, extents=EXTENTS):
    addressing = Addressing.of(order, np.array([extents]))
    return Side(addressing, np.zeros(1, int), np.array([origin]), np.arange(len(extents)))


def listed(runs):
    return sorted(
        (target + step, source + step) for target, source, length in zip(*runs, strict=True) for step in range(length)
    )


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("seed", range(15))
def test_partial_views_agree_with_the_oracle(precision, seed):
    rng = random.Random(f"{precision}{seed}")
    extent = [rng.randint(1, min(length, 40)) for length in EXTENTS]
    orders = [random_order(rng, precision) for _ in range(2)]
    origins = [
        [rng.choice([0, rng.randint(0, whole - part)]) for whole, part in zip(EXTENTS, extent, strict=True)]
        for _ in orders
    ]
    in_semantic_order = [
        tuple(index_of(order, EXTENTS, np.add(origin, step)) for order, origin in zip(orders, origins, strict=True))
        for step in itertools.product(*map(range, extent))
    ]
    traversal = traverse(np.array([extent]), *map(side, orders, origins))
    runs, summary = traversal.runs(), traversal.summary()
    assert listed(runs) == sorted(in_semantic_order)
    assert (summary.elements, summary.fragments) == (len(in_semantic_order), len(runs.length))
    assert summary.alignment == np.gcd.reduce([*runs.length, *runs.target, *runs.source])


@pytest.mark.parametrize("form", Form)
@pytest.mark.parametrize("extents", [EXTENTS, (2, 0, 64)])
def test_a_whole_allocation_is_one_run_even_when_empty(form, extents):
    block = side(Order(form, 16, (32, 16)), [0, 0, 0], extents)
    traversal = traverse(np.array([extents]), block, block)
    assert traversal.runs().length.tolist() == [np.prod(extents)]
    assert traversal.summary().contiguous


def test_a_huge_box_takes_a_few_rows():
    extents = (1, 2**20, 2**20)
    block = side(Order(Form.AMP_LEFT, 16), [0, 3, 16], extents)
    traversal = traverse(np.array([[1, 10**6, 16 * 60_000]]), block, block)
    assert len(traversal.counts) == 1
    assert traversal.summary() == (10**6 * 16 * 60_000, 60_000, 16, False)


@pytest.mark.parametrize("seed", range(40))
def test_patches_cover_any_chain_of_views_exactly(seed):
    rng, base = random.Random(seed), np.arange(2 * 6 * 10).reshape(2, 6, 10)
    view, wanted = View(base.shape), base
    for kind in rng.choices(list(ViewKind), k=4):
        if kind is ViewKind.TRANSPOSE:
            order = tuple(rng.sample(range(wanted.ndim), wanted.ndim))
            move, wanted = views.transpose(wanted.shape, order), wanted.transpose(order)
        elif kind is ViewKind.RESHAPE:
            wanted = wanted.reshape(rng.choice([rows for rows in range(1, 13) if wanted.size % rows == 0]), 1, -1)
            move = views.reshape(wanted.shape)
        elif kind is ViewKind.BROADCAST:
            wanted = np.broadcast_to(wanted, (2, *(3 if length == 1 else length for length in wanted.shape)))
            move = views.broadcast(wanted.shape)
        elif kind is ViewKind.PAD:
            widths = [(rng.randrange(2), rng.randrange(2)) for _ in wanted.shape]
            wanted = np.pad(wanted, widths, constant_values=-1)  # No patch covers the zeros.
            move = Move(kind, wanted.shape, tuple(before for before, _ in widths))
        elif kind is ViewKind.TAKE:
            axis = rng.randrange(wanted.ndim)
            length = wanted.shape[axis]
            indices = [*range(rng.randrange(length), length), ZERO, *range(length), *rng.choices(range(length), k=3)]
            wanted = take(wanted + 1, axis, runs_of(indices)) - 1
            move = Move(kind, wanted.shape, (axis, *runs_of(indices)))
        else:
            starts = tuple(rng.randrange(length // 2 + 1) for length in wanted.shape)
            wanted = wanted[tuple(slice(start, None) for start in starts)]
            move = Move(kind, wanted.shape, starts)
        view = view.then(move)
    found, patches = np.full(wanted.shape, -1), patches_of(view)
    for origin, extent, base_origin in zip(patches.origin, patches.extent, patches.base_origin, strict=True):
        for step in itertools.product(*map(range, extent)):
            stored = base_origin.copy()
            for axis, distance in zip(patches.base_axes, step, strict=True):
                if axis is not None:
                    stored[axis] += distance
            assert found[tuple(origin + step)] == -1
            found[tuple(origin + step)] = base[tuple(stored)]
    assert np.array_equal(found, wanted)


def test_uneven_cuts_pad_only_the_last_part():
    axes = Axis(1, (Cut(2, 1),)), Axis(16, (Cut(2, 2),))
    resolved = resolve((5, 40), Layout(13, axes, Order(Form.AMP_LEFT, 16), Cut(3, 4), Sharing.SLICES))
    assert resolved.padded_shape == (5, 48)
    assert resolved.extents.tolist() == [[3, 32], [3, 16], [2, 32], [2, 16]]
    assert resolved.by_block("stop").tolist() == [[3, 32], [3, 40], [5, 32], [5, 40]]
    assert resolved.tile_sizes.tolist() == [32, 32, 16, 16, 32, 16, 16, 16, 32, 16, 16, 0, 0]
