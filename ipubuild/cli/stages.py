"""The entry points of the DVC stages. Every project's stages/ folder imports them from here."""

import sys

from ipubuild.cli.failure import FAILED, reported
from ipubuild.support.errors import InputError
from ipubuild.tools import stages


@reported()
def fingerprint_stage() -> None:
    stages.record_fingerprints()


@reported()
def model_stage(stage: str) -> None:
    """Run a stage for the model that the command line names."""
    if len(sys.argv) != 2:
        raise InputError(f"the {stage} stage takes one model's name; run it through `dvc repro`")
    _, name = sys.argv
    if not stages.run_stage(stage, name):
        sys.exit(FAILED)
