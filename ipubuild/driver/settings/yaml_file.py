"""Reading YAML as people save it, and pointing at its lines."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from ipubuild.support.bounded import read_bounded
from ipubuild.support.errors import InputError

_MAX_BYTES = 8 << 20
_MAX_VALUES = 500_000
"""Aliases can make a small file enormous."""


@dataclass(frozen=True)
class YamlFile:
    path: Path
    data: dict[Any, Any]
    """Plain dicts, lists and scalars."""
    _tree: Any

    def place(self, keys: Sequence[Any]) -> str:
        """`file:line` of the innermost of these keys that the file has."""
        node, line = self._tree, ""
        for key in keys:
            if not hasattr(node, "merge") or key not in node:
                break
            # A key that came through `<<:` has its line in the mapping that it was merged from.
            holder = next((it for it in (node, *node.merge) if key in (it.lc.data or ())), None)
            line = f":{holder.lc.key(key)[0] + 1}" if holder else line
            node = node[key]
        return f"{self.path}{line}"


def read_yaml(path: Path) -> YamlFile:
    """The file must hold a mapping. It is read as YAML 1.2, as DVC reads it."""
    tree = _parse(read_bounded(path, _MAX_BYTES, "check the path"), str(path), lines=True)
    data = {} if tree is None else _plain(tree, str(path), [0])
    if not isinstance(data, dict):
        raise InputError(f"{path}:1: the file must hold `key: value` lines")
    return YamlFile(path, data, tree)


def parse_value(text: str, where: str) -> Any:
    """A value given on the command line, read as it would be in a file."""
    return _plain(_parse(text, where, lines=False), where, [0])


def _parse(text: str | bytes, where: str, *, lines: bool) -> Any:
    try:
        return YAML(typ="rt", pure=True).load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f":{mark.line + 1}" if lines and mark else ""
        problem = (error.problem or "").partition(" with value")[0]
        raise InputError(
            f"{where}{line}: {problem}; correct the YAML (indent with spaces, give each key once)"
        ) from None
    except ReaderError as error:
        line = f":{len(text[: error.position + 1].splitlines())}" if lines and error.encoding == "utf-8" else ""
        raise InputError(f"{where}{line}: {error.reason}; save the file as plain text in UTF-8") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{where}: {str(error).splitlines()[0]}; correct the YAML") from None


def _plain(node: Any, where: str, count: list[int], depth: int = 0) -> Any:
    count[0] += 1
    if count[0] > _MAX_VALUES or depth > 50:
        raise InputError(f"{where}: its aliases expand without end; write the values out")
    if isinstance(node, dict):
        return {
            key if isinstance(key, int) else str(key): _plain(it, where, count, depth + 1) for key, it in node.items()
        }
    if isinstance(node, list):
        return [_plain(item, where, count, depth + 1) for item in node]
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    return next((kind(node) for kind in (int, float, str) if isinstance(node, kind)), node)


def scalar_text(value: object) -> str:
    """Bare where YAML would read it back as the same text."""
    words = isinstance(value, str) and re.fullmatch(r"([A-Za-z_]|[1-9]\d*x)[\w/()\[\], >-]*(?<! )", value, re.ASCII)
    return (
        str(value)
        if words and str(value).lower() not in ("true", "false", "null")
        else json.dumps(value, ensure_ascii=False)
    )
