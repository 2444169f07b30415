import dataclasses
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from ipubuild.engine.encoding import encode as canonical
from ipubuild.ir.phase import Phase, validate_phase
from ipubuild.support.arrays import Ints
from ipubuild.support.errors import InputError
from ipubuild.tools.schedule import snapshot
from ipubuild.tools.schedule.snapshot import read_snapshot, rows_json, snapshot_json, write_json
from tests.backend.phases import A, B, Transfer, phase_of, random_phase

ARRAYS = [field.name for field in dataclasses.fields(Phase) if field.type not in (int, Ints | None)]
GOOD = {"source": 0, "source_addresses": [A], "words": 8, "width": "Word32", "destinations": [[2, B]]}
PAIRED = {"width": "Paired64", "destinations": [[2, B], [3, B]]}


def document(*transfers, version=4):
    return {"schema_version": version, "tile_count": 7, "phases": [{"phase": 5, "transfers": list(transfers)}]}


def read(content):
    path = Path("s.json")
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_snapshot(path)


def same(one, other):
    return canonical(one).data == canonical(other).data


@pytest.mark.parametrize("name", ["s.json", "s.json.xz"])
def test_a_written_snapshot_reads_back(name):
    phase = random_phase(0)
    phases = [phase, phase_of(phase.tile_count, [])]
    write_json(Path(name), snapshot_json(phases, phase.tile_count))
    assert Path(name).read_bytes().startswith(b"{") == name.endswith(".json")
    assert same(read_snapshot(Path(name)).phases, dict(enumerate(phases)))


def test_no_phases_is_fine():
    assert read(snapshot_json([], 3)).phases == {}
    assert json.loads(rows_json([])) == {"phases": []}


@pytest.mark.parametrize(
    ("version", "fields"),
    [(1, {"source_address": A}), (2, {"source_addresses": [A]}), (3, {"source_addresses": [A], "width": "Word32"})],
)
def test_old_versions(version, fields):
    transfer = {"source": 0, "words": 8, "destinations": [{"tile": 2, "address": B}], **fields}
    assert same(read(document(transfer, version=version)).phases[5], phase_of(7, [Transfer(0, A, 8, [(2, B)])]))


