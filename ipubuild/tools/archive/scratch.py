"""Following a recipe in a scratch project that has its own copy of a compiler, and an empty cache.

`create` and `reproduce` both come through here, so what an archive holds is all that its figures came from.
Every format keeps this contract with its source: `python -m ipubuild.tools.archive.measure OUT`, in a folder with the
parameters, the recipe and the input files, writes the results to OUT. A source without `tools/` has that module in
`ipubuild.archive`.
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ipubuild.driver.settings import project
from ipubuild.engine.code.sources import PACKAGE
from ipubuild.support.errors import CheckError, InputError
from ipubuild.tools.archive import source
from ipubuild.tools.archive.contents import PARAMS_NAME, RECIPE_NAME, SOURCE_NAME, InputFile
from ipubuild.tools.archive.manifest import file_digest
from ipubuild.tools.bench.process import environment_for


@contextlib.contextmanager
def measured(folder: Path, inputs: Mapping[str, tuple[Path, InputFile]]) -> Iterator[Path]:
    """Gives the folder of results, from the source, parameters and recipe in `folder`."""
    with tempfile.TemporaryDirectory(prefix="ipubuild-") as name:
        scratch = Path(name)
        for relative, (path, expected) in inputs.items():
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            if file_digest(shutil.copyfile(path, scratch / relative)) != expected.sha256:
                raise InputError(f"{path} changed while it was being read; run the command again")
        for relative, data in source.unpack(folder / SOURCE_NAME).items():
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            (scratch / relative).write_bytes(data)
        shutil.copyfile(folder / PARAMS_NAME, scratch / project.PARAMS_NAME)
        shutil.copyfile(folder / RECIPE_NAME, scratch / RECIPE_NAME)
        (out := scratch / "results").mkdir()
        _measure(scratch, out)
        yield out


def _measure(scratch: Path, out: Path) -> None:
    """Passes its progress on, and raises its error."""
    folder = "tools.archive" if (scratch / PACKAGE / "tools" / "archive").is_dir() else "archive"
    command, error = [sys.executable, "-m", f"{PACKAGE}.{folder}.measure", out.name], None
    with subprocess.Popen(
        command, cwd=scratch, env=environment_for(scratch), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            if line.startswith("error: "):
                error = line.removeprefix("error: ").strip()
            else:
                print(line, end="", file=sys.stderr, flush=True)
    if process.returncode:
        kind = InputError if process.returncode == 2 else CheckError
        raise kind(error or "the archived compiler failed; install the libraries that its provenance.json lists")
