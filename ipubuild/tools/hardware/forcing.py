"""From a measurement to the parameters that build the same model with the same plan."""

import re
from typing import NamedTuple

from ipubuild.driver.settings.params import Override, Settings, load_settings
from ipubuild.support.errors import InputError
from ipubuild.tools.hardware.measurement import Measurement, Outcome

PEER_SEARCH = {"weight_copies": 1, "input_copies": None, "pairing": False}
"""How the peer's forced plans store weights and inputs, and send them."""

_GRID = re.compile(r"([^=]+)=([0-9]+x[0-9]+x[0-9]+(?:/[0-9]+x[0-9]+)?)")
_MODIFIER = re.compile(r"std|swapped|stage=[0-9]+")


class ForcedPlan(NamedTuple):
    gemms: dict[str, str]
    """As `diagnostics.gemm` takes them."""
    kernels: str | None
    """The peer's label for the generation of kernels that ran."""
    unknown: list[str]
    """Words that say something which cannot be forced."""

    def __str__(self) -> str:
        return " ".join(f"{name}={words}" for name, words in self.gemms.items())


def parse_plan(text: str) -> ForcedPlan:
    """`NAME=GRID`, each followed by its `std`, `swapped` and `stage=N`. What follows `model=` is about an estimate."""
    gemms: dict[str, str] = {}
    kernels, unknown = None, []
    for word in re.split(r"(?:^|\s)model=", text)[0].split():
        if (grid := _GRID.fullmatch(word.rstrip(";,"))) and grid[1] not in gemms:
            gemms[grid[1]] = grid[2]
        elif gemms and _MODIFIER.fullmatch(word.lower()):
            gemms[next(reversed(gemms))] += f" {word.lower()}"
        elif word.startswith("kernels="):
            kernels = word.removeprefix("kernels=")
        else:
            unknown.append(word)
    return ForcedPlan(gemms, kernels, unknown)


def forced_settings(measurement: Measurement) -> Settings:
    """Raises `InputError` with the reason why no build can be set against this measurement."""
    plan = parse_plan(measurement.plan)
    if measurement.outcome is Outcome.FAILED:
        raise InputError("the run failed")
    if measurement.outcome is Outcome.CUT_OFF:
        raise InputError("the run has no hardwareTest=PASS, so it failed or was cut off")
    if not (measurement.cycles or measurement.cycles_with_barrier):
        raise InputError("the log gives no cycles; import it again with --profile")
    if not plan.gemms:
        raise InputError("the plan forces no GEMM's grid")
    if plan.unknown:
        words = " ".join(plan.unknown)
        raise InputError(f"part of the plan cannot be forced: {words if len(words) < 50 else words[:47] + '...'}")
    return load_settings(
        None,
        [
            Override(("models", measurement.model), measurement.settings, "the model"),
            Override(("search",), PEER_SEARCH, "the search"),
            Override(("diagnostics", "gemm"), plan.gemms, "the plan"),
        ],
    )


def obstacle(measurement: Measurement) -> str | None:
    """Why it cannot be compared, as far as that is known without building it."""
    try:
        forced_settings(measurement)
    except InputError as error:
        return str(error)
    return None
