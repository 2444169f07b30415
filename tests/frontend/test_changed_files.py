"""A model's file that is replaced while a step uses it, and then put back."""

import contextlib
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from ipubuild.engine.encoding import digest, refer
from ipubuild.frontend import checkpoint, digests
from ipubuild.frontend.files import checkpoint_files, onnx_files
from ipubuild.frontend.onnx import importer
from ipubuild.frontend.zoo.dense import Numerics
from ipubuild.support.errors import ChangedFileError
from tests.frontend import test_checkpoint
from tests.frontend.graphs import Onnx

NUMERICS = Numerics("f16", {}, {})
CALLS = ({"x": np.ones((2, 8), "f")},)


def save(seed):
    """Each of these files differs with the seed."""
    g = Onnx(seed=seed)
    model = g.model(y=g.Mul(g.MatMul(g.input("x", [2, 8]), g.weight(8, 8)), 2.0 + seed))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="model.data", size_threshold=100)
    test_checkpoint.write(test_checkpoint.siglip(seed))
    Path("siglip/config.json").write_text(f'{{"num_attention_heads": {2 << seed}}}')


def imported(files):
    return importer.import_onnx(NUMERICS, files, {}, [], {})


def expected(files):
    return importer.expect_from_onnxruntime(files, ("y",), CALLS, {})


def trained(files):
    return checkpoint.trained_vit(NUMERICS, files, {}, 1, True)


@pytest.fixture(autouse=True)
def _two_versions(tmp_path):
    for seed, folder in enumerate(("mine", "other")):
        (tmp_path / folder).mkdir()
        with contextlib.chdir(folder):
            save(seed)
    Path("models").symlink_to("mine")


@contextlib.contextmanager
def overwritten(name):
    original = Path("mine", name).read_bytes()
    with Path("mine", name).open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), Path("other", name).read_bytes(), 0)
        yield
        os.pwrite(file.fileno(), original, 0)


@contextlib.contextmanager
def relinked(_):
    Path("models").unlink()
    Path("models").symlink_to("other")
    yield
    Path("models").unlink()
    Path("models").symlink_to("mine")


def files_for(step):
    if step is trained:
        return tuple(map(digests.hashed, checkpoint_files(Path("models/siglip"))))
    return onnx_files(Path("models/model.onnx"))


READS = [(step, name) for step in (imported, expected) for name in ("model.onnx", "model.data")]
READS += [(trained, "siglip/model.safetensors"), (trained, "siglip/config.json")]


@pytest.mark.parametrize(("step", "name"), READS)
@pytest.mark.parametrize("swap", [overwritten, relinked])
def test_a_step_uses_the_bytes_that_it_hashed(step, name, swap, monkeypatch):
    files = files_for(step)
    right = refer(step(files))

    @contextlib.contextmanager
    def swapping(files):
        with digests.contents_of(files) as contents, swap(name):
            yield contents

    for module in (importer, checkpoint):
        monkeypatch.setattr(module, "contents_of", swapping)
    assert refer(step(files)) == right


@pytest.mark.parametrize(("step", "name"), READS)
def test_a_file_that_is_another_only_while_it_is_opened_is_refused(step, name, monkeypatch):
    files = files_for(step)
    swap_while_opening(monkeypatch, name)
    with pytest.raises(ChangedFileError, match=f"{name} changed while it was in use"):
        step(files)


def swap_while_opening(monkeypatch, name):
    plain_open = Path.open

    def opening(path, *arguments, **options):
        with relinked(name) if path == Path("models", name) else contextlib.nullcontext():
            return plain_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)


def test_another_files_digest_is_never_remembered(monkeypatch):
    monkeypatch.setattr(digests, "_CLOCK_TICK", 0)
    path = Path("models/model.data")
    with monkeypatch.context() as patch:
        swap_while_opening(patch, path.name)
        digests.hashed(path)
    assert digests.hashed(path).digest == digest(path.read_bytes())


def test_a_write_to_a_mapped_file_is_noticed_though_it_is_undone(monkeypatch):
    monkeypatch.setattr(digests, "_COPIED_BYTES", 0)
    for folder, byte in (("mine", b"a"), ("other", b"b")):
        Path(folder, "large").write_bytes(byte * (1 << 20))
    files = [digests.hashed(path := Path("mine/large"))]
    with digests.contents_of(files) as contents:
        assert contents[path][:1] == b"a"
    with pytest.raises(ChangedFileError), digests.contents_of(files) as contents, overwritten("large"):
        assert contents[path][:1] == b"b"


def test_the_reference_has_the_external_data_of_attributes_and_subgraphs():
    def branch(value):
        result = helper.make_tensor_value_info("inner", onnx.TensorProto.FLOAT, [8])
        weight = onnx.numpy_helper.from_array(np.full(8, value, "f"), "weight")
        return helper.make_graph([helper.make_node("Identity", ["weight"], ["inner"])], "b", [], [result], [weight])

    g = Onnx()
    x = g.Add(g.input("x", [2, 8]), g.Constant(value=onnx.numpy_helper.from_array(np.full(8, 10, "f"))))
    x = g.Add(x, g.If(np.array(True), then_branch=branch(100), else_branch=branch(200)))
    model = g.model(y=g.Add(x, np.full(8, 1000, "f")))
    options = {"all_tensors_to_one_file": True, "size_threshold": 16, "convert_attribute": True}
    onnx.save(model, "mine/nested.onnx", save_as_external_data=True, location="nested.data", **options)
    assert Path("mine/nested.data").stat().st_size == 4 * 32
    ((y,),) = expected(onnx_files(Path("mine/nested.onnx")))
    assert y.tolist() == [[1111] * 8] * 2
