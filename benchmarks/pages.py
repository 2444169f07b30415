"""`python -m benchmarks.pages` fills the pages' marked places with tables from the archive that git keeps."""

import re
from pathlib import Path

from benchmarks.tables import TABLES
from ipubuild.engine.store.files import write_atomically
from ipubuild.tools.archive.contents import Archive, open_archive

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "artifacts/archives/benchmarks"
PAGES = (ROOT / "docs/benchmarks.md", ROOT / "README.md")
PLACE = re.compile(r"(<!-- figures: ([a-z ]+) -->\n).*?(<!-- end of figures -->)", re.DOTALL)


def filled(page: str, archive: Archive) -> str:
    return PLACE.sub(lambda found: f"{found[1]}\n{TABLES[found[2]](archive)}\n\n{found[3]}", page)


if __name__ == "__main__":
    for path in PAGES:
        write_atomically(path, filled(path.read_text(), open_archive(KEPT)).encode())
