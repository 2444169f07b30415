"""The DVC stages. They run as `python -m stages.NAME`, so they import the tree that they are in."""

import importlib.util
import sys

for _library in ("ipubuild", "msgpack", "numba", "pydantic", "typer", "xxhash"):
    if importlib.util.find_spec(_library) is None:
        sys.exit(
            f"error: the stages run on {sys.executable}, which has no {_library}; "
            "activate the environment in which ipubuild is installed, as with `source .venv/bin/activate`"
        )

with importlib.import_module("ipubuild.cli.failure").reported():  # One message for Ctrl-C, or for a syntax error.
    importlib.import_module("ipubuild.cli.stages")
