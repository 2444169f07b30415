import json
import lzma
import random
from pathlib import Path

import pytest

import ipubuild
from ipubuild import InputError
from ipubuild.ir.package.container import Section, by_section, header_bytes, join, unpack
from ipubuild.ir.package.schema import to_plain
from tests.verify.tampering import batches, leaves, replaced, spoilt, tamper

RELEASED = Path(__file__).parents[1] / "formats/1"


@pytest.fixture
def data(workspace):
    workspace.build()
    return workspace.package.read_bytes()


def split(data):
    end = 32 + int.from_bytes(data[12:16], "little")
    return json.loads(data[32:end]), data[end + -end % 64 :]


def test_any_flipped_byte_or_cut_is_noticed(data):
    rng = random.Random(0)
    for at in [*range(40), *rng.sample(range(len(data)), 150), len(data) - 1]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]):
            with pytest.raises(InputError, match=r"^p\.ipupkg: .*; .*(build|copy)"):
                unpack(damaged, "p.ipupkg")
    with pytest.raises(InputError, match="the file goes on"):
        unpack(data + b"\0", "p.ipupkg")


@pytest.mark.parametrize("field", [1, 2])
@pytest.mark.parametrize("value", [-1, 2**31, 2**64, 10**30])
def test_offsets_and_lengths_that_overflow(data, field, value):
    table, body = split(data)
    table[3][field] = value
    with pytest.raises(InputError, match=f"section {table[3][0]}"):
        unpack(header_bytes(table) + body, "p")


def test_a_newer_format_is_not_called_damage(data):
    table, body = split(data)
    with pytest.raises(InputError, match=r"format 3.*upgrade ipubuild"):
        unpack(header_bytes(table, version=3) + body, "p")


@pytest.mark.parametrize(
    ("array", "value", "place"),
    [
        (lambda it: batches(it, "gemm")[0].calls.operands, 0xE7BA0, "section calls, phase"),
        (lambda it: batches(it, "gemm")[0].calls.arguments, 2**31 - 1, "section calls, phase"),
        (lambda it: batches(it, "gelu")[0].calls.tile, 24, "section calls, phase"),
        (lambda it: it.host.inputs[0].address, -8, "section host, input 0"),
        (lambda it: it.host.outputs[0].size, 2**30, "section host, output 0"),
        (lambda it: it.transfers[0].destination_address, 2**31 - 4, "section transfers, exchange 0, transfer 0"),
        (lambda it: it.rows[0].first, 2**30, "section rows, exchange 0"),
        (lambda it: it.buffers.size_bytes, 2**31 - 1, "section buffers"),
    ],
)
def test_what_points_outside_the_sram_is_refused_by_every_command(workspace, data, array, value, place):
    tamper(workspace.package, lambda contents: array(contents).put(0, value))
    for command in (["validate"], ["run", "--outputs", "y.npz"], ["export", "--calls", "c.csv"], ["inspect"]):
        assert workspace.run(*command, workspace.package).refusal.startswith(f"{workspace.package}: {place}")


@pytest.mark.parametrize("name", ["built", "imported"])
def test_no_value_in_any_field_crashes_validation(tmp_path, name):
    rng, plain = random.Random(1), to_plain(unpack(lzma.decompress((RELEASED / f"{name}.ipupkg.xz").read_bytes()), "p"))
    kinds, model = {}, RELEASED / "imported.onnx" if name == "imported" else None
    for path in (it for it in leaves(plain) if not model or it[0] in ("graph", "source")):
        kinds.setdefault(tuple(key for key in path if isinstance(key, str)), []).append(path)

    refused = 0
    for paths in kinds.values():
        sections = by_section(replaced(plain, rng.choice(paths), lambda value: spoilt(value, rng)))
        (tmp_path / "p").write_bytes(join({name: Section.of(section) for name, section in sections.items()}))
        try:
            ipubuild.load(tmp_path / "p").validate(settings={"validate.calls": 1}, model=model)
        except InputError:
            refused += 1
    assert refused > len(kinds) / 2


def test_a_missing_file_or_one_of_another_kind(workspace):
    assert "No such file" in workspace.run("validate", "absent.ipupkg").refusal
    assert "params.yaml: byte 0: this is not a package" in workspace.run("validate", "params.yaml").refusal
