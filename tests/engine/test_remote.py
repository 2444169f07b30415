"""The shared cache in a folder, on a file system with only plain writes, and behind servers that fail."""

import os
import shutil
import socket
from pathlib import Path
from unittest.mock import Mock

import fsspec
import pytest

from ipubuild import Run
from ipubuild.engine.action import Record
from ipubuild.engine.encoding import Ref, encode, refer
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.remote.transport import Transport, TransportError, redacted
from ipubuild.engine.store.objects import MissingObjectError, marker
from tests.engine import toy

ALL = {"round", "fill", "sum"}


@pytest.fixture
def shared(monkeypatch):
    """A folder that one build has filled, and that later builds use."""
    monkeypatch.setenv("IPUBUILD_REMOTE", "shared")
    toy.build(cache="first")
    shutil.rmtree("out")
    return Path("shared")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("ipubuild.engine.remote.transport.PATIENCE_SECONDS", 0.3)


def warnings(capsys):
    return capsys.readouterr().err.count("warning: ")


def test_an_empty_cache_runs_no_step_and_fetches_only_what_it_needs(shared, capsys):
    assert (toy.ran(toy.build()), toy.result(), warnings(capsys)) == (set(), 10_000, 0)
    assert toy.largest_object().stat().st_size < 80_000 < toy.largest_object(shared).stat().st_size
    assert toy.ran(toy.build(remote=None)) == set()


def test_a_real_build_comes_from_the_remote_and_can_be_verified(workspace):
    first = workspace.build("--remote", "shared", "--cache", "first").json
    second = workspace.build("--remote", Path("shared").absolute().as_uri(), "--remote-read-only")
    assert (second.layers_that_ran, second.json["digest"]) == (set(), first["digest"])
    assert len(toy.objects()) < len(toy.objects("first"))
    assert workspace.run("verify", "--rerun", "--remote", "shared", "--json").json["skipped"] == {}


def test_local_hits_fill_a_remote_that_lacks_them():
    toy.build(cache="first")
    toy.build(cache="first", remote=Remote("shared"))
    assert toy.ran(toy.build(remote=Remote("shared"))) == set()


def test_a_read_only_remote_is_never_written(shared, monkeypatch, capsys):
    monkeypatch.setenv("IPUBUILD_REMOTE_READ_ONLY", "1")
    before = toy.snapshot(shared)
    assert (toy.ran(toy.build(value=2)), warnings(capsys)) == ({"fill", "sum"}, 0)
    assert toy.snapshot(shared) == before
    toy.build(cache="third", remote=Remote("misspelt", read_only=True))
    assert (warnings(capsys), Path("misspelt").exists()) == (1, False)


@pytest.mark.parametrize("files", ["objects", "actions"])
@pytest.mark.parametrize("harm", [toy.flip, lambda path: toy.overwrite(path, b"")])
def test_a_corrupt_remote_costs_one_warning_and_is_mended(shared, capsys, files, harm):
    for path in shared.glob(f"{files}/*/*"):
        harm(path)
    assert (toy.ran(toy.build()), toy.result(), warnings(capsys)) == (ALL, 10_000, 1)
    assert (toy.ran(toy.build(cache="third")), warnings(capsys)) == (set(), 0)


def test_a_record_filed_under_another_key_is_not_believed(shared):
    one, *others = sorted(shared.glob("actions/*/*"))
    for path in others:
        toy.overwrite(path, one.read_bytes())
    assert (len(toy.ran(toy.build())), toy.result()) == (2, 10_000)


def test_a_digest_in_stored_data_names_no_other_file(shared):
    Path("precious").write_text("mine")
    with Run("cache", "test") as run, pytest.raises(MissingObjectError):
        run.load(Ref("../../precious"))
    assert Path("precious").exists()
    fields = Record.parse(next(shared.glob("actions/*/*")).read_bytes()[32:])._asdict()
    with pytest.raises(ValueError, match="no action record"):
        Record.parse(encode(fields | {"outputs": ("../../precious",)}).data)


def test_a_revoked_result_is_withdrawn_and_never_fetched_again(workspace, monkeypatch):
    monkeypatch.setenv("TOY_ERROR", "5")
    toy.build(cache="first", remote=Remote("shared"))
    monkeypatch.delenv("TOY_ERROR")
    toy.build(remote=Remote("shared"))
    assert workspace.run("verify", "--rerun", "--remote", "shared", "--remote-read-only").status == 1
    assert (toy.ran(toy.build(remote=Remote("shared", read_only=True))), toy.result()) == ({"sum"}, 10_000)
    assert workspace.run("verify", "--rerun", "--remote", "shared", "--cache", "first").status == 1
    assert (toy.ran(toy.build(cache="third", remote=Remote("shared"))), toy.result()) == ({"sum"}, 10_000)


@pytest.fixture
def spoilt(shared, monkeypatch):
    """The shared cache, `first` and `second` all hold a wrong sum for the value 2."""
    with monkeypatch.context() as patch:
        patch.setenv("TOY_ERROR", "5")
        for cache in ("first", "second"):
            toy.build(value=2, cache=cache)
    return shared


def outcome(**options):
    return toy.ran(toy.build(value=2, **options)), toy.result()


