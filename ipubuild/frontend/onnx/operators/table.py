"""A table of operators, and the reading of arguments that many operators share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ipubuild.frontend.draft import Tensor, UnsupportedError
from ipubuild.frontend.operations import require


class Site(NamedTuple):
    opset: int
    output_count: int


Translation = Callable[..., Tensor | Sequence[Tensor]]
_Function = TypeVar("_Function", bound=Translation)


class Table(dict[str, Translation]):
    def add(self, name: str) -> Callable[[_Function], _Function]:
        """A decorator."""

        def enter(translate: _Function) -> _Function:
            self[name] = translate
            return translate

        return enter


def integers(tensor: Tensor, what: str) -> list[int]:
    if tensor.value is None:
        raise UnsupportedError(
            f"its {what} must be known when compiling, and depends on an input's values; export it as a constant"
        )
    return list(map(int, tensor.value.flat))


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"there is no axis {axis}")
    return axis % rank


def axes_of(given: Tensor | None, attribute: Sequence[int] | None, rank: int) -> list[int]:
    """Later opsets made an input of what was an attribute."""
    return sorted({axis_of(axis, rank) for axis in (attribute or () if given is None else integers(given, "axes"))})
