"""Whole packages on the emulated chip: right values, true modelled cycles, and no spoilt word unnoticed."""

import json
import lzma
import re
from pathlib import Path

import numpy as np
import pytest

import ipubuild
from ipubuild.target.instructions.encodings import encoding_of
from tests.frontend.graphs import padded_inputs, save_encoder
from tests.harness import ROOT, Workspace
from tests.random_graphs import random_case
from tests.verify.tampering import tamper

ON_EMULATOR = "--on", "emulator"
SMALL_ERROR, FULL_ERROR = 0.06, 0.02
"""Of modelled cycles against emulated ones."""


def sets(model, **settings):
    return [word for key, value in settings.items() for word in ("--set", f"models.{model}.{key}={value}")]


def emulated(workspace, package, *options, error=SMALL_ERROR):
    outcome = workspace.run("validate", package, "--json", *ON_EMULATOR, *options)
    log = json.loads(outcome.out)
    assert (outcome.status, log["passed"], log["backend"]) == (0, True, "emulator"), log
    assert log["modelled_cycles"] == pytest.approx(log["emulated_cycles"], rel=error), log["emulated_phases"]
    for key in ("emulated_cycles", "modelled_cycles"):
        assert sum(phase[key] for phase in log["emulated_phases"]) == log[key]
    return log


def built(workspace, *arguments):
    quickly = "--set", "search.finalists=1", "--set", "schedule.effort=fast"
    return workspace.run("build", *arguments, *quickly, "--json").json["package"]


def test_an_mlp_is_emulated_once_and_its_log_is_evidence(workspace):
    package = built(workspace, "mlp", *sets("mlp", tiles=23))
    log = emulated(workspace, package)
    assert [verdict["call"] for verdict in log["outputs"]] == [0, 1]
    assert log["measured_cycles"] is None
    assert [phase["exchange"] for phase in log["emulated_phases"]][:3] == [None, 0, 1]
    assert (log["steps"]["emulate"]["ran"], log["steps"]["simulate"]["ran"]) == (1, 0)
    beside = Path(package).with_name("validation-emulator.json")
    assert emulated(workspace, package, "--log", beside)["steps"]["emulate"] == {"ran": 0, "reused": 1}
    assert f"{log['emulated_cycles']:,} emulated cycles" in workspace.run("inspect", package).out
    assert "PASS: emulated" in workspace.run("validate", package, *ON_EMULATOR).out


@pytest.mark.parametrize("method", ["materialized", "blocked"])
def test_attention(workspace, method):
    sizes = sets("attention", kind="attention", tokens=70, width=48, heads=2, tiles=13)
    emulated(workspace, built(workspace, "attention", *sizes, "--set", f"search.attention={method}"))


def test_a_vit_with_a_repeat(workspace):
    sizes = sets("vit", kind="vit-small", width=32, hidden=64, layers=3, tiles=7)
    log = emulated(workspace, built(workspace, "vit", *sizes))
    assert 3 in {phase["runs"] for phase in log["emulated_phases"]}


def test_an_imported_model_with_its_host_steps(workspace):
    save_encoder(layers=1)
    package = built(workspace, "model.onnx", "--shape", "input_ids=4x6", *sets("model", tiles=3))
    emulated(workspace, package)
    np.savez("in.npz", **padded_inputs())
    outcome = workspace.run("run", package, "--inputs", "in.npz", "--outputs", "out.npz", *ON_EMULATOR)
    assert "Emulated one call of" in outcome.out
    simulated = ipubuild.load(package).start()(**padded_inputs())["hidden"]
    np.testing.assert_allclose(np.load("out.npz")["hidden"], simulated, atol=0.01)