def test_byte_order_marks_crlf_and_unknown_keys_are_fine():
    noted = {**document({**GOOD, "note": {"destinations": "all"}}), "example": GOOD}
    text = json.dumps(noted, indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        assert same(read(text.encode(encoding)).phases, read(document(GOOD)).phases)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": 7}, "source tile 7 is out of range"),
        ({"source": -1}, "source tile -1 is out of range"),
        ({"source": True}, "whole number"),
        ({"destinations": [[7, B]]}, "destination tile 7 is out of range"),
        ({"destinations": [[2, B], [2, B + 64]]}, "twice"),
        ({"destinations": []}, "no destination"),
        ({"destinations": [[2]]}, "its tile and its address"),
        ({"destinations": None}, "must be a list"),
        ({"source_addresses": []}, "no source address"),
        ({"source_addresses": [A, A + 2]}, "misaligned"),
        ({"source_addresses": [0x4BFFC]}, "outside SRAM"),
        ({"destinations": [[2, 0xE7BB0 - 28]]}, "outside SRAM"),
        ({"destinations": [[2, 2**31 - 4]]}, "outside SRAM"),
        ({"destinations": [[2, 2**32 + B]]}, "32-bit"),
        ({"destinations": [[2, B + 0.5]]}, "32-bit"),
        ({"words": 0}, "at least one"),
        ({"words": 4149}, "split it"),
        ({"words": 2**30}, "split it"),
        ({"words": "8"}, "whole number"),
        ({"width": "Word16"}, "choose Word32 or Paired64"),
        ({"destinations": [[0, B]]}, "itself alone"),
        ({"destinations": [[0, B], [2, B]], "words": 28}, "no timing encodes"),
        ({"destinations": [[0, A + 64], [2, B]]}, "one memory element"),
        ({**PAIRED, "words": 9}, "whole 64-bit items"),
        ({**PAIRED, "words": 4}, "no timing encodes"),
        ({**PAIRED, "source": 6}, "no active partner"),
        ({**PAIRED, "source_addresses": [A + 4]}, "multiple of 8"),
        ({**PAIRED, "destinations": [[3, B], [4, B]]}, "lacks its partner"),
    ],
)
def test_a_bad_transfer_is_refused_by_name(change, message):
    with pytest.raises(InputError, match=f"s.json: phase 5, transfer 1: .*{message}"):
        read(document(GOOD, GOOD | change, GOOD))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (document(version=5), "schema_version 5 is unknown"),
        (document() | {"tile_count": 1473}, "1 to 1472"),
        (document() | {"phases": 2 * document()["phases"]}, "phase 5 appears twice"),
        (document({"source": 0}), 'transfer 0: "words" is missing'),
        (document(3), "transfer 0: expected an object"),
        ([], "expected an object"),
        (b"", "cut off"),
        (b"[" * 100_000, "not a JSON snapshot"),
        (b"\x89PNG\xff", "not a JSON snapshot"),
        (lzma.compress(b"{}")[:-9], "xz data"),
        (json.dumps(document(GOOD, GOOD)).encode()[:-20], "phase 5, transfer 1: .*cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(content, message):
    with pytest.raises(InputError, match=f"s.json.*{message}"):
        read(content)


def test_json_cut_off_anywhere_is_refused():
    whole = json.dumps(document(GOOD)).encode()
    for length in range(len(whole)):
        with pytest.raises(InputError):
            read(whole[:length])


@pytest.mark.parametrize("pack", [bytes, lzma.compress, lambda data: lzma.compress(data) + lzma.compress(b"")])
def test_the_size_limit_holds_after_decompression(monkeypatch, pack):
    monkeypatch.setattr(snapshot, "MAX_SNAPSHOT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="more than 1 MiB"):
        read(pack(json.dumps(document()).encode() + b" " * (1 << 20)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("value", ["[],", "{},", "999,"])
@pytest.mark.parametrize("key", ["phases", "transfers", "destinations"])
def test_a_long_run_of_tiny_values_is_refused_before_it_is_parsed(key, value, encoding):
    start = "".join(json.dumps(document(GOOD)).partition(f'"{key}": [')[:2])
    with pytest.raises(InputError, match=r"s\.json: more than 1,000,000 JSON values"):
        read(lzma.compress((start + value * 1_100_000).encode(encoding), preset=0))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_values_of_many_transfers_do_not_add_up(monkeypatch, encoding):
    monkeypatch.setattr(snapshot, "MAX_VALUES_BETWEEN_TRANSFERS", 301)
    monkeypatch.setattr(snapshot, "_CHUNK_BYTES", 301)
    text = json.dumps(document(*[GOOD | {"note": "\u00e9\u20ac"}] * 500), ensure_ascii=False)
    assert len(read(text.encode(encoding)).phases[5].words) == 500


def test_running_out_of_memory_is_a_refusal(monkeypatch):
    monkeypatch.setattr(snapshot, "_phase", lambda *_: bytearray(1 << 60))
    with pytest.raises(InputError, match="not enough memory"):
        read(document(GOOD))


def test_a_phase_whose_events_could_overflow_is_refused():
    one, count = phase_of(2, [Transfer(0, A, 4148, [(1, B)])]), 520_000
    arrays = {name: np.repeat(array, count) for name, array in vars(one).items() if name in ARRAYS}
    first = np.arange(count + 1, dtype=np.int32)
    with pytest.raises(InputError, match=r"transfer \d+: .*split the phase"):
        validate_phase(Phase(2, **arrays | {"destination_first": first}), "")


@pytest.mark.parametrize("name", ARRAYS)
def test_inconsistent_arrays_are_refused(name):
    phase = random_phase(0)
    array = getattr(phase, name)
    for damaged in (array[:-1], array.astype(np.float32), array[None], None):
        with pytest.raises(InputError, match="here: "):
            validate_phase(dataclasses.replace(phase, **{name: damaged}), "here")
