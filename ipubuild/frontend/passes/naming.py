"""Finding the tensors that the user names in `precisions`. A node's name stands for all that the node becomes."""

from collections.abc import Collection

from ipubuild.frontend.draft import Draft, Tensor
from ipubuild.frontend.passes.layers import counterparts
from ipubuild.frontend.passes.partition import partitioned, printable
from ipubuild.support.errors import InputError
from ipubuild.support.wording import suggestion
from ipubuild.target.precision import Precision


def nodes_meant(wanted: Collection[str], original: Draft, rewritten: Draft) -> set[str]:
    """Their names in `rewritten`, with those of their counterparts in equal layers."""
    if not wanted:
        return set()
    written, kept = _names_in(original), _names_in(rewritten)
    own = _survivors({_node_of(name, written) for name in wanted}, original, kept)
    found = own.copy()
    for same in counterparts(partitioned(rewritten, Precision.F32)):
        if not own.isdisjoint(names := {_without_suffix(tensor.name, kept) for tensor in same}):
            found |= names
    return found


def tensors_named(draft: Draft, names: Collection[str]) -> set[Tensor]:
    return {tensor for tensor in draft.tensors if printable(tensor.name) in names} if names else set()


def _names_in(draft: Draft) -> set[str]:
    return {printable(tensor.name) for tensor in draft.tensors}


def _without_suffix(name: str, known: Collection[str]) -> str:
    while name and name not in known:
        name = name.rpartition("/")[0]
    return name


def _node_of(name: str, known: Collection[str]) -> str:
    if node := _without_suffix(printable(name), known):
        return node
    raise InputError(f"`precisions` names {name}, but there is no such node or tensor; {suggestion(name, known)}")


def _survivors(names: set[str], original: Draft, kept: set[str]) -> set[str]:
    """A node that became part of a larger operator, such as attention, stands for that operator."""
    gone, found = set[Tensor](), set[str]()
    for tensor in original.tensors:
        if (name := printable(tensor.name)) in names or not gone.isdisjoint(tensor.operands):
            if name in kept:
                found.add(name)
            else:
                gone.add(tensor)
    return found
