"""Packages of version 1 keep their cycles. `1/cycles.json` and `1/prices.json` hold what c208ece reported."""

import csv
import io
import json
import lzma
import random
from pathlib import Path

import numpy as np
import pytest

from ipubuild import InputError, load
from ipubuild.engine.encoding import decode
from ipubuild.ir.package import container, version1_prices
from ipubuild.tools.profile.summary import Profile
from ipubuild.tools.reports.calls import calls_csv
from ipubuild.tools.reports.inspection import inspection
from tests.verify.tampering import leaves, replaced, spoilt

RELEASED = Path(__file__).with_name("1")
CYCLES = json.loads((RELEASED / "cycles.json").read_text())


def released(name):
    return lzma.decompress((RELEASED / f"{name}.ipupkg.xz").read_bytes())


@pytest.mark.parametrize("name", CYCLES)
def test_every_report_gives_the_released_figures(name):
    contents = container.unpack(released(name), name)
    inspected, profile = inspection(contents), Profile.of(name, "", contents)
    calls = csv.DictReader(io.StringIO(calls_csv(contents.calls, contents.call_cycles).decode()))
    assert CYCLES[name] == {
        "metrics": {name: figure for name, figure in inspected["metrics"].items() if name != "host_batches"},
        "compute_by_phase": [phase["compute_cycles"] for phase in inspected["phases"]],
        "all_calls": sum(int(call["cycles"]) for call in calls),
        "exchanges": [exchange.figures.cycles for exchange in profile.exchanges],
        "operators": [
            [operator.name, operator.compute, operator.exchange, round(operator.cycles_at_peak)]
            for operator in profile.operators
        ],
        "activities": "".join(span.activity[0] for phase in profile.phases for span in phase.spans),
    }


def test_the_plan_of_a_released_package_has_the_format_that_can_replay_it():
    Path("imported.ipupkg").write_bytes(released("imported"))
    assert "\nformat: 1\n" in load("imported.ipupkg").plan


def test_every_kernel_keeps_its_released_price():
    for calls in json.loads((RELEASED / "prices.json").read_text()):
        cycles = version1_prices.call_cycles(calls | {"arguments": np.array(calls["arguments"])})
        assert cycles.tolist() == calls["cycles"], calls["variant"]


@pytest.mark.parametrize("name", ["repeated", "imported"])
def test_no_value_in_any_field_crashes_the_upgrade(name):
    plain = {section: decode(data, plain=True) for section, data in container._sections(released(name), name)}
    rng, refused = random.Random(2), 0
    kinds = {tuple(key for key in path if isinstance(key, str)): path for path in leaves(plain)}
    for path in kinds.values():
        sections = replaced(plain, path, lambda value: spoilt(value, rng))
        data = container.join({section: container.Section.of(value) for section, value in sections.items()}, version=1)
        try:
            container.unpack(data, name)
        except InputError:
            refused += 1
    assert refused > len(kinds) / 2
