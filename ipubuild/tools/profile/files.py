"""From a package file to the files of its profile."""

from pathlib import Path

from ipubuild.driver.files import open_package
from ipubuild.engine.store.files import write_atomically
from ipubuild.tools.profile.page import profile_page
from ipubuild.tools.profile.plots import plot_tables
from ipubuild.tools.profile.summary import Profile
from ipubuild.tools.reports.evidence import read_evidence

FILE_NAME = "profile.html"


def profile_of(path: Path) -> Profile:
    contents, digest = open_package(path)
    return Profile.of(path.stem, digest, contents)


def profile_stage(package: Path, log: Path) -> None:
    """It shows only the log that DVC knows it to depend on."""
    this = profile_of(package)
    files = {FILE_NAME: profile_page(this, read_evidence([log], this.digest)), **plot_tables(this)}
    for name, data in files.items():
        write_atomically(package.with_name(name), data)
