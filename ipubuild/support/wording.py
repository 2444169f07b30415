"""Wording for error messages.

Fingerprints leave this file out, so an edit here reruns no step. That is sound because a failure is never cached.
Text from here must never become part of a step's result.
"""

from collections.abc import Iterable


def suggestion(word: object, choices: Iterable[str]) -> str:
    """What to write instead of a name that is not among `choices`."""
    import difflib

    known = list(choices)
    if close := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"did you mean {close[0]}?"
    listed = ", ".join(known[:12]) + ", ..." * (len(known) > 12)
    return f"choose from {listed}" if known else "there is none to choose from, so remove it"
