"""Failures that a user can act on. Commands print them as one message, without a traceback."""

from collections.abc import Iterable


class InputError(Exception):
    """Something that the user supplied is unusable. The message gives the place and the remedy."""


class ChangedFileError(InputError):
    """A file that a step's arguments name by digest is gone, or holds something else now."""


class CheckError(Exception):
    """A compiled program breaks a rule of the chip, or does not do what its package says."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """What to write instead of a name that is not among `choices`."""
    import difflib

    known = list(choices)
    if close := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"did you mean {close[0]}?"
    listed = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
    return f"choose from {listed}" if known else "there is none to choose from, so remove it"
