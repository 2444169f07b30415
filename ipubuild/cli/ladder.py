"""`ipubuild ladder`."""

from pathlib import Path
from typing import Annotated

import typer

from ipubuild.cli.failure import FAILED
from ipubuild.cli.machines import AmpFlagsOption, CardConfigOption, RunnerOption, SdkOption, TimeoutOption, card_of
from ipubuild.cli.options import CacheOption


def ladder(
    rungs: Annotated[list[str] | None, typer.Argument(metavar="[RUNG]...", help="Default: all, in order.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each rung keeps its files.")] = Path("ladder"),
    runner: RunnerOption = None,
    sdk: SdkOption = None,
    amp_flags: AmpFlagsOption = None,
    card_config: CardConfigOption = None,
    timeout: TimeoutOption = None,
    cache: CacheOption = None,
) -> None:
    """Build some tiny packages and run them on a card, from start-up alone to a Repeat. Stop at the first failure.

    Example: ipubuild ladder --sdk /opt/poplar --card-config ipu-stack/c600-init.ipucfg
    """
    from ipubuild.support.text import printable
    from ipubuild.tools.device.ladder import NAMES, climb

    card = card_of(runner, sdk, amp_flags, card_config, timeout)
    for rung, passed, detail in climb(card, out, rungs or (), cache):
        name = rung.ljust(max(map(len, NAMES)))
        if not passed:
            print(f"{name}  FAIL\n\n{detail}\n\n" + printable(f"Its files are in {out / rung}; see docs/card.md"))
            raise typer.Exit(FAILED)
        print(f"{name}  PASS  {detail}", flush=True)
    print(printable(f"All passed, run by `{card.runner.command}`"))
