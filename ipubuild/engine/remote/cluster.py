"""Running steps on a Dask cluster. Tasks carry digests, and objects travel through a store that all can reach."""

import contextlib
import functools
import logging
import re
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from types import TracebackType
from typing import Any, Self

from ipubuild.engine.action import Call, Inputs
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.remote.transport import TransportError, redacted
from ipubuild.engine.remote.worker import ClusterError, Done, Task, work
from ipubuild.engine.store.objects import MissingObjectError, Store

TASKS_IN_FLIGHT = 64
"""The default for `jobs` on a cluster, where a thread only waits for its task."""
_CONNECT_SECONDS = 10
_LOCAL_SETTINGS = {
    # Dask's default returns every freed array to the kernel, at the cost of a third more CPU time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}


class Cluster:
    """Use as a context manager. Nothing is started or imported until a step has to run."""

    def __init__(self, address: str, shared: Remote) -> None:
        """`address` is a scheduler's, or `local:N` for N worker processes on this machine."""
        self.name = redacted(address)
        local = re.fullmatch("local:([1-9][0-9]{0,3})", address)
        if not local and (address.partition(":")[0] == "local" or not re.search(r":[0-9]+$", address)):
            raise ClusterError(f"--cluster {self.name}: give a scheduler's address, tcp://HOST:PORT, or local:N")
        self._address, self._local_workers, self._shared = address, int(local[1]) if local else 0, shared
        self._lock = threading.Lock()
        self._started = contextlib.ExitStack()
        self._client: Any = None
        self._complaint = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not isinstance(error, KeyboardInterrupt):  # Local workers end with this process in any case.
            self._started.close()

    def perform(self, call: Call, inputs: Inputs, store: Store) -> Done:
        """Run a call whose inputs are in `store`, and bring its outputs there."""
        task = Task(call.step.name, call.step.fingerprint, inputs, self._shared.url)
        try:
            try:
                return self._attempt(task, store, resend=False)
            except MissingObjectError:  # The shared store lost an object, or holds a damaged one.
                return self._attempt(task, store, resend=True)
        except (TransportError, MissingObjectError) as error:
            raise ClusterError(
                f"objects cannot travel through {self._shared.name} ({error}); "
                "give --remote a place that this machine and every worker can write to"
            ) from None

    def _attempt(self, task: Task, store: Store, *, resend: bool) -> Done:
        self._shared.connect()
        for name in set[str]().union(*task.inputs.values()):
            self._shared.put(name, store.get(name), again=resend)
        done = self._submit(task)
        for name in done.outputs:
            store.write(name, self._shared.get(name))
        return done

    def _submit(self, task: Task) -> Done:
        """If the worker dies, the scheduler gives the task to another."""
        client = self._connected()
        from distributed import KilledWorker

        try:
            # Dask would search a bare tuple for tasks of its own.
            done: Done = client.submit(functools.partial(work, task), pure=False).result()
        except KilledWorker:
            raise ClusterError(f"{task.step} killed every worker that ran it; check their memory and logs") from None
        except (CancelledError, RuntimeError) as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ClusterError(f"--cluster {self.name}: the scheduler went away; start it and build again") from None
        return done

    def _connected(self) -> Any:
        """One thread connects, and the others share its outcome."""
        with self._lock:
            if self._client is None and not self._complaint:
                try:
                    self._client = self._connect()
                except ImportError:
                    self._complaint = "it needs Dask; run `pip install '.[cluster]'` in ipubuild's source"
                except (OSError, ValueError) as error:
                    self._complaint = f"{error}; start its scheduler and a worker".replace(self._address, self.name)
        if self._complaint:
            raise ClusterError(f"--cluster {self.name}: {self._complaint}")
        return self._client

    def _connect(self) -> Any:
        import dask
        import distributed

        # Or a scheduler that dies gets a traceback of Dask's beside our own message.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        scheduler = self._address
        if self._local_workers:
            self._started.enter_context(dask.config.set(_LOCAL_SETTINGS))
            with _quiet_children():
                scheduler = self._started.enter_context(
                    distributed.LocalCluster(
                        n_workers=self._local_workers,
                        threads_per_worker=1,
                        host="127.0.0.1",
                        dashboard_address=None,
                        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                        memory_limit=0,
                        silence_logs=logging.CRITICAL,
                    )
                )
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        self._started.callback(client.close)
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        return client


@contextlib.contextmanager
def _quiet_children() -> Iterator[None]:
    """Processes that are started meanwhile leave Ctrl-C to this one, and end without a word when it does."""
    from multiprocessing import resource_tracker

    # The tracker removes the workers' semaphores however this process ends, and need not warn that it did.
    sys.warnoptions.append("ignore:resource_tracker")
    resource_tracker.ensure_running()
    # A terminal signals every process of the command. New threads and their children inherit this mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
