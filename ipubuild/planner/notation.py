"""Plans as text: the one-line notation of `diagnostics.gemm`, and the fields of a plan file."""

import dataclasses
import enum
import re
import typing
from typing import Any

from ipubuild.ir.graph import Node
from ipubuild.planner.convert.strategy import STRATEGIES
from ipubuild.planner.domain import Pins
from ipubuild.planner.ops.families import GENERATORS, Plan
from ipubuild.planner.ops.gemm_plan import FLAT, Grid, Memory, Orientation, Owners
from ipubuild.planner.signature import family_of

_COUNT = "([1-9][0-9]{0,8})"
_ROUTE = re.compile("route_([0-9])")
_OLDER_NAMES = {"fuse_add": "fuse_inputs"}
_EXAMPLE = '"4x92x4/4x1 std stage=2"'


def parse_forced(text: str) -> Pins:
    """`[swapped] MxNxK[/AxB] [std] [stage=N]`, in any order. Raises ValueError with the reason."""
    pins: Pins = {"orientation": Orientation.NORMAL}
    for word in text.lower().split():
        if found := re.fullmatch(f"{_COUNT}x{_COUNT}x{_COUNT}(?:/{_COUNT}x{_COUNT})?", word):
            if "grid" in pins:
                raise ValueError("it has two grids; give one")
            pins["grid"] = Grid(*map(int, found.groups()[:3]))
            pins |= {"owners": Owners(int(found[4]), int(found[5]))} if found[4] else {}
        elif found := re.fullmatch(f"stage={_COUNT}", word):
            pins |= {"stage": int(found[1]), "rotated": False}
        elif word == "swapped":
            pins["orientation"] = Orientation.SWAPPED
        elif word == "std":
            pins["memory"] = Memory.STD
        else:
            raise ValueError(
                f"{word!r} is no grid of positive counts, swapped, std or stage=N; write it like {_EXAMPLE}"
            )
    if "grid" not in pins:
        raise ValueError(f"it has no grid; write it like {_EXAMPLE}")
    return pins


def spell_decisions(plan: Plan, strategies: dict[int, str]) -> dict[str, str | int | bool]:
    fields = {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)}
    routes = {f"route_{operand}": strategy for operand, strategy in sorted(strategies.items())}
    return {name: value if isinstance(value, int) else str(value) for name, value in (fields | routes).items()}


def parse_decision(node: Node, name: Any, value: Any) -> tuple[str | int, Any]:
    """A plan's field and its value, or an operand and its strategy. Raises ValueError with the reason."""
    plan_type = GENERATORS[family_of(node.op)].plan_type
    fields = typing.get_type_hints(plan_type)
    name = _OLDER_NAMES.get(name, name)
    if route := _ROUTE.fullmatch(str(name)):
        return int(route[1]), _one_of(value, list(STRATEGIES))
    if name not in fields:
        raise ValueError(f"is no decision of a {node.op}; those are {', '.join(fields)} and route_N")
    kind = fields[name]
    if issubclass(kind, enum.Enum):
        return name, kind(_one_of(value, list(map(str, kind))))
    if name.endswith("numbering"):
        return name, _one_of(value, ["mnk", "mkn", "nmk", "nkm", "kmn", "knm"])
    if kind is Owners and value == str(FLAT):
        return name, FLAT
    if kind in (Grid, Owners):
        if found := re.fullmatch("x".join([_COUNT] * len(kind._fields)), str(value)):
            return name, kind(*map(int, found.groups()))
        raise ValueError(f"is {value!r}; write it like {'4x92x4' if kind is Grid else '4x1, or flat'}")
    least = int(getattr(plan_type, name, None) != 0)
    if type(value) is not kind or (kind is int and value < least):
        raise ValueError(f"is {value!r}; give {'true or false' if kind is bool else f'a whole number from {least} up'}")
    return name, value


def _one_of(value: Any, choices: list[str]) -> str:
    if value not in choices:
        raise ValueError(f"is {value!r}; choose {', '.join(choices[:-1])} or {choices[-1]}")
    return str(value)
