"""Telling a peer's log from a CSV file, and reading either."""

from pathlib import Path

from ipubuild.support.errors import InputError
from ipubuild.tools.hardware.measurement import Measurement
from ipubuild.tools.hardware.peer_log import SPAN_KEY, is_peer_log, read_peer_log
from ipubuild.tools.hardware.reading import Subject, read_text
from ipubuild.tools.hardware.sheet import is_sheet, read_sheet


def read_measurements(path: Path, subject: Subject, profile: Path | None) -> list[Measurement]:
    text = read_text(path)
    if is_peer_log(text):
        return read_peer_log(path, text, subject, profile)
    if is_sheet(text):
        if profile:
            raise InputError(f"--profile {profile}: it goes with a log, but {path} is a CSV; leave it out")
        return read_sheet(path, text, subject)
    if SPAN_KEY in text:
        raise InputError(f"{path}: this is a profile, which has no verdict; import its run's log with --profile {path}")
    raise InputError(
        f"{path}: it has no result line such as `workload=...`, and no heading `cycles`; "
        "give a log of the peer's, or a CSV that starts with `model,plan,cycles`"
    )
