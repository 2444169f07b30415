"""`verify`, `gc` and `cache`."""

import errno
import itertools
import json
import os
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from ipubuild import InputError, Run, step
from ipubuild.engine.encoding import refer
from ipubuild.engine.history.log import new_run_id, segment_path
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.store.objects import marker
from tests.engine import toy

_counter = itertools.count()


@step(layer="first")
def unstable():
    return next(_counter)


def faults(workspace, *arguments):
    outcome = workspace.run("verify", "--json", *arguments)
    assert outcome.status == 1, outcome
    return json.loads(outcome.out)


def test_verify_reports_each_damage_once(workspace):
    run = toy.build()
    assert workspace.run("verify", "--json").json["objects_checked"] == len(toy.objects())
    toy.flip(damaged := toy.largest_object())
    run.store.path(missing := refer(1).digest).unlink()
    toy.flip(segment_path(Path("cache"), run.id))
    found = faults(workspace)
    assert (found["damaged_objects"], found["missing_objects"]) == ([damaged.parent.name + damaged.name], [missing])
    assert list(found["damaged_segments"]) == [run.id]
    assert not damaged.exists()
    assert workspace.run("verify").status == 0


def test_rerun_finds_a_well_formed_wrong_result_and_revokes_it(workspace, monkeypatch):
    monkeypatch.setenv("TOY_ERROR", "5")
    culprit = toy.build()
    monkeypatch.delenv("TOY_ERROR")
    toy.build()
    assert (toy.result(), workspace.run("verify").status) == (10_005, 0)
    found = faults(workspace, "--rerun", "last")
    assert [(it["step"], it["written_by"]) for it in found["revoked"]] == [("tests.engine.toy.total", culprit.id)]
    assert ("wrong" in found["revoked"][0]["fault"], found["confirmed"]) == (True, 2)
    Path("cache/index.sqlite").unlink()
    assert (toy.ran(toy.build()), toy.result()) == ({"sum"}, 10_000)
    assert "because its earlier result was revoked" in workspace.run("explain").out
    assert workspace.run("verify", "--rerun", "--json").json["confirmed"] == 3


def test_rerun_finds_a_nondeterministic_step(workspace):
    with Run("cache", "test") as run:
        run.call(unstable)
    outcome = workspace.run("verify", "--rerun")
    assert outcome.status == 1
    assert f"written by run {run.id}: the step is nondeterministic" in outcome.out


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), MemoryError(), ValueError("odd")])
def test_rerun_revokes_nothing_when_a_step_fails(workspace, monkeypatch, error):
    toy.build(remote=Remote("shared"))
    before = toy.snapshot("shared")
    with monkeypatch.context() as patch:
        patch.setattr(toy.total, "function", Mock(__name__="total", side_effect=error))
        found = workspace.run("verify", "--rerun", "--remote", "shared", "--json").json
    assert found["skipped"] == {f"tests.engine.toy.total now fails with {type(error).__name__}: {error}": 1}
    assert (found["revoked"], found["confirmed"], toy.snapshot("shared")) == ([], 2, before)
    assert toy.ran(toy.build()) == set()


def test_rerun_revokes_a_result_that_differs_even_if_the_second_run_fails(workspace, monkeypatch):
    toy.build()
    monkeypatch.setattr(toy.total, "function", Mock(__name__="total", side_effect=[-1.0, MemoryError()]))
    assert [revoked["step"] for revoked in faults(workspace, "--rerun")["revoked"]] == ["tests.engine.toy.total"]


def test_rerun_skips_what_it_cannot_judge_and_says_why(workspace, monkeypatch):
    toy.build()
    toy.largest_object().unlink()
    monkeypatch.setattr(toy.fill, "code_digest", "0" * 32)
    monkeypatch.delattr(toy, "round_down")
    found = faults(workspace, "--rerun")
    assert (len(found["skipped"]), found["confirmed"], found["revoked"]) == (3, 0, [])


def test_every_step_of_a_real_build_is_deterministic_and_passes_its_layers_checker(workspace):
    steps = workspace.build("--check").json["steps"]
    assert workspace.run("verify", "--rerun", "--json").json["confirmed"] == sum(it["ran"] for it in steps.values())


def test_gc_drops_what_was_used_least_recently(workspace):
    for value in (1, 2, 3, 1):
        toy.build(value=value)
    before = toy.snapshot("cache")
    planned = workspace.run("gc", "--max-size", "200kB", "--dry-run", "--json").json
    assert toy.snapshot("cache") == before
    done = workspace.run("gc", "--max-size", "200kB", "--json").json
    assert done == planned | {"dry_run": False}
    assert done["kept_bytes"] == sum(map(len, toy.snapshot("cache/objects").values())) <= 200_000
    assert len(toy.logged("collected")[0]["objects"]) == done["objects"] > 0
    assert workspace.run("verify").status == 0
    assert [toy.ran(toy.build(value=value)) for value in (1, 3)] == [set(), set()]
    assert [refer(np.full(10_000, value)).digest in toy.objects() for value in (1, 2, 3)] == [True, False, True]


def test_gc_by_age_goes_by_last_use(workspace, monkeypatch):
    toy.build(value=1)
    toy.build(value=2)
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 40 * 86400)
    toy.build(value=1)
    assert workspace.run("gc", "--older-than", "50d", "--json").json["objects"] == 0
    workspace.run("gc", "--older-than", "30d")
    assert (toy.ran(toy.build(value=1)), toy.ran(toy.build(value=2))) == (set(), {"fill", "sum"})