def test_a_revocation_reaches_machines_that_hold_the_result(spoilt, workspace):
    assert workspace.run("verify", "--rerun", "--cache", "first").status == 1
    assert outcome(cache="second") == ({"sum"}, 20_000)
    assert "its earlier result was revoked" in workspace.run("explain", "--cache", "second").out
    assert outcome(cache="third") == (set(), 20_000)


def test_a_revocation_is_kept_by_a_reader_that_did_not_need_the_result(spoilt, workspace):
    workspace.run("verify", "--rerun", "--cache", "first")
    toy.build(cache="second", remote=Remote("shared", read_only=True))
    toy.build(value=2, cache="second", remote=None)
    assert toy.result() == 20_000


def test_a_revoked_result_that_is_uploaded_again_is_not_believed(spoilt, workspace, monkeypatch):
    records = toy.snapshot(spoilt / "actions")
    workspace.run("verify", "--rerun", "--cache", "first")
    (withdrawn,) = (path for path in records if not path.exists())
    with monkeypatch.context() as patch:
        patch.setenv("TOY_ERROR", "5")
        toy.build(value=2, cache="faulty")
    assert not withdrawn.exists()
    withdrawn.write_bytes(records[withdrawn])
    assert outcome(cache="third") == ({"sum"}, 20_000)


@pytest.mark.parametrize(
    "tell", [lambda _: outcome(cache="first"), lambda run: run("verify", "--rerun", "--cache", "first")]
)
def test_a_revocation_that_the_shared_cache_lacks_is_sent_later(spoilt, workspace, tell):
    workspace.run("verify", "--rerun", "--cache", "first", "--remote", "")
    tell(workspace.run)
    toy.build(value=2, cache="second")
    assert toy.result() == 20_000


def test_local_hits_cost_a_reader_no_request_each(shared, monkeypatch):
    requests, request = [], Transport._request
    monkeypatch.setattr(Transport, "_request", lambda *arguments: requests.append(1) or request(*arguments))
    toy.build(cache="first", remote=Remote("shared", read_only=True))
    assert len(requests) == len(["connecting", "the format", "the revocations"])


@pytest.mark.parametrize(
    ("seconds", "patient", "given_up"), [(2.5, False, True), (0.15, False, False), (2.5, True, False)]
)
def test_a_slow_remote_is_given_up_with_one_warning(shared, monkeypatch, capsys, seconds, patient, given_up):
    answers, files = [], type(fsspec.filesystem("file"))
    read = files.cat_file
    monkeypatch.setattr(files, "cat_file", lambda *given, **named: answers.append(seconds) or read(*given, **named))
    monkeypatch.setattr("ipubuild.engine.remote.transport.time", Mock(monotonic=lambda: sum(answers)))
    with Run("cache", "test", remote=Remote("shared", read_only=True, patient=patient)) as run:
        assert [run.load(run.call(toy.round_down, size)) for size in range(10, 60)] == sorted([*range(10, 60, 10)] * 10)
    assert (len(answers), warnings(capsys)) == ((2, 1) if given_up else (51, 0))


def test_a_remote_in_a_newer_format_is_left_untouched(shared, capsys):
    toy.overwrite(shared / "FORMAT", marker(2))
    before = toy.snapshot(shared)
    assert (toy.ran(toy.build()), warnings(capsys), toy.snapshot(shared)) == (ALL, 1, before)


@pytest.mark.parametrize("url", ["params.yaml/shared", "nonsense://place"])
def test_a_remote_that_cannot_be_opened_costs_one_warning(workspace, capsys, url):
    assert (toy.ran(toy.build(remote=Remote(url))), toy.result(), warnings(capsys)) == (ALL, 10_000, 1)


def test_a_remote_that_hangs_is_asked_once(shared, impatient, capsys):
    key = toy.logged("ran", "first")[0]["key"]
    (pipe := shared / "actions" / key[:2] / key[2:]).unlink()
    os.mkfifo(pipe)
    assert (toy.ran(toy.build()), toy.result(), warnings(capsys)) == (ALL, 10_000, 1)
    os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))


def test_no_credential_reaches_the_log_or_a_message(impatient, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/cache"
        toy.build(remote=Remote(f"http://alice:hunter2@{place}?token=sesame"))
    written = b"".join(toy.snapshot("cache").values()) + capsys.readouterr().err.encode()
    assert written.count(f"http://{place}".encode()) >= 2
    assert not any(word in written for word in (b"alice", b"hunter2", b"sesame"))


@pytest.mark.parametrize("url", ["s3://key:se/cr@et@bucket", "s3://key:se?cret@bucket", "https://host?token=se@cret"])
def test_odd_characters_in_a_credential_do_not_expose_it(url):
    assert redacted(url).partition("://")[2] in ("bucket", "...")


def test_an_upload_that_breaks_off_publishes_nothing(tmp_path, monkeypatch):
    transport, files = Transport(f"memory://{tmp_path.name}"), fsspec.filesystem("memory")
    large = refer(bytes(5 << 20)).held.data
    transport.write("whole", large)
    assert transport.read("whole") == large
    write = type(files).pipe_file

    def break_off(self, path, data):
        write(self, path, data[:100])
        raise ConnectionResetError

    monkeypatch.setattr(type(files), "pipe_file", break_off)
    with pytest.raises(TransportError):
        transport.write("cut", large)
    assert transport.read("cut") is None
