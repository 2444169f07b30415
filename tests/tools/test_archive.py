import json
import lzma
import shutil
from pathlib import Path

import pytest

from ipubuild.tools.archive import source
from ipubuild.tools.archive.manifest import names_in, seal
from tests.harness import ROOT, Workspace

FIRST = Path("artifacts/archives/first")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("archive"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace.folder)
        assert workspace.run("archive", "create", "first", "--samples", "2").status == 0
    return workspace.folder


@pytest.fixture
def archived(made, workspace):
    shutil.copytree(made / FIRST, FIRST)
    return workspace


def altered(name, **figures):
    """A sound archive with other results."""
    folder = shutil.copytree(FIRST, FIRST.with_name(name))
    results = json.loads((folder / "results.json").read_text())
    results["measurements"]["mlp"]["figures"] |= {key.replace("_", " "): it for key, it in figures.items()}
    (folder / "results.json").write_text(json.dumps(results))
    seal(folder)
    return folder


def test_an_archive_holds_the_build_and_how_it_was_made(archived, made):
    built, found = archived.build().json, json.loads((FIRST / "results.json").read_text())["measurements"]["mlp"]
    assert (found["figures"]["package"], found["figures"]["modelled cycles"]) == (
        built["digest"],
        built["cycles"]["total"],
    )
    assert len(found["timings"]["build seconds"]) == 2
    assert found["commands"][0] == "ipubuild build mlp"
    assert {f"builds/mlp/{it}" for it in ("validation.json", "profile.html", "metrics.json")} <= set(names_in(FIRST))
    scheduler = "ipubuild/backend/schedule/scheduler.py"
    assert source.unpack(FIRST / "source.tar.xz")[scheduler] == (ROOT / scheduler).read_bytes()
    assert "numba" in json.loads((FIRST / "provenance.json").read_text())["libraries"]
    events = lzma.decompress((FIRST / "events.jsonl.xz").read_bytes())
    assert {"ran", "validation"} <= {json.loads(it)["event"] for it in events.splitlines()}
    texts = [events, *((FIRST / it).read_bytes() for it in names_in(FIRST))]
    assert not any(str(place).encode() in text for text in texts for place in (made.parent, ROOT))


def test_verify_names_any_file_that_is_changed_missing_or_added(archived):
    assert archived.run("archive", "verify", "first").status == 0
    for path in (FIRST / it for it in ["manifest.json", *names_in(FIRST)]):
        data = path.read_bytes()
        for spoil in (lambda it, data=data: it.write_bytes(data[:-1] + b"?"), Path.unlink):
            spoil(path)
            outcome = archived.run("archive", "verify", "first")
            assert (outcome.status, str(path) in outcome.out) == (1, True)
            assert path.name in archived.run("archive", "compare", "first", "first").refusal
            path.write_bytes(data)
    (FIRST / "builds/extra").touch()
    assert "builds/extra" in archived.run("archive", "verify", "first").out


@pytest.mark.parametrize("name", ["first", "../escape", "a/b", "/tmp/a", "..", ".hidden", "", "first.dvc"])
def test_create_overwrites_nothing_and_stays_in_its_folder(archived, name):
    before = sorted(Path().rglob("*"))
    assert archived.run("archive", "create", name).refusal
    assert sorted(Path().rglob("*")) == before


