"""What a cluster's worker does with a task. It reads and writes objects in the shared store, and logs nothing."""

import functools
from typing import NamedTuple

from ipubuild.engine.action import Call, Inputs
from ipubuild.engine.code.fingerprint import Fingerprint
from ipubuild.engine.encoding import decode
from ipubuild.engine.history.changes import changes
from ipubuild.engine.remote.shared_cache import Remote
from ipubuild.engine.step import find_step
from ipubuild.engine.store.objects import write_held
from ipubuild.support.errors import InputError


class ClusterError(InputError):
    """The cluster, not the step, is at fault."""


class Task(NamedTuple):
    step: str
    fingerprint: Fingerprint
    inputs: Inputs
    store_url: str


class Done(NamedTuple):
    outputs: list[str]
    """The result's digest, then those of the objects that it refers to."""
    seconds: float
    worker: str | None = None


def work(task: Task) -> Done:
    from distributed import get_worker

    address = get_worker().address
    step = find_step(task.step, trusted=True)
    differing = [it.name for it in changes(task.fingerprint, step.fingerprint)] if step else ["the step is missing"]
    if step is None or differing:
        raise ClusterError(
            f"worker {address} refuses {task.step}, because it has other code ({', '.join(differing)}); "
            "give the workers this source and these libraries, and restart them"
        )
    shared, call = Remote(task.store_url, create=False, patient=True), Call.again(step, task.inputs)
    values, _ = call.gather(lambda ref: decode(shared.get(ref.digest)))
    result, seconds = call.perform(values)
    return Done(write_held(result, functools.partial(shared.put, again=True)), seconds, address)
