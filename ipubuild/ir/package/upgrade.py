"""Reading version 1. Its plain data becomes that of version 2, so nothing here depends on a class.

Version 1 stored no cycles, relocations or owners. This is the one place where they are reconstructed.
"""

import itertools
from typing import Any

import numpy as np

from ipubuild.ir.package import version1_prices as prices
from ipubuild.ir.package.contents import VERSION_1_CODE_START
from ipubuild.ir.package.version1_graph import Plain, with_one_graph
from ipubuild.support.arrays import totals


def from_version_1(old: Plain) -> Plain:
    """A damaged package may raise anything that a wrong index, key or type raises."""
    old = with_one_graph(old)
    steps, tasks = old["calls"], old["notes"]["tasks"]
    tasks_by_step = [[task for task in tasks if task["superstep"] == index] for index in range(len(steps))]
    exchanging = [index for index, step in enumerate(steps) if step["exchanges"]]
    phases = tuple(
        _phase(stepped, steps[index]["cadence"]["iterations"])
        for stepped, index in zip(old["transfers"], exchanging, strict=True)
    )
    exchanges = tuple(
        rows
        | {
            "relocations": _relocations(phase, rows["words"], rows["first"]),
            "bases": None,
            "events": np.zeros(0, np.int32),
        }
        for phase, rows in zip(phases, old["rows"]["exchanges"], strict=True)
    )
    call_cycles = tuple(tuple(prices.call_cycles(batch["calls"]) for batch in step["batches"]) for step in steps)
    return old | {
        "calls": tuple(map(_code_step, steps, tasks_by_step)),
        "owners": tuple(
            _owners(phase, tasks_by_step[index], old["buffers"])
            for phase, index in zip(phases, exchanging, strict=True)
        ),
        "row_start": old["rows"]["address"].min(axis=0, initial=VERSION_1_CODE_START),
        "call_cycles": call_cycles,
        "cycles": _cycles(steps, call_cycles, list(map(_exchange_cycles, phases, exchanges))),
        "transfers": phases,
        "rows": exchanges,
        "code": None,
    }


def _without(record: Plain, name: str) -> Plain:
    return {key: value for key, value in record.items() if key != name}


def _code_step(step: Plain, tasks: list[Plain]) -> Plain:
    planned = {(task["node"], task["what"]) for task in tasks}

    def activity(batch: Plain) -> str:
        name = batch["calls"]["variant"]["name"]
        return "matrix" if name.startswith("gemm") else "kernel" if (batch["node"], name) in planned else "copy"

    return step | {
        "batches": tuple(
            batch | {"activity": activity(batch), "calls": _calls(batch["calls"])} for batch in step["batches"]
        )
    }


def _apply(function: str, *arguments: Plain, number: float = 0) -> Plain:
    return {"function": function, "arguments": arguments, "number": number}


_X, _Y, _ROW = _apply("operand"), _apply("operand", number=1), _apply("row", number=1)
_ZERO = _apply("constant", number=0.0)
_KERNELS = {
    **{name: ("elementwise", _apply(name, _X)) for name in ("gelu", "tanh", "erf", "sqrt")},
    **{name: ("elementwise", _apply(name, _X, _Y)) for name in ("add", "subtract", "multiply", "mask")},
    "cast": ("elementwise", _X),
    "relu": ("elementwise", _apply("maximum", _X, _ZERO)),
    "divide": ("elementwise", _apply("where", _apply("equal", _X, _ZERO), _X, _apply("divide", _X, _Y))),
    "add_row": ("elementwise_rows", _apply("add", _X, _ROW)),
    "multiply_row": ("elementwise_rows", _apply("multiply", _X, _ROW)),
    "bias_gelu": ("elementwise_rows", _apply("gelu", _apply("add", _X, _ROW))),
    "layernorm": ("rowwise", _X),
    "add_layernorm": ("rowwise", _apply("add", _X, _Y)),
    "layernorm_moments": ("row_moments", _X),
    "layernorm_apply": ("row_apply", _X),
}
"""Version 1 had a kernel for each of these expressions. Its division kept zeros, for the sake of padding."""


def _calls(calls: Plain) -> Plain:
    old_name, arguments = calls["variant"]["name"], calls["arguments"]
    name, expression = _KERNELS.get(old_name, (old_name, _X))
    variant = calls["variant"] | {"name": name, "expression": expression, "operator": "", "vectors": 0}
    if "layernorm" in old_name:  # Its rows had no padding, so their stride is their width.
        variant |= {"operator": "layer_norm", "vectors": 2}
        arguments = np.column_stack((arguments, arguments[:, 1]))
    return calls | {"variant": variant, "arguments": arguments}


