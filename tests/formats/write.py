"""`python -m tests.formats.write N` writes the fixtures of a new format version. Those of earlier ones never change."""

import lzma
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.frontend.graphs import Onnx, encoder
from tests.harness import Workspace

PARAMS = """\
models:
  tiny: {kind: mlp, tokens: 4, width: 16, hidden: 32, blocks: 2, tiles: 2}
search: {finalists: 1}
"""


def write(folder):
    workspace = Workspace(Path.cwd())
    Path("params.yaml").write_text(PARAMS)
    Path("cycles.csv").write_text("model,plan,cycles\ntiny,up=1x2x1,12345\n")
    g = Onnx()
    g.save("imported.onnx", hidden=encoder(g, attention="guarded"))
    package = "artifacts/tiny/tiny.ipupkg"
    for command in (
        "build tiny",
        f"validate {package} --log validation.json",
        f"run {package} --outputs out.npz",
        f"validate {package} --outputs out.npz --backend made-up --cycles 12345 --log validation-made-up.json",
        "build imported.onnx --shape input_ids=2x6 --set models.imported.tiles=2 --cache other",
        "hardware import cycles.csv",
        "archive create archive --samples 1",
    ):
        assert workspace.run(*command.split()).status == 0, command
    for name in ("tiny", "imported"):
        (folder / f"{name}.ipupkg.xz").write_bytes(lzma.compress(Path(f"artifacts/{name}/{name}.ipupkg").read_bytes()))
    for path in ("params.yaml", "imported.onnx", "artifacts/tiny/plan.yaml", *Path().glob("validation*.json")):
        shutil.copy(path, folder)
    for path in ("artifacts/hardware", "artifacts/archives/archive"):
        shutil.copytree(path, folder / Path(path).name)
    with tarfile.open(folder / "store.tar.xz", "w:xz") as store:
        store.add("cache", filter=lambda it: it.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    (target := Path(__file__).absolute().with_name(sys.argv[1])).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(target)
