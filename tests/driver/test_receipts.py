"""A build for which nothing has changed is repeated without the compiler, and only then."""

import shutil

from ipubuild.engine.history.log import read_events
from tests.driver.test_incremental import DELAYING_EDIT, SCHEDULER

SCRIPT = """
import sys
from ipubuild.cli.app import app
app(sys.argv[1:], standalone_mode=False)
print(*sorted({"numpy", "ruamel.yaml", "ipubuild.planner", "ipubuild.cli.sweep"} & set(sys.modules)), file=sys.stderr)
"""


def build(checkout, *options):
    """Its JSON, and whether it did without the compiler."""
    outcome = checkout.python("-c", SCRIPT, "build", "mlp", "--json", *options)
    return outcome.json, outcome.err.endswith("\n\n")


def logged(checkout, built):
    events = read_events(checkout.folder / "cache", built["run"])
    kept = ("event", "command", "parameters", "layer", "label", "key", "result", "record", "path", "object")
    return sorted(repr([event.get(field) for field in kept]) for event in events)


def test_a_repeated_build_says_and_logs_what_a_cached_one_does(checkout):
    checkout.build()
    checkout.append(SCHEDULER, "# A comment.\n")
    (cached, first_is_short), (repeated, second_is_short) = build(checkout), build(checkout)
    assert (first_is_short, second_is_short) == (False, True)
    assert cached | {"run": 0, "seconds": 0} == repeated | {"run": 0, "seconds": 0}
    assert logged(checkout, cached) == logged(checkout, repeated)

    checkout.package.write_bytes(b"spoilt")
    build(checkout)
    assert checkout.run("inspect", checkout.package).status == 0

    shutil.rmtree(checkout.folder / "cache/objects")
    (checkout.folder / "cache/objects").mkdir()
    again, is_short = build(checkout)
    assert (again["digest"], again["steps"]["plan"]["ran"] > 0, is_short) == (cached["digest"], True, False)

    digests = {cached["digest"]}
    shutil.copy(checkout.package.with_name("plan.yaml"), checkout.folder / "kept.yaml")
    build(checkout, "--plan", "kept.yaml")
    checkout.append("kept.yaml", "# A comment.\n")
    assert [build(checkout, "--plan", "kept.yaml")[1] for _ in range(2)] == [False, True]
    checkout.replace("params.yaml", "tiles: 24", "tiles: 24\n    seed: 5")
    digests.add(checkout.build().json["digest"])
    checkout.append(SCHEDULER, DELAYING_EDIT)
    digests.add(checkout.build().json["digest"])
    assert len(digests) == 3
