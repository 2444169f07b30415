"""Reading large files without copying them, and without running out of file descriptors."""

import mmap
import os
import resource
import weakref
from typing import BinaryIO

_MAP_FROM_BYTES = 1 << 20
_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


def mapped_or_read(file: BinaryIO) -> bytes | mmap.mmap:
    """Each mapping holds a descriptor for as long as it lives, so mappings get at most a quarter of them."""
    if os.fstat(file.fileno()).st_size < _MAP_FROM_BYTES or len(_mappings) >= _most_mappings():
        return file.read()
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mappings.add(mapping)
    return mapping


def _most_mappings() -> int:
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return descriptors // 4
