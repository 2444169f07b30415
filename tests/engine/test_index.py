import random
import shutil
from pathlib import Path

from ipubuild import Run
from ipubuild.engine.history import log
from ipubuild.engine.store import index
from tests.engine import toy


def test_no_damage_to_the_index_loses_a_step_or_lifts_a_revocation():
    with Run("cache", "test") as run:
        run.map(lambda size: run.call(toy.round_down, size), range(100))
    revoked = toy.logged("ran")[0]
    with Run("cache", "test") as run:
        run.record("revoked", key=revoked["key"], result=revoked["result"])
    path, choose = Path("cache/index.sqlite"), random.Random(0)
    intact, keys = path.read_bytes(), [it["key"] for it in toy.logged("ran")]
    places = [intact.index(bytes.fromhex(key)) + choose.randrange(49) for key in keys[:15]]
    for at in [*places, *choose.sample(range(100), 15), *choose.sample(range(len(intact)), 15)]:
        path.write_bytes(intact)
        toy.flip(path, at)
        reader = index.Index(Path("cache"))
        assert [len(reader.look_up(key).actions) for key in keys] == [0] + [1] * (len(keys) - 1)
        reader.close()


def test_an_index_deleted_under_two_runs_loses_nothing():
    with Run("cache", "one") as one, Run("cache", "other") as other:
        one.call(toy.round_down, 1)
        Path("cache/index.sqlite").unlink()
        other.call(toy.round_down, 2)
        one.call(toy.round_down, 3)
    with Run("cache", "test") as run:
        run.map(lambda size: run.call(toy.round_down, size), (1, 2, 3))
    assert toy.ran(run) == set()


def test_a_run_that_died_before_indexing_its_last_step_is_replayed_once():
    toy.build(value=1)
    shutil.copy("cache/index.sqlite", "earlier")
    Path("cache/running", toy.build(value=2).id).touch()
    shutil.copy("earlier", "cache/index.sqlite")
    assert toy.ran(toy.build(value=2)) == set()
    assert list(Path("cache/running").iterdir()) == []


def test_a_no_op_build_reads_no_log_and_lists_no_objects(monkeypatch):
    toy.build()
    for module, name in ((index, "read_events"), (index, "run_ids"), (log, "read_segment")):
        monkeypatch.delattr(module, name)
    monkeypatch.delattr("ipubuild.engine.store.objects.Store.objects")
    assert toy.ran(toy.build()) == set()
