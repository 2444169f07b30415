import itertools
import shutil
import threading

import numpy as np
import pytest

from ipubuild.driver.artifacts import write_artifact
from ipubuild.engine.action import Record
from ipubuild.engine.encoding import Ref, decode, refer
from ipubuild.engine.history.log import read_events, run_ids, segment_path
from ipubuild.engine.run import Run
from ipubuild.engine.step import step
from ipubuild.engine.store.objects import marker
from ipubuild.support.errors import CheckError, InputError

_counter = itertools.count()


@step(layer="first")
def parity(number):
    return number % 2


@step(layer="second")
def spell(bit):
    return ("even", "odd")[bit], refer(np.full(300_000, bit))


@step(layer="first")
def unstable():
    return next(_counter)


@step(layer="first")
def failing():
    raise InputError("no")


def build(cache, number):
    """The result, and how many steps ran in each layer."""
    with Run(cache, "test") as run:
        word, array = run.load(run.call(spell, run.call(parity, number)))
        return (word, int(run.load(array)[0])), {layer: it.ran for layer, it in run.tallies.items() if it.ran}


def test_a_step_whose_input_came_out_unchanged_does_not_run(tmp_path):
    assert build(tmp_path, 3) == (("odd", 1), {"first": 1, "second": 1})
    assert build(tmp_path, 3) == (("odd", 1), {})
    assert build(tmp_path, 5) == (("odd", 1), {"first": 1})


def test_a_value_and_a_reference_to_it_give_one_key(tmp_path):
    with Run(tmp_path, "test") as run:
        assert run.call(spell, 1) == run.call(spell, run.call(parity, 3))
        assert (run.tallies["second"].ran, run.tallies["second"].reused) == (1, 1)


def test_threads_that_want_one_step_run_it_once(tmp_path):
    with Run(tmp_path, "test", jobs=8) as run:
        assert len(set(run.map(lambda _: run.call(spell, 1), range(32)))) == 1
        assert run.tallies["second"].ran == 1


def test_an_action_record_explains_its_step(tmp_path):
    build(tmp_path, 3)
    ran = [it for it in read_events(tmp_path, run_ids(tmp_path)[0]) if it["event"] == "ran"]
    with Run(tmp_path, "test") as run:
        record = Record.parse(run.store.get(ran[1]["record"]))
        code = decode(run.store.get(record.code))
    assert record.inputs == {"bit": (ran[0]["result"],)}
    assert record.outputs == (ran[1]["result"], refer(np.full(300_000, 1)).digest)
    assert {"tests/engine/test_run.py", "ipubuild/engine/encoding.py", "numpy"} <= code.keys()
    assert "ipubuild/engine/run.py" not in code


@pytest.mark.parametrize("damage", ["delete", "empty", "flip"])
def test_a_damaged_object_is_made_again(tmp_path, damage):
    build(tmp_path, 3)
    largest = max((tmp_path / "objects").glob("*/*"), key=lambda it: it.stat().st_size)
    data = largest.read_bytes()
    largest.unlink()
    if damage != "delete":
        largest.write_bytes(b"" if damage == "empty" else data[:-1] + b"\x55")
    assert build(tmp_path, 3) == (("odd", 1), {"second": 1})
    assert (damage == "delete") != (tmp_path / "damaged").exists()


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 500])
def test_the_index_is_rebuilt_from_the_log(tmp_path, content):
    build(tmp_path, 3)
    (tmp_path / "index.sqlite").unlink()
    if content is not None:
        (tmp_path / "index.sqlite").write_bytes(content)
    assert build(tmp_path, 3) == (("odd", 1), {})


