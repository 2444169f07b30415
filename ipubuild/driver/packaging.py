"""The wiring of the `package` layer. It works section by section, so an edit redoes only its own."""

from collections.abc import Mapping
from typing import Any

from ipubuild.backend.packing import Assembled, concatenate, encode_section, measure
from ipubuild.engine.run import Run
from ipubuild.ir.model import ModelRefs
from ipubuild.ir.package.container import by_section


def assemble(run: Run, model: ModelRefs, seed: int, compiled: Mapping[str, Any], label: str) -> Assembled:
    """`compiled` has references to the fields of `Contents` that are not the model's."""
    fields = {"names": model.names, "graph": model.graph, "tolerance": model.tolerance, **compiled}
    parts = by_section(fields)
    sections = run.map(lambda name: (name, run.call(encode_section, parts[name], label=f"{label}/{name}")), parts)
    file, digest = run.load(
        run.call(concatenate, tuple(sections), seed, model.data, model.source, label=f"{label}/file")
    )
    measured = (fields[name] for name in ("host", "buffers", "cycles", "transfers", "rows"))
    return Assembled(file, digest, fields, run.load(run.call(measure, *measured, label=f"{label}/metrics")))
