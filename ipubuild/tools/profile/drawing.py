"""The data that the page's scripts draw. `assets/data.js` reads it."""

import itertools
from typing import Any

import numpy as np

from ipubuild.ir.footprint import budget_parts, constants, row_limit
from ipubuild.ir.package.contents import TaskNote
from ipubuild.support.arrays import Ints
from ipubuild.support.text import printable
from ipubuild.target import memory
from ipubuild.tools.profile.memory import peak_moments
from ipubuild.tools.profile.phases import ProfiledPhase
from ipubuild.tools.profile.summary import Profile
from ipubuild.tools.show.memory import buffer_name


class _Columns:
    """Arrays by tile, which are most of the page. Each is stored once, with `[value, count]` for a run of values."""

    def __init__(self) -> None:
        self.stored: list[list[int | list[int]]] = []
        self._numbers: dict[bytes, int] = {}

    def add(self, values: Ints) -> int:
        number = self._numbers.setdefault(values.astype(np.int64).tobytes(), len(self.stored))
        if number == len(self.stored):
            runs = ((value, len(list(run))) for value, run in itertools.groupby(values.tolist()))
            self.stored.append([value if count == 1 else [value, count] for value, count in runs])
        return number


def drawing_data(profile: Profile, other: Profile | None) -> dict[str, Any]:
    columns = _Columns()
    return {
        "tiles": profile.contents.host.tile_count,
        "cycles": profile.cycles,
        "names": profile.names,
        "loopOverhead": profile.contents.cycles.loop_overhead,
        "phases": [_phase(phase, columns) for phase in profile.phases],
        "peakParts": [[printable(name), columns.add(part)] for name, part in profile.peak_parts.items()],
        "otherPeak": other and columns.add(other.peak_bytes),
        **_memory(profile, columns),
        "columns": columns.stored,
    }


def _phase(phase: ProfiledPhase, columns: _Columns) -> dict[str, Any]:
    exchange = phase.exchange
    return {
        "loop": phase.loop_context.loop,
        "runs": phase.loop_context.per_call,
        "compute": phase.compute,
        "shares": list(phase.shares.items()),
        "spans": [
            {"node": span.node, "kernel": span.kernel, "activity": span.activity, "cycles": columns.add(span.cycles)}
            for span in phase.spans
        ],
        "exchange": exchange
        and {
            "horizon": exchange.horizon,
            "overhead": exchange.overhead,
            "lowerBound": exchange.lower_bound,
            "shares": list(exchange.shares.items()),
            "sending": columns.add(exchange.sending),
            "receiving": columns.add(exchange.receiving),
        },
    }


def _memory(profile: Profile, columns: _Columns) -> dict[str, Any]:
    contents, table = profile.contents, profile.contents.buffers
    tile_count = contents.host.tile_count
    reserved = budget_parts(contents.code, contents.rows, tile_count)
    return {
        "map": {
            "dataStart": memory.DATA_START,
            "interleavedStart": memory.INTERLEAVED_START,
            "end": memory.SRAM_END,
        },
        "fullestTile": profile.fullest_tile,
        "peakMoment": columns.add(peak_moments(contents)),
        "reserved": [[name, columns.add(size_bytes)] for name, size_bytes in reserved.items()],
        "rowStart": columns.add(contents.row_start),
        "codeStart": columns.add(row_limit(contents.code, tile_count)),
        "constants": [
            {
                "name": printable(part.name),
                "address": columns.add(part.start[:tile_count]),
                "size": columns.add((part.end - part.start)[:tile_count]),
            }
            for part in (constants(contents.code) if contents.code else ())
        ],
        "moments": _moments(profile),
        "buffers": [
            {
                "node": int(table.node[index]),
                "name": printable(buffer_name(contents, index)),
                "role": printable(table.roles[index]),
                "first": int(table.first[index]),
                "last": int(table.last[index]),
                "address": columns.add(table.address[index] * (size_bytes > 0)),
                "size": columns.add(size_bytes),
            }
            for index, size_bytes in enumerate(table.size_bytes)
        ],
    }


def _moments(profile: Profile) -> list[dict[str, Any]]:
    """What happens at each moment. Outputs outlive the last task, so the last moment has no phase and no node."""
    tasks: dict[int, list[TaskNote]] = {}
    for task in profile.contents.notes.tasks:
        tasks.setdefault(task.moment, []).append(task)
    moments: list[dict[str, Any]] = []
    for _, together in sorted(tasks.items()):
        doing = dict.fromkeys(f"{profile.names[task.node]}: {printable(task.what)}" for task in together)
        moments.append({"phase": together[0].superstep, "node": together[0].node, "doing": ", ".join(doing)})
    return [*moments, {"phase": None, "node": None, "doing": "the end of the call"}]
