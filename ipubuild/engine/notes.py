"""A step's note: what it keeps for people, such as the plans that a search tried.

A note is stored as the step's last output. It is no part of the result, so it reaches no later step's key.
"""

import contextvars
from collections.abc import Callable
from typing import Any

from ipubuild.engine.encoding import Encoded, Ref, refer

_makers = contextvars.ContextVar[list[Callable[[], Any]]]("makers")


def keep_note(make: Callable[[], Any]) -> None:
    """`make` is called when the running step returns. Only a step's first note is kept, and none outside a step."""
    _makers.get([]).append(make)


def with_note(compute: Callable[[], Any]) -> Ref[Any]:
    """A reference to what `compute` returns. Storing it stores the note too."""
    makers: list[Callable[[], Any]] = []
    outer = _makers.set(makers)
    try:
        result = refer(compute())
    finally:
        _makers.reset(outer)
    if not (makers and result.held):
        return result
    return Ref(result.digest, Encoded(result.held.data, (*result.held.refs, refer(makers[0]()))))
