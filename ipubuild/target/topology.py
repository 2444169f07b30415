"""Where tiles sit on the chip, and the routes between them. Functions take integers or arrays of them."""

from typing import Any, NamedTuple

MAX_TILES = 1472
_ROWS = 23


class Route(NamedTuple):
    mux: Any
    """A receiver selects its sender `mux + 1` events after the send starts. From -78 to 112."""
    direction: Any
    """The way that the sender must transmit: 1 or 2."""


def physical(tile: Any) -> Any:
    """The fabric's number for a logical tile."""
    block = tile // 2 // _ROWS
    return 64 * row(tile) + 4 * (block // 2) + block % 2 + 2 * (tile % 2)


def row(tile: Any) -> Any:
    """The row of a logical tile. Numbers run down one block of rows and up the next."""
    block, step = divmod(tile // 2, _ROWS)
    return step + block % 2 * (_ROWS - 1 - 2 * step)


def partner(tile: Any) -> Any:
    """The logical tile with which a logical tile shares paired transfers."""
    return tile ^ 1


def route(source: Any, receiver: Any) -> Route:
    """The route between two physical tiles."""
    source_half, source_column, source_side = _site(source)
    half, column, side = _site(receiver)
    lane = receiver >> 1 & 1
    span = 6 * (column - source_column - source_side) + 1 + lane + side * (4 - 2 * lane)
    across = (5 - 2 * half) * (source_column - column) + abs(span) + 16 * (source_half > half)
    return Route(across - 30 + 2 * ((source >> 6) - (receiver >> 6)), 2 - (span > 0))


def _site(tile: Any) -> tuple[Any, Any, Any]:
    """A physical tile's half of the chip, its column in that half, and its side of the column."""
    half = tile >> 5 & 1
    return half, (tile >> 2 & 7) ^ (7 * half), half ^ (tile & 1)
