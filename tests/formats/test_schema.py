"""The package's wire format is its own. `package-2.txt` lists every name and type that it stores."""

import dataclasses
import enum
import typing
from pathlib import Path

import numpy as np
import pytest

from ipubuild.ir.package import schema
from ipubuild.ir.package.container import pack, unpack
from ipubuild.ir.package.contents import Contents


def spelt(kind, records):
    """A stored type as text. No class is named, and a record that was met before is only listed."""
    kind = getattr(kind, "__value__", kind)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if fields := schema.fields_of(origin):
        if origin in records:
            return f"{{{' '.join(fields)}}}"
        records.add(origin)
        lines = "".join(f"\n{name}: {spelt(field.kind, records)}" for name, field in fields.items())
        return "{" + lines.replace("\n", "\n  ") + "\n}"
    if origin is np.ndarray:
        return "array"
    if isinstance(origin, enum.EnumType):
        return " | ".join(repr(member.value) for member in origin)
    parts = [spelt(argument, records) for argument in arguments if argument is not ...]
    return f"{origin.__name__}[{', '.join(parts)}]" if origin in (tuple, dict) else " | ".join(parts) or origin.__name__


def test_the_stored_names_and_types_are_pinned():
    """Once a version is released, a change to them needs a new version and an upgrade."""
    records = set()
    assert spelt(Contents, records) + "\n" == Path(__file__).with_name("package-2.txt").read_text()
    assert records == set(schema.RECORDS)


def test_renaming_or_moving_a_field_changes_nothing_that_is_stored(monkeypatch):
    edited = dataclasses.make_dataclass("Edited", [("iterations", int), ("start", int), ("stop", int)])
    monkeypatch.setitem(schema.RECORDS, edited, "first end iterations")
    stored = {"first": 1, "end": 5, "iterations": 27}
    assert schema.to_plain(edited(iterations=27, start=1, stop=5)) == stored
    assert schema.from_plain(edited, stored, "loop") == edited(iterations=27, start=1, stop=5)


def test_a_field_that_the_schema_lacks_is_refused(monkeypatch):
    grown = dataclasses.make_dataclass("Grown", [("first", int), ("step", int)])
    monkeypatch.setitem(schema.RECORDS, grown, "first")
    with pytest.raises(TypeError, match=r"Grown has the fields first, step.*schema\.py"):
        schema.to_plain(grown(1, 2))


def test_a_build_joins_the_very_sections_that_packing_its_contents_gives(workspace):
    assert workspace.build("--set=models.mlp.blocks=3", "--set=diagnostics.gemm.up=3x7x1", "--check").status == 0
    data = workspace.package.read_bytes()
    assert pack(unpack(data, "the package")) == data
