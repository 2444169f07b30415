"""The views of `kernels`, `place` and `codegen`."""

import numpy as np

from ipubuild.ir.buffers import PeakMemory, peaks
from ipubuild.ir.code import Code
from ipubuild.ir.footprint import extents
from ipubuild.ir.kernels import Variant
from ipubuild.ir.machine_code import CodeLayout, MachineCode
from ipubuild.ir.placement import Placement
from ipubuild.ir.program import PlacementConstraints
from ipubuild.tools.show.instructions import statements
from ipubuild.tools.show.memory import peak_tables
from ipubuild.tools.show.past import Done, PastBuild, View
from ipubuild.tools.show.report import Facts, Report, Table


def _variant(build: PastBuild, done: Done) -> Variant:
    variant: Variant = build.argument(done, next(iter(build.record(done).inputs)))
    return variant


def _kernel(build: PastBuild, done: Done) -> Facts:
    variant, module = _variant(build, done), build.record(done).step.rpartition(".")[0]
    return {
        "precision": f"{variant.precision} to {variant.result}" + f", scale {variant.scale}" * bool(variant.scale),
        "bytes": build.load(done.result).size_bytes,
        "source": f"{module.replace('.', '/')}.py",
    }


def _kernel_tables(build: PastBuild, done: Done) -> Report:
    """Without addresses, so that a new instruction changes only the branches over it."""
    code: Code = build.load(done.result)
    lines = [text for _, text in statements(code.placed(0).words, 0, code.addresses(0))]
    return [Table("Code, as if at address 0", {"instruction": lines})]


def _peak(build: PastBuild, done: Done) -> PeakMemory:
    constraints: PlacementConstraints = build.argument(done, "constraints")
    real_row_bytes = build.argument(done, "real_row_bytes")
    row_bytes = np.maximum(constraints.row_bytes, 0 if real_row_bytes is None else real_row_bytes)
    overall, _ = peaks(constraints.buffers, row_bytes, build.argument(done, "code"))
    return overall


def _placement(build: PastBuild, done: Done) -> Facts:
    result, peak = build.load(done.result), _peak(build, done)
    outcome = f"failed: {type(result).__name__}" if isinstance(result, tuple) else "placed"
    return {"outcome": outcome, "fullest tile": peak.tile, "its peak bytes": peak.needed_bytes}


def _placement_tables(build: PastBuild, done: Done) -> Report:
    result, peak = build.load(done.result), _peak(build, done)
    live = [(f"{build.names[node]} ({label})", str(role), size_bytes) for node, label, role, size_bytes in peak.live]
    reserved = {"rows, as estimated": peak.row_bytes, "code": peak.code_bytes}
    report = peak_tables(peak.tile, peak.moment, live, reserved)
    if isinstance(result, tuple):
        return [Table.of("Why it failed", [{"reason": repr(result)}]), *report]
    placement: Placement = build.load(result)
    buffers = build.argument(done, "constraints").buffers
    buffer, tile = np.nonzero(placement.address.T)[::-1]
    columns = {
        "tile": tile,
        "of": np.array([f"{build.names[each.node]} ({each.label})" for each in buffers], object)[buffer],
        "address": placement.address[buffer, tile],
        "bytes": np.array([each.size_bytes for each in buffers])[buffer, tile],
    }
    return [*report, Table("Addresses", columns, long=True)]


def _layout_tables(build: PastBuild, done: Done) -> Report:
    layout: CodeLayout = build.load(build.load(done.result)[0])
    rows = [
        {"routine": routine.name, "bytes": routine.code.size_bytes, "tiles": int((routine.address > 0).sum())}
        | {"highest address": int(routine.address.max())}
        for routine in layout.routines
    ]
    return [Table.of("Routines", rows)]


def _layout(build: PastBuild, done: Done) -> Facts:
    layout, room = map(build.load, build.load(done.result))
    return {"routines": len(layout.routines), "most descriptor bytes": int(room.constant_bytes.max())}


def _generated(build: PastBuild, done: Done) -> Facts:
    code: MachineCode = build.load(done.result)
    return {"routines": len(code.routines), "most control bytes": int(code.control.size_bytes.max())}


def _generated_tables(build: PastBuild, done: Done) -> Report:
    code: MachineCode = build.load(done.result)
    parts = [
        {"part": name, "executable": executable, "tiles": int((end > start).sum())}
        | {"most bytes": int((end - start).max()), "highest address": int(start.max())}
        for name, executable, start, end in extents(code)
    ]
    control = code.control
    lines = statements(control.words[control.first[0] : control.end[0]], int(control.address[0]))
    return [
        Table.of("Code and tables", parts),
        Table("Bytes of control code", {"tile": np.arange(len(control.first)), "bytes": control.size_bytes}, long=True),
        Table("Tile 0's control code, before rows are linked", {"instruction": [text for _, text in lines]}, long=True),
    ]


VIEWS = {
    "any kernels": View(_kernel, _kernel_tables),
    "place": View(_placement, _placement_tables),
    "lay_out_code": View(_layout, _layout_tables),
    "generate": View(_generated, _generated_tables),
}
