"""What differs in how two archives were made. Their figures mean little without it."""

from typing import Any, NamedTuple

from pydantic import RootModel

from ipubuild.engine.history.changes import changes
from ipubuild.tools.archive import contents, source
from ipubuild.tools.archive.contents import Archive, Provenance

_Parameters = RootModel[dict[str, Any]]
_Recipe = RootModel[dict[str, dict[str, Any]]]


class Differences(NamedTuple):
    parameters: list[str]
    source: list[str]
    conditions: list[str]


def differences(before: Archive, after: Archive) -> Differences:
    return Differences(
        _other_parameters(before, after),
        _other_source(before, after),
        other_conditions(before.provenance, after.provenance),
    )


def other_conditions(before: Provenance, after: Provenance) -> list[str]:
    """The libraries, machine and input files that differ."""
    old, new = (
        {**side.libraries, **side.machine, **{name: file.sha256[:12] for name, file in side.inputs.items()}}
        for side in (before, after)
    )
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return [f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}" for name in names]


def _other_parameters(before: Archive, after: Archive) -> list[str]:
    """A recipe's entries set parameters too. An entry that only one archive has is compared with nothing."""
    old, new = (contents.read_json(_Parameters, side.folder / contents.PARAMS_NAME).root for side in (before, after))
    old_entries, new_entries = _recipe_entries(before), _recipe_entries(after)
    return [str(change) for change in changes(old, new)] + [
        f"{name} in the recipe: {change}"
        for name in old_entries
        if name in new_entries
        for change in changes(old_entries[name], new_entries[name])
    ]


def _recipe_entries(archive: Archive) -> dict[str, Any]:
    recipe = contents.read_json(_Recipe, archive.folder / contents.RECIPE_NAME).root
    return {name: entry for entries in recipe.values() for name, entry in entries.items()}


def _other_source(before: Archive, after: Archive) -> list[str]:
    old, new = (source.unpack(side.folder / contents.SOURCE_NAME) for side in (before, after))
    return [
        f"{name} {'was added' if name not in old else 'was removed' if name not in new else 'changed'}"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]
