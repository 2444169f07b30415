"""What one source file means: the digest of its syntax tree, and what it imports."""

import ast
import functools
import json
import sys
from pathlib import Path
from typing import NamedTuple

import xxhash

from ipubuild.engine.code import memo, sources
from ipubuild.support.errors import InputError


class Syntax(NamedTuple):
    digest: str
    imports: list[str]
    """Dotted names, inside functions too. `from ..a import b` gives `..a.b`, and `import a.b` also `a`."""


@functools.cache
def syntax_of(path: Path) -> Syntax:
    """Parse a file, unless its bytes have been parsed before by this parser."""
    source = sources.read(path)
    parser = xxhash.xxh3_64_intdigest(sources.read(Path(__file__)))
    name = f"syntax/{sys.implementation.cache_tag}-{xxhash.xxh3_128_hexdigest(source, parser)}"
    if remembered := memo.recall(name):
        return Syntax(*json.loads(remembered))
    syntax = _parse(source, path)
    memo.remember(name, json.dumps(syntax).encode())
    return syntax


def _parse(source: bytes, path: Path) -> Syntax:
    try:
        tree = ast.parse(source, path)
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}; correct the source and build again") from None
    imports: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
            imports.update(alias.name.partition(".")[0] for alias in node.names if not alias.asname)
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            imports.update(prefix + alias.name for alias in node.names)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]
    return Syntax(xxhash.xxh3_128_hexdigest(ast.dump(tree).encode()), sorted(imports))


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