def test_a_log_cut_at_any_byte_keeps_its_earlier_records(tmp_path):
    build(tmp_path, 3)
    (run_id,) = run_ids(tmp_path)
    path, events = segment_path(tmp_path, run_id), list(read_events(tmp_path, run_id))
    assert [it["event"] for it in events] == ["started", "began", "ran", "began", "ran", "finished"]
    data = path.read_bytes()
    for length in range(data.rindex(b"IPUE"), len(data)):
        path.write_bytes(data[:length])
        assert list(read_events(tmp_path, run_id)) == events[:-1]
    path.write_bytes(data[:30] + b"\xff" + data[31:])
    assert list(read_events(tmp_path, run_id)) == events[1:]


def test_a_cache_whose_log_was_cut_opens_with_its_steps(tmp_path):
    build(tmp_path, 3)
    path = segment_path(tmp_path, run_ids(tmp_path)[0])
    path.write_bytes(path.read_bytes()[:-5])
    (tmp_path / "index.sqlite").unlink()
    assert build(tmp_path, 3) == (("odd", 1), {})


def test_an_index_entry_that_outlives_its_object_is_a_miss(tmp_path):
    build(tmp_path, 3)
    shutil.rmtree(tmp_path / "objects")
    assert build(tmp_path, 3) == (("odd", 1), {"first": 1, "second": 1})


def test_an_argument_changed_after_it_was_hashed_is_not_what_the_step_sees(tmp_path):
    array = np.arange(3)
    with Run(tmp_path, "test") as run:
        hashed = refer(array)
        array += 1
        assert run.load(run.call(parity, hashed)).tolist() == [0, 1, 0]
        assert run.load(run.call(parity, array)).tolist() == [1, 0, 1]


def test_nothing_handed_out_is_a_writable_alias_of_an_object(tmp_path):
    artifact = tmp_path / "artifact"
    with Run(tmp_path, "test") as run:
        array = run.load(run.load(run.call(spell, 1))[1])
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
        write_artifact(run, artifact, b"built")
        with artifact.open("r+b") as file:
            file.write(b"edit")
        assert run.load(Ref(refer(b"built").digest)) == b"built"
        write_artifact(run, artifact, b"built")
    assert artifact.read_bytes() == b"built"


def test_a_step_that_changes_its_mind_is_revoked(tmp_path):
    with Run(tmp_path, "test") as run:
        first = run.call(unstable)
        run.store.path(first.digest).unlink()
        with pytest.raises(CheckError, match="another result"):
            run.load(first)
    (tmp_path / "index.sqlite").unlink()
    with Run(tmp_path, "test") as run:
        assert run.call(unstable) != first
        assert run.tallies["first"].reused == 1


def test_a_failure_is_logged_and_not_cached(tmp_path):
    for _ in range(2):
        with pytest.raises(InputError), Run(tmp_path, "test") as run:
            run.call(failing)
        outcomes = [event.get("outcome", event["event"]) for event in read_events(tmp_path, run.id)]
        assert outcomes == ["started", "began", "failed", "failed"]


def test_a_newer_store_is_refused_but_a_damaged_marker_is_mended(tmp_path):
    cache = tmp_path / "cache"
    build(cache, 3)
    (cache / "FORMAT").write_bytes(marker(1).replace(b"store 1", b"store 9"))
    assert build(cache, 3) == (("odd", 1), {})
    shutil.rmtree(cache / "log")
    (cache / "FORMAT").write_bytes(marker(9))
    with pytest.raises(InputError, match="format 9"):
        build(cache, 3)
    assert not (cache / "log").exists()


def test_a_closure_is_refused():
    scale = 2
    with pytest.raises(TypeError, match="closure"):

        @step(layer="first")
        def scaled(number):
            return number * scale


def test_map_keeps_order_runs_slow_items_together_and_raises_the_earliest_error(tmp_path):
    both = threading.Barrier(2, timeout=60)

    def meet(number):
        both.wait()
        if number < 0:
            raise ValueError(number)
        return number

    with Run(tmp_path, "test", jobs=2) as run:
        assert run.map(meet, [3, 1, 4, 1]) == [3, 1, 4, 1]
        with pytest.raises(ValueError, match="-1"):
            run.map(meet, [-1, -2, 5, 6])
