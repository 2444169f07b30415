"""Changing one thing in a package, and writing it again with valid checksums."""

import copy

from ipubuild.ir.package.container import pack, unpack


def tamper(path, change):
    """`change` gets contents whose arrays it may write. It may return other contents."""
    contents = copy.deepcopy(unpack(path.read_bytes(), "test"))
    path.write_bytes(pack(change(contents) or contents))


def batches(contents, kernel):
    return [it for code_step in contents.calls for it in code_step.batches if it.calls.variant.name.startswith(kernel)]
