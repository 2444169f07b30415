"""The `check` layer's wiring, which building, validating and running a package share."""

from collections.abc import Mapping
from typing import Any

from ipubuild.engine.encoding import Ref
from ipubuild.engine.run import Run
from ipubuild.ir.package.contents import Played
from ipubuild.verify.check.package import check

Sections = Mapping[str, Ref[Any]]


def played(run: Run, package: Sections, label: str, *, check_handovers: bool = True) -> Ref[tuple[Played, ...]]:
    """Check a package, and find the byte moves that its rows perform."""
    sections = package["buffers"], package["calls"], package["transfers"], package["rows"]
    return run.call(check, *sections, check_handovers, label=label)
