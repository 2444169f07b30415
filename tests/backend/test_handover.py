"""When the direction of paired payloads changes, the other member of the pair takes over the mux."""

import lzma
from pathlib import Path

import numpy as np
import pytest

import ipubuild
from ipubuild.verify.check.decoder import TILE_SHIFT, decode
from ipubuild.verify.check.rows import HandoverError, check_rows
from tests.backend.phases import A, B, C, Transfer, phase_of, rows_at, rows_for

RULE = "the pair's mux changes hands before the paired format is off"


def from_both_directions(receiver):
    return phase_of(
        64,
        [
            Transfer(source, A, 400, [(receiver, address), (receiver + 1, address)], paired=True)
            for source, address in ((20, B), (60, C))
        ],
    )


def handover_events(rows):
    """The events from the first format's going off to the second select."""
    program = decode(rows, 64)
    events = (1 << TILE_SHIFT) - 1
    _, _, select, _ = np.sort(program.muxes.time & events)
    return select - (program.formats.time & events)[program.formats.value == 0].min()


@pytest.mark.parametrize("receiver", [0, 44])
def test_the_checker_allows_no_select_before_the_format_is_off(receiver):
    phase = from_both_directions(receiver)
    earliest = 900 - handover_events(rows_at(phase, [100, 900]))
    # On the very event, the select would share it with the member's own format control, which no row can hold.
    check_rows(phase, rows_at(phase, [100, earliest + 1]))
    too_soon = rows_at(phase, [100, earliest - 1])
    with pytest.raises(HandoverError, match=rf"tile \d+, event \d+: {RULE}"):
        check_rows(phase, too_soon)
    assert check_rows(phase, too_soon, check_handovers=False).target_address.tolist() == [B, C, B, C]


@pytest.mark.parametrize("receiver", [0, 44])
def test_the_scheduler_waits_no_longer_than_it_must(receiver):
    assert handover_events(rows_for(from_both_directions(receiver))) == 1


def test_a_pair_takes_all_of_one_direction_before_the_other():
    sources = [tile for pair in range(0, 24, 2) for tile in (pair, 46 + pair)]
    transfers = [
        Transfer(source, A, 400, [(tile, B + 1600 * index) for tile in (44, 45)], paired=True)
        for index, source in enumerate(sources)
    ]
    formats = decode(rows_for(phase_of(92, transfers)), 92).formats
    directions = formats.value[(formats.time >> TILE_SHIFT == 44) & (formats.value > 0)]
    assert np.count_nonzero(np.diff(directions)) == 1


@pytest.fixture
def early(workspace):
    """An MLP of 96 tokens, width 128 and hidden 256 on 48 tiles, built by c208ece, which lacked the rule."""
    packed = Path(__file__).with_name("early_handover.ipupkg.xz")
    Path("early.ipupkg").write_bytes(lzma.decompress(packed.read_bytes()))
    return "early.ipupkg"


def test_an_earlier_package_is_simulated_and_fails_validation_by_the_rule_alone(workspace, early):
    log = ipubuild.load(early).validate()
    assert [output["passed"] for output in log["outputs"]] == [True, True]
    assert not log["passed"]
    assert RULE in log["broken_rule"]
    outcome = workspace.run("validate", early)
    assert outcome.status == 1
    assert outcome.out.strip().endswith("build the package again")


def test_an_earlier_package_runs_with_a_warning(workspace, early, capsys):
    outcome = workspace.run("run", early, "--outputs", "out.npz")
    assert outcome.status == 0
    assert outcome.err.count(RULE) == 1
    assert workspace.run("validate", early, "--outputs", "out.npz", "--backend", "made-up").status == 0
    ipubuild.load(early).start()
    assert RULE in capsys.readouterr().err


def test_the_same_model_now_obeys_the_rule(workspace):
    sizes = ("tokens=96", "width=128", "hidden=256", "tiles=48")
    assert workspace.build("--set=search.weight_copies=null", *(f"--set=models.mlp.{size}" for size in sizes)).json
    assert workspace.validate().json["broken_rule"] is None
