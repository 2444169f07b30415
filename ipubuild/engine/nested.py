"""Steps that a running step calls. They are cached like any other, but only on this machine.

The caller imports the nested step, so its fingerprint covers it: a hit changes the caller's time and nothing else.
"""

import contextvars
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from ipubuild.engine.step import Step

P = ParamSpec("P")
R = TypeVar("R")

caller: contextvars.ContextVar[Callable[..., Any] | None] = contextvars.ContextVar("caller", default=None)
"""Calls a step through the run that is performing this thread's step."""


def call_nested(step: Step[P, R], *arguments: P.args, **named: P.kwargs) -> R:
    """The step's value. The arguments must be hashable. Outside a run, as on a cluster's worker, it is computed."""
    through_run = caller.get()
    return cast(R, through_run(step, *arguments, **named)) if through_run else step(*arguments, **named)
