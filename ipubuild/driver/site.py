"""Where a command's builds take place: which cache, which shared cache, and which machines."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipubuild.driver.settings import project
from ipubuild.engine.remote.cluster import TASKS_IN_FLIGHT, Cluster
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.run import Run


@dataclass(frozen=True)
class Site:
    cache: Path
    jobs: int
    remote: Remote | None
    cluster: Cluster | None

    def run(self, command: str, parameters: Any) -> Run:
        return Run(self.cache, command, parameters, self.jobs, remote=self.remote, cluster=self.cluster)


@contextlib.contextmanager
def site_of(
    cache: Path | None, jobs: int | None, remote: str | None, read_only: bool, cluster: str | None
) -> Iterator[Site]:
    """With no shared cache that they may write to, workers use the cache's own folder, so they must see it."""
    folder, shared = project.cache_folder(cache), Remote.chosen(remote, read_only=read_only)
    if cluster is None:
        yield Site(folder, jobs or project.default_jobs(), shared, None)
        return
    through = (shared if shared and not shared.read_only else Remote(str(folder))).patiently()
    with Cluster(cluster, through) as machines:
        yield Site(folder, jobs or TASKS_IN_FLIGHT, shared, machines)
