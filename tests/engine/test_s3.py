"""The shared cache on a real S3 server. `make test-s3` installs the server and names it in MOTO_SERVER."""

import os
import signal
import socket

import pytest

from tests.engine import toy
from tests.engine.s3 import SECRET, client_environment, moto_server, request

pytestmark = pytest.mark.s3


@pytest.fixture
def server(tmp_path, checkout, monkeypatch):
    with moto_server(os.environ["MOTO_SERVER"], tmp_path / "server.log") as (process, port):
        _aim(checkout, monkeypatch, port)
        yield process, port


def _aim(checkout, monkeypatch, port):
    checkout.environment = client_environment(port) | {"IPUBUILD_REMOTE": "s3://cache/team"}
    for name in os.environ.keys() - checkout.environment.keys():
        monkeypatch.delenv(name)


def test_a_team_shares_steps_and_survives_corrupt_objects(server, checkout):
    first = checkout.build("--cache", "first")
    second = checkout.build("--cache", "second", "--remote", f"s3://dummy:{SECRET}@cache/team")
    assert (second.layers_that_ran, second.json["digest"]) == (set(), first.json["digest"])
    assert "warning" not in first.err + second.err
    assert not any(SECRET.encode() in data for data in toy.snapshot(checkout.folder / "second").values())

    for number, name in enumerate(sorted(toy.objects(checkout.folder / "first"))):
        request(server[1], "PUT", f"/cache/team/objects/{name[:2]}/{name[2:]}", b"garbage" * (number % 2))
    third = checkout.build("--cache", "third")
    assert (third.json["digest"], third.err.count("warning: ")) == (first.json["digest"], 1)
    assert checkout.build("--cache", "fourth").layers_that_ran == set()


def test_objects_of_many_chunks_come_back_whole(server, checkout):
    script = """
import random
from ipubuild.engine.remote.transport import Transport
transport = Transport("s3://cache/team")
for size in (0, 4 << 20, 5_000_001):
    transport.write("file", data := random.Random(size).randbytes(size))
    assert transport.read("file") == data
"""
    assert checkout.python("-c", script).status == 0


def test_a_revocation_reaches_the_next_client(server, checkout):
    script = """
from ipubuild.engine.remote.shared_cache import Remote
assert Remote.chosen().revocations() == set()
Remote.chosen().revoke("a" * 32, "b" * 32)
assert Remote.chosen().revocations() == {("a" * 32, "b" * 32)}
"""
    outcome = checkout.python("-c", script)
    assert (outcome.status, outcome.err) == (0, "")


def test_a_cluster_works_through_s3(server, checkout):
    on_cluster = checkout.build("--cluster", "local:2")
    assert on_cluster.json["digest"] == checkout.build("--cache", "alone", "--remote", "").json["digest"]
    assert checkout.build("--cache", "empty").layers_that_ran == set()


def test_a_missing_bucket_and_a_server_that_hangs_or_is_down_cost_one_warning(server, checkout, monkeypatch):
    outcomes = [checkout.build("--cache", "no bucket", "--remote", "s3://misspelt")]
    assert b"misspelt" not in request(server[1], "GET", "/")
    server[0].send_signal(signal.SIGSTOP)
    outcomes.append(checkout.build("--cache", "hangs"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        _aim(checkout, monkeypatch, closed.getsockname()[1])
        outcomes.append(checkout.build("--cache", "down"))
    right = checkout.build("--remote", "").json["digest"]
    assert [(it.json["digest"], it.err.count("warning: ")) for it in outcomes] == [(right, 1)] * 3
