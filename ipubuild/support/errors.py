"""Failures that a user can act on. Commands print them as one message, without a traceback."""


class InputError(Exception):
    """Something that the user supplied is unusable. The message gives the place and the remedy."""


class ChangedFileError(InputError):
    """A file that a step's arguments name by digest is gone, or holds something else now."""


class CheckError(Exception):
    """A compiled program breaks a rule of the chip, or does not do what its package says."""
