"""The ladder: what to try on a card before a real model, so that the first failure points at its cause."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ipubuild.backend.codegen.runtime import start_up_alone
from ipubuild.driver import api
from ipubuild.driver.files import open_package
from ipubuild.driver.settings.params import load_settings
from ipubuild.driver.settings.plan_file import FORMAT_VERSION
from ipubuild.driver.validating import Validation
from ipubuild.ir.image import Segment
from ipubuild.support.errors import CheckError, InputError
from ipubuild.support.text import printable_lines
from ipubuild.support.wording import suggestion
from ipubuild.target import memory
from ipubuild.target.topology import MAX_TILES
from ipubuild.tools.device.card import Card
from ipubuild.tools.device.ipuexe import bare_ipuexe_bytes, call_names
from ipubuild.tools.device.rungs import RUNGS, Rung
from ipubuild.tools.reports.validation import verdict_text
from ipubuild.tools.validating import run_validation

START_UP = "start-up"
NAMES = (START_UP, *RUNGS)


class Attempt(NamedTuple):
    rung: str
    passed: bool
    detail: str


def climb(card: Card, folder: Path, names: Sequence[str], cache: Path | None) -> Iterator[Attempt]:
    """Try these rungs, or all of them, up to the first that fails. Each keeps its files in a folder of its name."""
    for name in set(names) - set(NAMES):
        raise InputError(f"there is no rung {name}; {suggestion(name, NAMES)}")
    for name in names or NAMES:
        (own := folder / name).mkdir(parents=True, exist_ok=True)
        attempt = _start_up(card, own) if name == START_UP else _validate(card, own, RUNGS[name], cache)
        yield attempt
        if not attempt.passed:
            return


def _start_up(card: Card, folder: Path) -> Attempt:
    code = Segment(memory.ENTRY, start_up_alone().linked(memory.ENTRY).tobytes(), START_UP, executable=True)
    directories = (Segment(memory.DIRECTORY, tile.to_bytes(4, "little"), "tile", False) for tile in range(MAX_TILES))
    try:
        card.host_run(folder, bare_ipuexe_bytes([(code, directory) for directory in directories]), call_names(1))
    except CheckError as error:
        return Attempt(START_UP, False, printable_lines(f"FAIL: {error}"))
    return Attempt(START_UP, True, "every tile reached the first host barrier")


def _validate(card: Card, folder: Path, rung: Rung, cache: Path | None) -> Attempt:
    plan, package = folder / "plan.yaml", folder / "model.ipupkg"
    plan.write_text(json.dumps({"format": FORMAT_VERSION, "operators": rung.decisions}))
    chosen = {"search.finalists": 1, **rung.settings}
    api.compile(rung.model(), rung.tiles, settings=chosen, plan=plan, cache=cache).save(package)
    settings = load_settings(None, [])
    validation = Validation(*open_package(package), None, settings, None, folder.name)
    machine = dataclasses.replace(card, keep=folder)
    log, _ = run_validation(validation, settings, folder / "validation.json", cache, machine=machine)
    if not log["passed"]:
        return Attempt(folder.name, False, verdict_text(log))
    cycles = "{measured_cycles:,} cycles by the runner's samples, {modelled_cycles:,} modelled".format(**log)
    return Attempt(folder.name, True, cycles)
