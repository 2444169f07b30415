"""Two ways to run the commands: in this process, and in a copy of the source that a test may edit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from ipubuild.cli.app import app

ROOT = Path(__file__).parents[1]
_GIT_USER = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}

SMALL_PARAMS = """\
models:
  mlp:
    kind: mlp
    tokens: 45
    width: 200
    hidden: 330
    tiles: 24
search:
  weight_copies: 1
  finalists: 2
schedule:
  effort: default
validate:
  calls: 2
diagnostics:
  gemm: {}
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def layers_that_ran(self):
        return {layer for layer, counts in self.json["steps"].items() if counts["ran"]}

    @property
    def refusal(self):
        """The one message of a command that refused its input."""
        assert self.status == 2, self
        assert "Traceback" not in self.err, self.err
        assert self.err.count("error: ") == 1
        return self.err.rpartition("error: ")[2].strip()


class Workspace:
    """A folder with the parameters of a small MLP. It must be the working folder."""

    def __init__(self, folder):
        self.folder = folder
        self.package = folder / "artifacts/mlp/mlp.ipupkg"
        folder.mkdir(exist_ok=True)
        (folder / "params.yaml").write_text(SMALL_PARAMS)

    def run(self, *arguments, typed=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    def build(self, *arguments):
        return self.run("build", "mlp", "--json", *arguments)

    def validate(self, *arguments):
        return self.run("validate", self.package, "--json", *arguments)


class Checkout(Workspace):
    """A workspace with its own copy of the compiler and the DVC pipeline. Commands run in new processes."""

    def __init__(self, folder):
        super().__init__(folder)
        self.environment = {"PYTHONPATH": "."}
        for name in ("ipubuild", "stages", "models"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("dvc.yaml", "requirements.lock", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, folder / name)

    def start(self, *arguments, program=sys.executable):
        """Start Python, or another program, with these arguments."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, "PATH": path, **_GIT_USER, **self.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def shell(self, script):
        """What a script prints. Every one of its commands must succeed, which -e does not ask of one before &&."""
        outcome = self.python("-ec", script.replace(" && ", "; "), program="bash")
        assert outcome.status == 0, outcome
        return outcome.out

    def python(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        return Outcome(process.returncode, out, err)

    def run(self, *arguments):
        return self.python("-m", "ipubuild", *arguments)

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def replace(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))