def test_gc_keeps_a_pinned_run_until_it_is_unpinned(workspace):
    toy.build(value=1)
    pinned = toy.build(value=1)
    toy.build(value=2)
    workspace.run("cache", "pin", pinned.id)
    assert workspace.run("cache", "--json").json["pinned"] == [pinned.id]
    assert "pinned runs need it" in workspace.run("gc", "--max-size", 0).out
    assert workspace.run("replay", pinned.id, "--out", "old").status == 0
    assert workspace.run("verify", "--rerun", pinned.id, "--json").json["confirmed"] == 3
    workspace.run("cache", "--cache", "cache", "unpin", pinned.id)
    workspace.run("gc", "--max-size", 0)
    assert toy.objects() == set()


def test_gc_at_any_moment_of_a_build_takes_nothing_that_it_has_used(workspace):
    toy.build(value=2)
    toy.build(value=1)
    for path in Path("cache").glob("objects/*/*"):
        os.utime(path, (0, 0))
    with Run("cache", "test") as run:
        array, unlogged = run.call(toy.fill, 10_000, 1), run.store.put(refer("not yet in the log"))[0]
        assert workspace.run("gc", "--max-size", 0, "--json").json["objects"] > 0
        summed = run.call(toy.total, array)
        workspace.run("gc", "--max-size", 0)
        assert (run.load(summed), run.store.has(unlogged)) == (10_000, True)
    assert toy.ran(run) == {"sum"}


def test_debris_is_ignored_then_collected_and_foreign_files_stay(workspace, tmp_path):
    toy.build()
    toy.flip(shard := toy.largest_object())
    workspace.run("verify")
    debris = [shard.with_name(".0123456789abcdef.partial"), Path("cache/.0123456789abcdef.partial")]
    debris.append(Path("cache/running", new_run_id()))
    foreign = [shard.with_name("notes"), *map(Path, ("cache/a.partial", "cache/log/x.log", "cache/damaged/mine"))]
    (tmp_path / "elsewhere").mkdir()
    foreign.append(tmp_path / "elsewhere" / ("0" * 30))
    next(it for n in range(256) if not (it := Path(f"cache/objects/{n:02x}")).exists()).symlink_to(
        tmp_path / "elsewhere"
    )
    for path in debris + foreign:
        path.write_bytes(b"left over")
    assert toy.ran(toy.build()) == set()
    assert workspace.run("gc", "--max-size", 0, "--json").json["debris_files"] == len(debris) + 1
    assert [path.exists() for path in debris + foreign] == [False] * len(debris) + [True] * len(foreign)


@pytest.mark.parametrize("command", ["gc", "verify", "log", "explain", "cache"])
def test_a_newer_cache_and_a_folder_that_is_no_cache_are_refused_untouched(workspace, command):
    toy.build()
    Path("cache/FORMAT").write_bytes(marker(2))
    before = toy.snapshot(".")
    assert "format 2" in workspace.run(command).refusal
    assert "not an ipubuild cache" in workspace.run(command, "--cache", "out").refusal
    assert "not an ipubuild cache" in workspace.run(command, "--cache", "nowhere").refusal
    assert (toy.snapshot("."), Path("nowhere").exists()) == (before, False)


@pytest.mark.parametrize("command", [("build", "mlp"), ("gc",), ("verify",), ("cache", "pin", "last")])
def test_a_read_only_cache_is_refused_with_the_remedy_and_can_still_be_read(workspace, monkeypatch, command):
    toy.build()
    before, access = toy.snapshot("cache"), os.access
    # Modes do not bind root, whom tests often run as.
    monkeypatch.setattr(os, "access", lambda path, mode, **flags: mode != os.W_OK and access(path, mode, **flags))
    assert "give a writable copy of it with --cache" in workspace.run(*command).refusal
    assert (workspace.run("explain").status, toy.snapshot("cache")) == (0, before)


def test_a_build_does_not_overwrite_another_programs_format_file():
    Path("FORMAT").write_text("A4")
    with pytest.raises(InputError, match="not an ipubuild cache"):
        toy.build(cache=".")
    assert toy.snapshot(".") == {Path("FORMAT"): b"A4"}


@pytest.mark.parametrize(
    "limit", [("--max-size", "5XB"), ("--max-size", "-1"), ("--max-size", "1,5GB"), ("--older-than", "30")]
)
def test_gc_refuses_a_limit_that_it_cannot_read(workspace, limit):
    assert workspace.run("gc", *limit).refusal.startswith(" ".join(limit))


def test_cache_shows_size_and_hit_rate_by_layer(workspace):
    for value in (1, 1, 1, 2):
        toy.build(value=value)
    found = workspace.run("cache", "--json").json
    assert {layer: it["hit_rate"] for layer, it in found["layers"].items()} == {"round": 0.75, "fill": 0.5, "sum": 0.5}
    assert found["layers"]["fill"]["bytes"] > 160_000
    sizes = [it["bytes"] for it in (*found["layers"].values(), found["other"])]
    assert sum(sizes) == found["bytes"] == sum(map(len, toy.snapshot("cache/objects").values()))
    assert "hit %" in workspace.run("cache").out
