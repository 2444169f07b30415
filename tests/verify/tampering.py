"""Changing one thing in a package, and writing it again with valid checksums."""

import copy

import numpy as np

from ipubuild.ir.package.container import pack, unpack


def tamper(path, change):
    """`change` gets contents whose arrays it may write. It may return other contents."""
    contents = copy.deepcopy(unpack(path.read_bytes(), "test"))
    path.write_bytes(pack(change(contents) or contents))


def batches(contents, kernel):
    return [it for code_step in contents.calls for it in code_step.batches if it.calls.variant.label.startswith(kernel)]


def leaves(plain, path=()):
    items = plain.items() if isinstance(plain, dict) else enumerate(plain) if isinstance(plain, tuple) else ()
    return [found for key, item in items for found in leaves(item, (*path, key))] or [path]


def replaced(plain, path, change):
    if not path:
        return change(plain)
    item = replaced(plain[path[0]], path[1:], change)
    return plain | {path[0]: item} if isinstance(plain, dict) else (*plain[: path[0]], item, *plain[path[0] + 1 :])


def spoilt(value, rng):
    if not isinstance(value, np.ndarray) or not value.size:
        return rng.choice([-1, 0, 3, 2**40, None, "f32"])
    array = value.copy()
    array.put(rng.randrange(array.size), np.array(rng.choice([-1, 0, 2**31 - 1])).astype(array.dtype))
    with np.errstate(invalid="ignore"):
        return rng.choice([array, array, array, np.atleast_1d(value)[:-1], value[None], value.astype(np.int8)])
