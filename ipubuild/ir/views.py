"""Views: other arrangements of a tensor's elements, which cost nothing until something needs them stored."""

import enum
from typing import NamedTuple

from ipubuild.ir.index_runs import has_repeats, has_zeros

Shape = tuple[int, ...]


class ViewKind(enum.StrEnum):
    RESHAPE = "reshape"
    TRANSPOSE = "transpose"
    SLICE = "slice"
    BROADCAST = "broadcast"
    PAD = "pad"
    """Surrounds the tensor with zeros."""
    TAKE = "take"
    """Lists the elements of one axis in any order, with repeats and with zeros between them."""


class Move(NamedTuple):
    kind: ViewKind
    shape: Shape
    """The shape afterwards."""
    arguments: tuple[int, ...] = ()
    """A transpose's axis order, where a slice starts, how many zeros a pad puts before each axis, or a take's axis
    and then its runs of indices."""

    @property
    def repeats(self) -> bool:
        """Whether it shows an element more than once."""
        return self.kind is ViewKind.BROADCAST or (self.kind is ViewKind.TAKE and has_repeats(self.arguments[1:]))

    @property
    def adds_zeros(self) -> bool:
        """Apart from a pad, whose zeros a concatenation's other parts replace."""
        return self.kind is ViewKind.TAKE and has_zeros(self.arguments[1:])


class View(NamedTuple):
    """A tensor of shape `base` after some moves. Moves that undo one another cancel."""

    base: Shape
    moves: tuple[Move, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.moves[-1].shape if self.moves else self.base

    def then(self, *moves: Move) -> "View":
        view = self
        for move in moves:
            if view.moves and view.moves[-1].kind is move.kind is not ViewKind.TAKE:
                move = _fused(view.moves[-1], move)
                view = View(view.base, view.moves[:-1])
            if move.shape != view.shape or move.kind is ViewKind.TAKE or _permutes(move):
                view = View(view.base, (*view.moves, move))
        return view

    def inverse(self) -> tuple[Move, ...] | None:
        """The moves that lead back to the base, unless elements were dropped, repeated or added."""
        moves: list[Move] = []
        for before, move in zip((self.base, *(m.shape for m in self.moves)), self.moves, strict=False):
            if move.kind not in (ViewKind.RESHAPE, ViewKind.TRANSPOSE):
                return None
            back = tuple(move.arguments.index(axis) for axis in range(len(move.arguments)))
            moves.insert(0, Move(move.kind, before, back))
        return tuple(moves)

    def __str__(self) -> str:
        return " ".join(f"{move.kind}({show_shape(move.shape)})" for move in self.moves)


def reshape(shape: Shape) -> Move:
    return Move(ViewKind.RESHAPE, shape)


def broadcast(shape: Shape) -> Move:
    return Move(ViewKind.BROADCAST, shape)


def transpose(shape: Shape, order: tuple[int, ...]) -> Move:
    return Move(ViewKind.TRANSPOSE, tuple(shape[axis] for axis in order), order)


def show_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _permutes(move: Move) -> bool:
    return move.kind is ViewKind.TRANSPOSE and list(move.arguments) != sorted(move.arguments)


def _fused(first: Move, second: Move) -> Move:
    if first.kind is ViewKind.TRANSPOSE:
        return second._replace(arguments=tuple(first.arguments[axis] for axis in second.arguments))
    starts = tuple(a + b for a, b in zip(first.arguments, second.arguments, strict=True))
    return second._replace(arguments=starts)
