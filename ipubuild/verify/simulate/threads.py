"""Work on separate parts of the SRAM, spread over the machine's cores."""

import copy
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ipubuild.verify.simulate.sram import Sram

T = TypeVar("T")


def on_threads(sram: Sram, work: Callable[[Sram, T], None], parts: Sequence[T]) -> None:
    """Do `work` for each part. No part may write bytes that another one uses."""
    if len(parts) == 1:
        work(sram, parts[0])
        return

    def counting_apart(part: T) -> Sram:
        view = copy.copy(sram)
        view.clipped = view.overflows = 0
        work(view, part)
        return view

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        for view in pool.map(counting_apart, parts):
            sram.clipped += view.clipped
            sram.overflows += view.overflows
