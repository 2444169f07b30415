"""`--on`, and the options that go with it."""

import enum
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ipubuild.support.errors import InputError

if TYPE_CHECKING:
    from ipubuild.driver.validating import Machine
    from ipubuild.tools.device.card import Card
    from ipubuild.tools.device.sdk import AmpFlags

TIMEOUT_SECONDS = 600
_CARD_CONFIG = Path("c600-init.ipucfg")


class On(enum.StrEnum):
    SIMULATOR = "simulator"
    EMULATOR = "emulator"
    DEVICE = "device"


OnOption = Annotated[On, typer.Option(help="What runs the package.")]
RunnerOption = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run this, with no shell, in place of the peer's ipu-stack.")
]
SdkOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The Poplar SDK, for its bootloader and the AMP's immediates.")
]
AmpFlagsOption = Annotated[
    str | None,
    typer.Option(metavar="stand-in|N,N,...", help="The AMP's twelve immediates, or an emulator's."),
]
CardConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help=f"The peer's settings for the card. Default: {_CARD_CONFIG}.")
]
TimeoutOption = Annotated[
    int | None,
    typer.Option(min=1, max=10**6, metavar="SECONDS", help=f"Stop the runner after this. Default: {TIMEOUT_SECONDS}."),
]
KeepOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the runner's files and its output here.")]


def machine_of(
    on: On,
    runner: str | None,
    sdk: Path | None,
    amp_flags: str | None,
    card_config: Path | None,
    timeout: int | None,
    keep: Path | None,
) -> "Machine | None":
    """None for the simulator."""
    if on is On.DEVICE:
        return card_of(runner, sdk, amp_flags, card_config, timeout, keep)
    if on is On.EMULATOR and amp_flags == "stand-in":
        amp_flags = None  # The emulator always has those.
    options: dict[str, object] = {"runner": runner, "sdk": sdk, "amp-flags": amp_flags}
    options |= {"card-config": card_config, "timeout": timeout, "keep": keep}
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name} does not apply to the {on}; add --on device, or leave it out")
    if on is On.EMULATOR:
        from ipubuild.driver.emulating import Emulator

        return Emulator()
    return None


def card_of(
    runner: str | None,
    sdk: Path | None,
    amp_flags: str | None,
    card_config: Path | None,
    timeout: int | None,
    keep: Path | None = None,
) -> "Card":
    from ipubuild.tools.device.card import Card

    card = Card.of(runner, sdk, amp_flags, card_config or _CARD_CONFIG, timeout or TIMEOUT_SECONDS, keep)
    warn_of_stand_ins(card.amp_flags)
    return card


def warn_of_stand_ins(amp_flags: "AmpFlags") -> None:
    from ipubuild.tools.device.sdk import STAND_IN_WARNING

    if amp_flags.stand_in:
        print(f"warning: {STAND_IN_WARNING}", file=sys.stderr)
