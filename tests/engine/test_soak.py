import contextlib

import pytest

from ipubuild.engine.history.log import read_segment, run_ids
from tests.engine import toy
from tests.engine.ledger import Ledger
from tests.engine.soak import WEIGHTS, Soak, soak


@pytest.mark.slow
def test_a_slice_of_the_soak(tmp_path):
    faults = [*WEIGHTS, *(it for it in WEIGHTS if it != "edit_code")]
    assert soak(tmp_path / "soak", faults, seed=1).faults.total() == len(faults)


def test_eight_builds_at_once_on_an_empty_store_give_one_package_and_a_valid_log(workspace, tmp_path):
    with contextlib.closing(Soak(tmp_path / "race", seed=0)) as it:
        assert not it.cache.exists()
        it.race(builds=8, collections=0)
    readings = [read_segment(it.cache, run_id) for run_id in run_ids(it.cache)]
    assert [(events[-1]["outcome"], unreadable) for events, unreadable in readings] == [("ok", 0)] * 8
    assert workspace.run("verify", "--cache", it.cache).status == 0


def test_the_soak_notices_a_needless_rerun(tmp_path):
    ledger = Ledger(tmp_path / "cache")
    toy.build()
    ledger.audit()
    (tmp_path / "cache/index.sqlite").unlink()
    next((tmp_path / "cache/log").iterdir()).unlink()
    toy.build()
    with pytest.raises(AssertionError, match="ran again"):
        ledger.audit()
