"""What differs between two sets of parameters, or two fingerprints."""

import json
from typing import Any, NamedTuple


class Change(NamedTuple):
    name: str
    """A dotted key, a source file or a library."""
    old: Any
    new: Any

    def __str__(self) -> str:
        if self.name.endswith(".py"):
            verb = "came into use" if self.old is None else "went out of use" if self.new is None else "changed"
            return f"{self.name} {verb}"
        return f"{self.name} changed from {_spelt(self.old)} to {_spelt(self.new)}"


def changes(old: Any, new: Any) -> list[Change]:
    before, after = _flattened(old), _flattened(new)
    found = [Change(name, before.get(name), after.get(name)) for name in sorted(before.keys() | after.keys())]
    return [it for it in found if repr(it.old) != repr(it.new)]


def _flattened(tree: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {name or "parameters": tree}
    branches = (_flattened(value, f"{name}.{key}" if name else str(key)) for key, value in tree.items())
    return {key: value for branch in branches for key, value in branch.items()}


def _spelt(value: Any) -> str:
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value, default=str)
