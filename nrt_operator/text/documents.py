"""YAML or JSON files as people save them, within stated limits."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import yaml

from nrt_operator.errors import InputError
from nrt_operator.text.block_yaml import UnusualError, read_blocks
from nrt_operator.text.printable import quoted

MAX_DEPTH = 100
MAX_ALIASED_NODES = 100_000
LONG_FILE_BYTES = 2**16
_LONGEST_INTEGER = 100
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_COLLECTIONS = frozenset({dict, list})
_UNSEEN_CAUSES = {
    "\t": "YAML does not allow a tab here; use spaces",
    "\xa0": "the line has a no-break space, as pasted text may; use a plain one",
    "```": "a Markdown fence is not YAML; remove the line",
    "{{": "this is a template; render it first, as with `helm template`",
}


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, which would silently lose a value, and leaves dates as text, as Kubernetes does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: {_repeated(key.value)}")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> object:
        """A long one stays text: in hexadecimal it gets past Python's limit on digits, and then cannot be printed."""
        return self.construct_yaml_int(node) if len(node.value) <= _LONGEST_INTEGER else node.value


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)


def parse_documents(data: bytes, source: str, progress: Callable[[float], None] = lambda _: None) -> list[Any]:
    """Every document that is not empty. `progress` is told what share of a long file has been read."""
    try:
        return [document for document in _documents(data, progress) if document is not None]
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{source}: {_syntax_error(error, data)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not a text file in UTF-8 or UTF-16: {str(error).splitlines()[0]}") from None
    except (ValueError, KeyError) as error:
        raise InputError(f"{source}: {error}") from None


def _documents(data: bytes, progress: Callable[[float], None]) -> list[Any]:
    try:
        # JSON is YAML, but its own parser reads a cluster's worth of objects fifty times as fast.
        document = json.loads(data, object_pairs_hook=_unique_keys)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        return _yaml_documents(data, progress)
    _check_depth(document)
    if _SURROGATE.search(data):
        json.dumps(document, ensure_ascii=False).encode()  # refuses half of a pair, which nothing could print
    return [document]


def _yaml_documents(data: bytes, progress: Callable[[float], None]) -> list[Any]:
    if len(data) >= LONG_FILE_BYTES:
        with suppress(ValueError, KeyError):  # read whole, the file gives the error with its line
            return list(read_blocks(data.decode("utf-8-sig").replace("\r\n", "\n"), _piece, progress))
    _check_yaml_limits(data, MAX_ALIASED_NODES, lambda read: progress(read / len(data)))
    return list(yaml.load_all(data, _Loader))


def _piece(text: str) -> list[Any]:
    """Aliases are left to the reading of the whole file, which counts them all."""
    data = text.encode()
    try:
        _check_yaml_limits(data, 0, lambda _: None)
        return list(yaml.load_all(data, _Loader))
    except yaml.YAMLError:
        raise UnusualError from None


def _repeated(key: str) -> str:
    return f"the key {quoted(key)} is given twice; remove one, or put --- between documents"


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise InputError(_repeated(next(key for key, after in pairwise(keys) if key == after)))
    return mapping


def _too_deep() -> InputError:
    return InputError(f"nested more than {MAX_DEPTH} levels deep, which is the limit")


def _check_depth(document: object) -> None:
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if item.__class__ in _COLLECTIONS]
        if not nested:
            return
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep()


@dataclass(slots=True)
class _Extent:
    """A YAML node's size with its aliases expanded."""

    anchor: str | None
    nodes: int = 1
    depth: int = 0


def _check_yaml_limits(data: bytes, most_aliased: int, progress: Callable[[int], None]) -> None:
    """Runs on the event stream, because libyaml's composer overflows the C stack on deep input."""
    stack = [_Extent(None)]
    anchors: dict[str | None, _Extent] = {}
    aliased = 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Extent(event.anchor, depth=1))
            progress(event.start_mark.index if event.start_mark else 0)
            if len(stack) > MAX_DEPTH + 1:
                raise _too_deep()
            continue
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"the alias *{event.anchor} needs a complete anchor &{event.anchor} before it")
            ended = anchors[event.anchor]
            aliased += ended.nodes
            if aliased > most_aliased:
                raise InputError(f"aliases expand to more than {MAX_ALIASED_NODES:,} values, which is the limit")
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            ended = _Extent(event.anchor) if isinstance(event, yaml.ScalarEvent) else stack.pop()
            anchors[ended.anchor] = ended
        else:
            continue
        stack[-1].nodes += ended.nodes
        stack[-1].depth = max(stack[-1].depth, ended.depth + 1)
        if len(stack) + ended.depth > MAX_DEPTH + 1:
            raise _too_deep()


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes) -> str:
    if error.problem_mark is None:
        return f"not valid YAML or JSON: {error.problem}"
    line, column = error.problem_mark.line, error.problem_mark.column
    text = b"".join(data.splitlines()[max(line - 1, 0) : line + 1])  # the parser may stumble a line late
    causes = (cause for mark, cause in _UNSEEN_CAUSES.items() if mark.encode() in text)
    cause = next(causes, f"not valid YAML or JSON: {error.problem}")
    return f"line {line + 1}, column {column + 1}: {cause}"


def without_nulls(data: Any) -> Any:
    """Kubernetes reads `key:` with no value as if the key were absent."""
    if isinstance(data, dict):
        return {key: without_nulls(value) for key, value in data.items() if value is not None}
    return [without_nulls(item) for item in data] if isinstance(data, list) else data
