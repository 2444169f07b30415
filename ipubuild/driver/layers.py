"""The layers' names, in order. Light enough for `--help` to import."""

import enum


class Layer(enum.StrEnum):
    """The layers of a build. Validation adds `simulate` or `emulate`, and `validate`."""

    GRAPH = "graph"
    PLAN = "plan"
    EXPAND = "expand"
    TRANSFERS = "transfers"
    LINK = "link"
    KERNELS = "kernels"
    PLACE = "place"
    PHASES = "phases"
    SCHEDULE = "schedule"
    ENCODE = "encode"
    SCORE = "score"
    CODEGEN = "codegen"
    PACKAGE = "package"
    CHECK = "check"


VALIDATION_LAYERS = ("check", "simulate", "emulate", "validate")