def test_compare_fails_only_on_a_regression_and_only_if_asked(archived):
    cycles = json.loads((FIRST / "builds/mlp/metrics.json").read_text())["cycles"]["total"]
    altered("slower", modelled_cycles=cycles + cycles // 50, backend="a|b<i>")
    altered("wrong", passed=False)

    def status(*arguments):
        return archived.run("archive", "compare", *arguments).status

    assert status("first", "slower") == status("slower", "first", "--fail-on-regression") == 0
    assert status("first", "slower", "--fail-on-regression") == status("first", "wrong", "--fail-on-regression") == 1
    assert status("first", "slower", "--fail-on-regression", "--tolerance", "3") == 0
    table = archived.run("archive", "compare", "first", "slower", "--markdown").out
    row = f"| mlp | modelled cycles | {cycles:,} | {cycles + cycles // 50:,} | +2.0% | REGRESSION |"
    assert row in " ".join(table.split())
    assert r"a\|b\<i\>" in table


def test_compare_first_says_what_differs_in_the_parameters_and_the_source(archived):
    same = archived.run("archive", "compare", "first", "first").out
    assert same.startswith("The parameters are the same.\n\nThe source is the same.\n")
    other = altered("other", modelled_cycles=1)
    parameters, recipe = (json.loads((other / name).read_text()) for name in ("params.json", "recipe.json"))
    parameters["models"]["mlp"]["tokens"] = 9
    recipe["builds"]["mlp"]["set"] = {"search.pairing": False}
    (other / "params.json").write_text(json.dumps(parameters))
    (other / "recipe.json").write_text(json.dumps(recipe))
    files = source.unpack(other / "source.tar.xz") | {"ipubuild/support/errors.py": b"", "ipubuild/new.py": b""}
    (other / "source.tar.xz").write_bytes(source.pack(files))
    seal(other)
    found = archived.run("archive", "compare", "first", "other", "--json").json
    assert found["parameters"] == [
        "models.mlp.tokens changed from 45 to 9",
        "mlp in the recipe: set.search.pairing changed from unset to false",
    ]
    assert found["source"] == ["ipubuild/new.py was added", "ipubuild/support/errors.py changed"]
    for options in ([], ["--markdown"]):
        text = archived.run("archive", "compare", "first", "other", *options).out
        assert text.index("from 45 to 9") < text.index("errors.py changed") < text.index("better")


def test_only_reproduce_runs_an_archives_code_and_only_with_consent(archived, tmp_path):
    marker = tmp_path / "ran"
    (FIRST / "source.tar.xz").write_bytes(
        source.pack({"ipubuild/__init__.py": f"open({str(marker)!r}, 'w')\n1 / 0".encode()})
    )
    seal(FIRST)
    assert archived.run("archive", "verify", "first").status == 0
    assert archived.run("archive", "compare", "first", "first").status == 0
    for typed in ("", "n\n"):
        declined = archived.run("archive", "reproduce", "first", typed=typed)
        assert "runs the Python code" in declined.err
        assert "--yes" in declined.refusal
    assert not marker.exists()
    assert archived.run("archive", "reproduce", "first", typed="y\n").status == 1
    assert marker.exists()


def test_source_that_would_land_outside_the_scratch_folder_is_refused(archived):
    (FIRST / "source.tar.xz").write_bytes(source.pack({"ipubuild/__init__.py": b"", "ipubuild/../../a.py": b""}))
    seal(FIRST)
    assert "is no file of the compiler" in archived.run("archive", "reproduce", "first", "--yes").refusal


@pytest.mark.slow
def test_reproduce_says_which_results_differ(archived):
    assert archived.run("archive", "reproduce", "first", "--yes", "--json").json["identical"]
    outcome = archived.run("archive", "reproduce", altered("boasting", modelled_cycles=1), "--yes")
    assert (outcome.status, "FAIL: 1 of " in outcome.out, "build seconds" in outcome.out) == (1, True, True)


@pytest.mark.slow
def test_snapshots_are_kept_only_as_digests(workspace):
    workspace.build("--snapshot", "phases/mine.json")
    assert workspace.run("archive", "create", "first", "--samples", "1", "--snapshots", "phases").status == 0
    assert "snapshots/mine.json" in json.loads((FIRST / "provenance.json").read_text())["inputs"]
    assert not any("mine" in it for it in names_in(FIRST))
    assert workspace.run("archive", "reproduce", "first", "--yes", "--json").json["skipped"] == ["snapshots/mine"]
