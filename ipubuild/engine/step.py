"""Steps: pure functions whose results a `Run` caches by content."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from ipubuild.engine.fingerprint import digest_of, fingerprint_of_module

P = ParamSpec("P")
R = TypeVar("R")


class Step(Generic[P, R]):
    """A function with its identity. Calling it computes the result, with no cache."""

    def __init__(self, function: Callable[P, R], layer: str) -> None:
        if function.__closure__ or function.__name__ == "<lambda>":
            raise TypeError(
                f"{function.__qualname__} is a closure or a lambda, which its key could not tell from "
                "another; define it at module level and pass what it needs as arguments"
            )
        self.function = function
        self.layer = layer
        self.name = f"{function.__module__}.{function.__qualname__}"
        self.signature = inspect.signature(function)
        self.fingerprint = fingerprint_of_module(function.__module__)
        self.code_digest = digest_of(self.fingerprint)
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self.function(*arguments, **named)


def step(*, layer: str) -> Callable[[Callable[P, R]], Step[P, R]]:
    """Mark a function as a step of `layer`. Its result may depend on its arguments and its code alone."""
    return lambda function: Step(function, layer)