def test_a_cached_value_lasts_and_is_not_counted(workspace):
    graph = ipubuild.GraphBuilder()
    left, right = (graph.weight(name, ipubuild.Random(0.2), shape=(48, 48)) for name in ("left", "right"))
    graph.output("y", graph.gemm(graph.input("x", (20, 48)), graph.cached(graph.gemm(left, right))))
    package = ipubuild.compile(graph.finish(), 5, settings={"search.finalists": 1})
    assert package.metrics["first_call_extra_cycles"] > 0
    package.save("cached.ipupkg")
    logs = [emulated(workspace, "cached.ipupkg", "--set", f"validate.calls={calls}") for calls in (1, 3)]
    assert logs[0]["emulated_cycles"] == pytest.approx(logs[1]["emulated_cycles"], abs=12)


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 200))])
def test_a_random_graph(workspace, seed):
    model, tiles, settings = random_case(seed)
    ipubuild.compile(model, tiles | 1, settings=settings).save("random.ipupkg")
    # Later operators magnify FP8's rounding without limit, so the simulator is the closer judge of those.
    if any(node.type.precision == "fp8" for node in model.graph.nodes):
        emulated(workspace, "random.ipupkg", "--set", "validate.absolute=1")
        for machine in ("simulator", "emulator"):
            assert workspace.run("run", "random.ipupkg", "--outputs", f"{machine}.npz", "--on", machine).status == 0
        for name, simulated in np.load("simulator.npz").items():
            assert np.linalg.norm(np.load("emulator.npz")[name] - simulated) <= 0.02 * np.linalg.norm(simulated)
    else:
        emulated(workspace, "random.ipupkg")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", "attention"])
def test_at_full_size(workspace, model):
    package = workspace.run("build", model, "--params", ROOT / "params.yaml", "--json").json["package"]
    emulated(workspace, package, error=FULL_ERROR)


@pytest.fixture(scope="module")
def sound_package(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("sound"))
        patch.delenv("IPUBUILD_CACHE", raising=False)
        sizes = sets("mlp", tokens=12, width=32, hidden=96, tiles=5)
        return Path(built(Workspace(folder), "mlp", *sizes)).read_bytes()


def first(words, *mnemonics):
    encodings = enumerate(map(encoding_of, words.tolist()))
    return next(index for index, encoding in encodings if encoding and encoding.mnemonic in mnemonics)


def gemm_words(contents):
    return next(routine.code.words for routine in contents.code.routines if routine.name.startswith("gemm"))


def spoil_kernel(contents):
    """Some weights go to another unit of the AMP."""
    words = gemm_words(contents)
    words[first(words, "ld64putcs", "ld128putcs")] ^= 4


def spoil_row(contents):
    words = contents.rows[0].words
    words[first(words, "send")] ^= 1 << 6


def spoil_control(contents):
    """A tile skips its first kernel."""
    words = contents.code.control.words
    words[first(words, "setzi") + 1] = 0x19E00000


def spoil_packet(contents):
    """A read takes its bytes from further on."""
    words = next(block.words for block in contents.code.blocks if block.name == "host table")
    words[np.flatnonzero(words >> 29 == 7)[0] + 1] += 16


@pytest.mark.parametrize("spoil", [spoil_kernel, spoil_row, spoil_control, spoil_packet])
def test_one_spoilt_word_fails(workspace, sound_package, spoil):
    package = Path("spoilt.ipupkg")
    package.write_bytes(sound_package)
    tamper(package, spoil)
    outcome = workspace.run("validate", package, *ON_EMULATOR)
    assert (outcome.status, outcome.out.splitlines()[-1][:5]) == (1, "FAIL:"), outcome


def test_a_fault_in_a_kernel_names_the_tile_and_the_kernel(workspace, sound_package):
    def spoil(contents):
        words = gemm_words(contents)
        words[first(words, "tapack")] = 0

    package = Path("spoilt.ipupkg")
    package.write_bytes(sound_package)
    emulated(workspace, package)
    tamper(package, spoil)
    log = json.loads(workspace.run("validate", package, "--json", *ON_EMULATOR).out)
    assert re.match(r"INVALID_INSTR in worker \d of tile \d at 0x\w+ \(gemm.*\), \.long 0x0+: ", log["broken_rule"])
    assert (log["passed"], log["emulated_cycles"]) == (False, None)
    outcome = workspace.run("run", package, "--outputs", "out.npz", *ON_EMULATOR)
    assert outcome.status != 0
    assert "INVALID_INSTR in worker" in outcome.err
    assert not Path("out.npz").exists()


@pytest.mark.parametrize("command", [("validate",), ("run", "--outputs", "out.npz")])
def test_a_package_of_version_1_must_be_built_again(workspace, command):
    package = Path("old.ipupkg")
    package.write_bytes(lzma.decompress((ROOT / "tests/formats/1/tiny.ipupkg.xz").read_bytes()))
    assert workspace.run(*command, package, *ON_EMULATOR).refusal.endswith("build it again")