def _phase(stepped: Plain, iterations: int) -> Plain:
    strides = stepped["stride_bytes"]
    kind = {"stride_bytes": strides, "iterations": 1 if strides is None else iterations}
    return _without(stepped["first"], "source_first") | kind


def _relocations(phase: Plain, words: Any, first: Any) -> Plain:
    """Each `send` and each transmitting `sendpicp` is given the nearest source of its width below its address."""
    if phase["stride_bytes"] is None:
        return {"word": np.zeros(0, np.int32), "transfer": np.zeros(0, np.int32), "based": np.zeros(0, bool)}
    word = np.flatnonzero((words >> 27 == 0x0F) | ((words >> 28 == 0xF) & (words & 7 != 0)))
    tile, paired = np.searchsorted(first, word, side="right") - 1, words[word] >> 2 & 1
    position = (2 * tile + paired) << 20 | (words[word] >> 3 & 0x3FFFF) << (2 + paired)
    starts = (2 * phase["source_tile"].astype(np.int64) + phase["paired"]) << 20 | phase["source_address"]
    order = np.argsort(starts, kind="stable")
    transfer = order[np.searchsorted(starts[order], position, side="right") - 1]
    return {"word": word.astype(np.int32), "transfer": transfer.astype(np.int32), "based": np.zeros(len(word), bool)}


def _owners(phase: Plain, tasks: list[Plain], buffers: Plain) -> tuple[Plain, ...]:
    """A transfer belongs to the task into whose buffer it writes."""
    first = phase["destination_first"][:-1]
    tile, address = phase["destination_tile"][first], phase["destination_address"][first]
    sends = [task for task in tasks if task["moment"] == tasks[-1]["moment"]]
    node = np.full(len(first), sends[0]["node"])
    for task in sends:
        target = task["buffers"][0]
        offset = address - buffers["address"][target, tile]
        node[(offset >= 0) & (offset < buffers["size_bytes"][target, tile])] = task["node"]
    return tuple({"node": owner, "transfers": len(list(run))} for owner, run in itertools.groupby(node.tolist()))


def _exchange_cycles(phase: Plain, rows: Plain) -> int:
    updates = 0
    if phase["stride_bytes"] is not None:
        word, transfer = rows["relocations"]["word"], rows["relocations"]["transfer"]
        tile, stride = np.searchsorted(rows["first"], word, side="right"), phase["stride_bytes"][transfer]
        mixed = totals(tile, stride != stride[np.searchsorted(tile, tile)], len(rows["first"])) > 0
        patched = totals(tile, stride != 0, len(rows["first"]))
        updates = np.where(mixed, prices.PATCH_PER_WORD * patched, prices.BASE_UPDATE * (patched > 0)).max()
    return int(rows["horizon"] + updates + prices.PHASE_OVERHEAD)


def _cycles(steps: tuple[Plain, ...], call_cycles: tuple[tuple[Any, ...], ...], exchange_cycles: list[int]) -> Plain:
    lengths, loops, phases = iter(exchange_cycles), set(), []
    call, first_call = {"compute": 0, "exchange": 0}, {"compute": 0, "exchange": 0}
    for step, cycles in zip(steps, call_cycles, strict=True):
        loop_context, slowest = step["cadence"], 0
        if cycles:
            _, tile = np.unique(np.hstack([batch["calls"]["tile"] for batch in step["batches"]]), return_inverse=True)
            slowest = int(totals(tile, np.hstack(cycles), 1).max())
        phases.append({"compute": slowest, "exchange": next(lengths) if step["exchanges"] else 0})
        total, loop = (
            first_call if loop_context["first_call_only"] else call,
            (loop_context["loop"], loop_context["first_call_only"]),
        )
        for part, amount in phases[-1].items():
            total[part] += loop_context["iterations"] * amount
        if loop_context["loop"] is not None and loop not in loops:
            total["exchange"] += loop_context["iterations"] * prices.LOOP_OVERHEAD
            loops.add(loop)
    return {
        "call": call,
        "first_call_extra": sum(first_call.values()),
        "phases": tuple(phases),
        "loop_overhead": {number: prices.LOOP_OVERHEAD for number, _ in sorted(loops)},
        "peak_multiply_adds": prices.PEAK_MULTIPLY_ADDS,
    }
