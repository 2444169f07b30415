import numpy as np
import pytest

from ipubuild.ir import views
from ipubuild.ir.layout.layout import Axis, Cut, Layout, Sharing, resolve
from ipubuild.ir.layout.order import Form, Order
from ipubuild.ir.layout.spread import spread
from ipubuild.ir.reshard import Reshard
from ipubuild.ir.views import Move, View, ViewKind
from ipubuild.planner.convert.copies import calls_before
from ipubuild.planner.convert.messages import SAFE_ITEMS
from ipubuild.planner.convert.strategy import Conversion, Route, Strategy, choose, is_alias, reshards_of
from ipubuild.planner.convert.transfers import plan_transfers
from ipubuild.target.chip import Target
from ipubuild.target.fabric import MAX_ITEMS, loopback_collides, pair_collides
from ipubuild.target.precision import Precision
from ipubuild.target.topology import MAX_TILES

F16, FP8 = Precision.F16, Precision.FP8
LEFT, RIGHT = Order(Form.AMP_LEFT, 16), Order(Form.AMP_RIGHT, 16)
CHIP = Target(64)


def whole(shape, order, group, sharing=Sharing.COPIES, tiles=64, grains=(1, 16)):
    return resolve(shape, Layout(tiles, tuple(map(Axis, grains)), order, group, sharing))


def by_rows(shape, parts, grain=4, stride=1):
    return resolve(shape, Layout(8, (Axis(1, (Cut(parts, stride),)), Axis(grain)), Order()))


def test_one_multicast_serves_all_copies_and_is_split_only_at_the_fabrics_limit():
    target = whole((400, 64), LEFT, Cut(5, 1))
    plan = plan_transfers(Reshard(target.shared_as(Sharing.OWNER), View(target.shape), target, F16))
    assert plan.receivers.tolist() == [[0, 1, 2, 3, 4]]
    assert plan.items.tolist() == [3200] * 4
    assert plan.items.sum() > 3 * MAX_ITEMS
    assert plan.loopback.all()


def test_adjacent_runs_merge():
    source = resolve((32, 64), Layout(8, (Axis(), Axis(16, (Cut(2, 1),))), LEFT))
    plan = plan_transfers(Reshard(source, View(source.shape), whole((32, 64), LEFT, Cut(3, 2), tiles=8), F16))
    assert plan.messages.size_bytes.tolist() == [2048, 2048]


@pytest.mark.parametrize(("group", "paired"), [(Cut(4, 1), True), (Cut(3, 1), False), (Cut(4, 2), False)])
def test_only_whole_pairs_of_partners_are_paired(group, paired):
    target = whole((400, 64), LEFT, group)
    conversion = Conversion(target.shared_as(Sharing.SLICES), View(target.shape), target, F16)
    assert choose(conversion, CHIP, pairing=True) == Strategy(Route.DIRECT, paired)
    assert choose(conversion, CHIP, pairing=False) == Strategy(Route.DIRECT)


def test_a_loopback_that_no_timing_encodes_is_split():
    target = whole((1, 56), Order(), Cut(2, 1), grains=(1, 4))
    assert plan_transfers(Reshard(target.shared_as(Sharing.OWNER), View(target.shape), target, F16)).items.tolist() == [
        14,
        14,
    ]


def test_long_messages_never_collide_and_nor_do_the_halves_of_those_that_do():
    tile, items = np.arange(MAX_TILES)[:, None], np.arange(MAX_ITEMS + 1)
    loopbacks = loopback_collides(tile, items)
    assert not (loopbacks | pair_collides(tile, items))[:, SAFE_ITEMS:].any()
    assert not (loopbacks & (loopbacks[:, items // 2] | loopbacks[:, items - items // 2])).any()


def test_small_pieces_for_many_tiles_go_through_relays():
    source, target = spread((128, 256), Order(), 64), whole((128, 256), LEFT, Cut(64, 1))
    assert choose(Conversion(source, View(source.shape), target, F16), CHIP, pairing=True) == Strategy(
        Route.RELAYED, True
    )


def test_a_transposition_is_done_once_by_the_packing_kernel():
    source, target = spread((128, 64), LEFT, 64), whole((128, 64), RIGHT, Cut(8, 1), grains=(16, 16))
    assert choose(Conversion(source, View(source.shape), target, F16), CHIP, pairing=False).route is Route.PACKED


@pytest.mark.parametrize("order", [LEFT, Order()])
def test_long_columns_are_transposed_on_the_way(order):
    source, target = spread((4096, 32), order, 64), spread((32, 4096), Order(), 64)
    conversion = Conversion(source, View(source.shape).then(views.transpose(source.shape, (1, 0))), target, F16)
    reshards = reshards_of(conversion, choose(conversion, CHIP, pairing=False), CHIP)
    assert sum(len(plan_transfers(reshard).paired) for reshard in reshards) < 4096


def test_fp8_panels_travel_at_their_own_width():
    order = Order(Form.AMP_LEFT, FP8.panel)
    source, target = spread((1, 256), order, 8), whole((1, 256), order, Cut(3, 1), tiles=8, grains=(1, 32))
    assert plan_transfers(Reshard(source, View(source.shape), target, FP8)).messages.size_bytes.tolist() == [32] * 8


def test_identical_ownership_is_free_and_nothing_else_is():
    source = by_rows((8, 12), 4)

    def free(target, *moves):
        return is_alias(Conversion(source, View(source.shape).then(*moves), target, F16))

    assert free(source)
    assert free(by_rows((4, 24), 4), views.reshape((4, 24)))
    assert not free(by_rows((8, 12), 4, stride=2))
    assert not free(by_rows((8, 12), 4, grain=16))
    assert not free(by_rows((8, 10), 4), Move(ViewKind.SLICE, (8, 10), (0, 0)))
    assert not free(by_rows((4, 12), 2), Move(ViewKind.SLICE, (4, 12), (2, 0)))


def test_padding_that_no_transfer_writes_is_cleared():
    source, target = by_rows((8, 20), 4), whole((8, 20), LEFT, Cut(2, 1), tiles=8)
    plan = plan_transfers(Reshard(source, View(source.shape), target, F16))
    written = np.zeros(8 * 32 * 2, bool)
    (fill,) = calls_before(plan, F16, CHIP)
    assert (fill.variant.name, fill.tile.tolist()) == ("zero_fill", [0, 1])
    landed = zip(plan.messages.target_offset, plan.messages.size_bytes, strict=True)
    for start, size in [*landed, (fill.operands[0, 0], fill.arguments[0, 0])]:
        written[start : start + size] = True
    assert written.all()


def test_pieces_that_stay_on_their_tile_become_one_strided_copy():
    source, target = (whole((60, width), Order(), Cut(1), grains=(1, 4)) for width in (32, 16))
    plan = plan_transfers(
        Reshard(source, View(source.shape).then(Move(ViewKind.SLICE, target.shape, (0, 16))), target, F16)
    )
    assert not len(plan.items)
    assert [(calls.variant.name, calls.arguments.tolist()) for calls in calls_before(plan, F16, CHIP)] == [
        ("copy_strided64", [[60, 32, 32, 64]])
    ]
