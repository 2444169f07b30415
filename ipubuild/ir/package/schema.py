"""The wire schema of version 2: a package as plain dicts, tuples and arrays, which name no class.

`RECORDS` gives the names under which each record's fields are stored. They are the format, and the classes are not:
a field can be renamed or moved, and the file stays the same. Adding or removing one changes the format.

`tests/formats/package-2.txt` pins the names and their types. The sections are:
- `names`, `graph`, `tolerance`: the model, for the reference, with the nodes that the host computes.
- `notes`, `probes`: plans and tasks for `inspect`, and where each operator's result lies for `--checkpoints`.
- `buffers`: each buffer's lifetime, and its address and size on every tile.
- `host`: where the host writes inputs and weights, and reads outputs.
- `calls`: kernel calls by phase, in batches, with a stride for each operand that moves in a Repeat.
- `call_cycles`, `cycles`: modelled cycles. They lie apart from the calls, so new prices rerun no check or simulation.
- `transfers/N`, `rows/N`: what exchange N is meant to do, and its machine code with relocations for moving sources.
- `row_start`: the address on each tile from which its rows follow one another, each at a multiple of 8 bytes.
- `code`: all other machine code. Kernels and the runtime are stored once, and `ir/image.py` makes a tile's image.
- `owners`: the operator that each transfer works for.
- `weights`: the arrays of weights and of the host's tables, or the seed, recipe and stream of random ones.
- `source`: an imported model's digest, its outputs' names, nodes and types, and the output that each state takes.
"""

import contextlib
import dataclasses
import enum
import functools
import types
import typing
from typing import Any

import numpy as np

from ipubuild.ir import (
    calls,
    code,
    expression,
    graph,
    kernels,
    machine_code,
    model,
    phase,
    program_plan,
    rows,
    score,
    views,
)
from ipubuild.ir.data import RandomStream
from ipubuild.ir.layout import order
from ipubuild.ir.package import contents
from ipubuild.support.errors import InputError
from ipubuild.target.instructions import operands

RECORDS: dict[type, str] = {
    contents.Contents: "names graph tolerance notes probes buffers host calls call_cycles cycles owners transfers rows "
    "row_start code weights source",
    # The model.
    graph.Names: "nodes outputs",
    graph.Graph: "nodes outputs loops",
    graph.Node: "op operands type attributes",
    graph.Attributes: "axis order starts steps epsilon value head_width",
    graph.TensorType: "shape dtype scale",
    graph.Loop: "first end iterations",
    model.Tolerance: "absolute relative cosine",
    contents.Weights: "seed data",
    RandomStream: "deviation mean stream",
    model.Source: "digest outputs state",
    model.Output: "name node dtype",
    # The plan, for people.
    contents.Notes: "operators tasks",
    contents.OperatorNote: "node decisions layout buffer reuse",
    contents.Decision: "name value",
    contents.TaskNote: "superstep moment node what buffers",
    # Memory, and the host's way into it.
    contents.BufferTable: "node labels roles interleaved first last address size_bytes",
    contents.Host: "tile_count weights inputs outputs",
    contents.Probe: "producer port",
    contents.Port: "index view precision scale iterations digits start stop extent block first size tile address "
    "stride_bytes",
    views.View: "base moves",
    views.Move: "motion shape arguments",
    order.Digit: "axis unit radix",
    # Kernel calls.
    contents.CodeStep: "batches exchanges cadence",
    program_plan.LoopContext: "loop iterations first_call_only",
    contents.Batch: "node calls stride_bytes activity",
    calls.Calls: "variant tile arguments operands table",
    kernels.Variant: "name precision result scale epsilon expression operator vectors",
    expression.Expression: "function arguments number",
    # Exchanges.
    contents.Owner: "node transfers",
    phase.Phase: "tile_count source_tile source_address words paired destination_first destination_tile "
    "destination_address stride_bytes iterations",
    rows.ExchangeRows: "first words horizon relocations bases events",
    rows.Relocations: "word transfer based",
    rows.MovingBases: "address stride_bytes",
    # Machine code.
    machine_code.MachineCode: "routines control blocks exchanges repeats symbols",
    machine_code.Routine: "name code address",
    machine_code.Block: "name executable words first end address",
    machine_code.ExchangeLink: "call base",
    machine_code.RepeatLink: "table operands",
    machine_code.MovingWords: "tile address value stride",
    code.Code: "words symbols relocations",
    code.Relocation: "offset field symbol addend",
    operands.Field: "kind bits pieces is_read is_written suffix",
    operands.Piece: "position bits",
    # Modelled cycles.
    score.CycleTable: "call first_call_extra phases loop_overhead peak_multiply_adds",
    score.PhaseCycles: "compute exchange",
    score.Cycles: "compute exchange",
}


class Field(typing.NamedTuple):
    attribute: str
    kind: Any


@functools.cache
def fields_of(kind: Any) -> dict[str, Field]:
    """By stored name; empty unless `kind` is a record. Fields that were renamed take the spare names, in order."""
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        return {}
    hints, names = typing.get_type_hints(kind), RECORDS.get(kind, "").split()
    if len(hints) != len(names):
        raise TypeError(f"{kind.__name__} has the fields {', '.join(hints)}; list as many in ir/package/schema.py")
    renamed = (attribute for attribute in hints if attribute not in names)
    attributes = {name: name if name in hints else next(renamed) for name in names}
    return {name: Field(attribute, hints[attribute]) for name, attribute in attributes.items()}


class ShapeError(ValueError):
    """Plain data does not have the form of the type that it should become."""


def to_plain(value: Any) -> Any:
    if fields := fields_of(type(value)):  # type: ignore[arg-type]
        return {name: to_plain(getattr(value, field.attribute)) for name, field in fields.items()}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, tuple):
        return tuple(map(to_plain, value))
    if isinstance(value, dict):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    return value


def from_plain(kind: Any, data: Any, where: str) -> Any:
    """Rebuild a value of the annotated type, checking every part of it."""
    kind = getattr(kind, "__value__", kind)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return from_plain(option, data, where)
            except ShapeError:
                continue
    elif fields := fields_of(origin):
        if type(data) is dict and data.keys() == fields.keys():
            values = {
                field.attribute: from_plain(field.kind, data[name], f"{where}.{name}") for name, field in fields.items()
            }
            with contextlib.suppress(InputError):
                return kind(**values)
    elif issubclass(origin, enum.Enum):
        if type(data) in (str, int) and data in list(origin):
            return kind(data)
    elif type(data) is origin is tuple:
        item_kind, _ = arguments
        return tuple(from_plain(item_kind, item, f"{where}[{index}]") for index, item in enumerate(data))
    elif type(data) is origin is dict:
        key_kind, item_kind = arguments
        return {
            from_plain(key_kind, key, where): from_plain(item_kind, item, f"{where}[{key}]")
            for key, item in data.items()
        }
    elif type(data) is origin is np.ndarray:
        _, dtype = arguments
        (scalar,) = typing.get_args(dtype)
        if (
            not isinstance(scalar := typing.get_origin(scalar) or scalar, type)
            or scalar is Any
            or np.issubdtype(data.dtype, scalar)
        ):
            return data
    elif type(data) is origin or (type(data), origin) == (int, float):
        return data
    raise ShapeError(f"{where} does not hold what it should")
