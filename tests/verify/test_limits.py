"""Input past a stated limit is refused before it takes the memory."""

import os
import threading
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ipubuild
from ipubuild import GraphBuilder
from ipubuild.ir.package.container import frame

HUGE = 6 << 30


@pytest.fixture
def package():
    graph = GraphBuilder()
    graph.output("y", graph.gelu(graph.input("x", (512, 256))))
    ipubuild.compile(graph.finish(), 4).save("p.ipupkg")
    return Path("p.ipupkg")


@pytest.mark.parametrize(
    ("start", "fault"),
    [
        (lambda data: data[:8], "the header fails its checksum"),
        (lambda data: data[:12] + b"\xff" * 4, "the header fails its checksum"),
        (lambda data: data[:2000], "fails its checksum"),
        (lambda data: data, "the file goes on"),
        (lambda data: frame([["weights", 0, HUGE - 4096, "0"]], b""), "limit of 4 GiB"),
    ],
)
def test_a_huge_file_that_starts_like_a_package_is_not_read(workspace, package, start, fault):
    package.write_bytes(start(package.read_bytes()))
    os.truncate(package, HUGE)  # Sparse, so it takes no disk.
    for command in (["validate"], ["run", "--outputs=y.npz"], ["export", "--calls=c.csv"], ["inspect"], ["profile"]):
        assert fault in workspace.run(*command, package).refusal
    tracemalloc.start()
    try:
        with pytest.raises(ipubuild.InputError, match=fault):
            ipubuild.load(package)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 16 << 20


def test_a_package_can_come_through_a_pipe(package):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[package.read_bytes()], daemon=True).start()
    assert ipubuild.load("pipe").digest == ipubuild.load(package).digest


@pytest.mark.parametrize(("calls", "remedy"), [(10**9, "from 1 to 1000"), (513, "give at most 512 for this model")])
def test_too_many_calls(workspace, package, calls, remedy):
    refusal = workspace.run("validate", package, "--set", f"validate.calls={calls}").refusal
    assert refusal.startswith(f"--set validate.calls={calls}: ")
    assert remedy in refusal


def test_an_npz_file_that_unpacks_past_the_limit(workspace, package):
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = HUGE
    assert "limit of 4 GiB" in workspace.run("validate", package, "--inputs", "in.npz").refusal


@pytest.mark.parametrize("length", [2**40, 10**30])
def test_an_array_whose_header_gives_a_huge_shape(workspace, package, length):
    with zipfile.ZipFile("in.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (length,)})
    assert workspace.run("validate", package, "--inputs", "in.npz").refusal.startswith("in.npz: x: ")


def test_a_length_that_no_tensor_can_have(workspace):
    refusal = workspace.run("build", "attention", "--set", f"models.attention.width={10**400}").refusal
    assert refusal.endswith("give a whole number from 1 up to 2,147,483,647")
