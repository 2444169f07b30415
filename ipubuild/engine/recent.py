"""Large records that a run has just decoded. Several steps in a row read the same program."""

import threading
from typing import Any

from ipubuild.engine.code.sources import PACKAGE
from ipubuild.engine.encoding import Bytes, Ref, decode, tree_bytes

_KEPT = 8
_LEAST_TREE_BYTES = 32 << 10


class RecentRecords:
    """Only the compiler's own records are shared between steps, since no step changes those."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, list[Ref[Any]]]] = {}
        self._lock = threading.Lock()

    def decode(self, name: str, data: Bytes, refs: list[Ref[Any]]) -> Any:
        """The value of the object `name`. The references inside it are added to `refs`."""
        if tree_bytes(data) < _LEAST_TREE_BYTES:
            return decode(data, refs=refs)
        inner: list[Ref[Any]] = []
        value, inner = self._kept.get(name) or (decode(data, refs=inner), inner)
        refs += inner
        if type(value).__module__.startswith(f"{PACKAGE}."):
            with self._lock:
                self._kept.pop(name, None)
                self._kept[name] = value, inner
                if len(self._kept) > _KEPT:
                    del self._kept[next(iter(self._kept))]
        return value
