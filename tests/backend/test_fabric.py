import numpy as np
import pytest

from ipubuild.support.errors import CheckError
from ipubuild.target import fabric, topology
from ipubuild.verify.check.rows import check_rows
from tests.backend.phases import A, B, Transfer, is_valid, phase_of, rows_at

TILES = np.arange(topology.MAX_TILES)


@pytest.mark.parametrize(
    ("source", "receiver", "route"),
    [(0, 1286, (-23, 1)), (736, 100, (49, 2)), (1286, 1471, (-14, 2)), (32, 0, (3, 1)), (0, 2, (-31, 1))],
)
def test_routes_are_those_measured_on_hardware(source, receiver, route):
    assert topology.route(topology.physical(source), topology.physical(receiver)) == route


def test_routes_span_the_known_range():
    mux = topology.route(topology.physical(TILES)[:, None], topology.physical(TILES)).mux
    assert (mux.min(), mux.max()) == (-78, 112)


def test_physical_numbers_are_distinct_and_keep_partners_together():
    physical = topology.physical(TILES)
    assert len(set(physical)) == len(TILES)
    assert (physical[topology.partner(TILES)] == physical ^ 2).all()
    assert (physical // 64 == topology.row(TILES)).all()


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("source", [0, 45, 1471])
def test_the_refused_lengths_are_exactly_those_that_cannot_be_encoded(source, paired):
    refused = 0
    for items in range(1, 101):
        transfer = Transfer(source, A, items << paired, [(source, B), (source ^ 1, B)], paired)
        phase = phase_of(1472, [transfer])
        try:
            check_rows(phase, rows_at(phase, [100]))
            encodes = True
        except CheckError:
            encodes = False
        collides = fabric.loopback_collides(source, items, paired) or (paired and fabric.pair_collides(source, items))
        assert encodes == is_valid(phase) == (not collides), items
        refused += not encodes
    assert refused >= 2
