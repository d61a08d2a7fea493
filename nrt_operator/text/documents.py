"""YAML or JSON files as people save them, within stated limits."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from typing import Any

import yaml

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

MAX_DEPTH = 100
MAX_ALIASED_NODES = 100_000
MAX_ALIASED_CHARACTERS = 16 * 2**20
_TAG = "tag:yaml.org,2002:"
_CHECKING_SHARE = 0.25
"""Roughly, of the time that reading YAML takes."""
_LONGEST_NUMBER = 100
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_COLLECTIONS = frozenset({dict, list})
_UNSEEN_CAUSES = {
    "\t": "YAML does not allow a tab here; use spaces",
    "\xa0": "the line has a no-break space, as pasted text may; use a plain one",
    "```": "a Markdown fence is not YAML; remove the line",
    "{{": "this is a template; render it first, as with `helm template`",
}


class _Loader(yaml.CSafeLoader):
    """Reads YAML as Kubernetes does, except that it refuses a repeated key, which would silently lose a value."""

    def __init__(self, data: bytes, on_mapping: Callable[[], None] = lambda: None) -> None:
        super().__init__(data)
        self._on_mapping = on_mapping

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self._on_mapping()
        return super().construct_mapping(yaml.MappingNode(node.tag, list(_pairs(node))), deep)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        """Kubernetes has no base 60, so `1:30` stays text. So does a number that is too long for Python to print."""
        text = self.construct_scalar(node)
        if not text or ":" in text or len(text) > _LONGEST_NUMBER:
            return text
        return self.construct_yaml_int(node) if node.tag == f"{_TAG}int" else self.construct_yaml_float(node)


for _name in ("timestamp", "value", "binary"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_scalar)  # type: ignore[type-var]
for _name in ("int", "float"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_number)
for _name in ("set", "omap", "pairs"):  # JSON has nothing like these
    _Loader.add_constructor(_TAG + _name, _Loader.construct_undefined)  # type: ignore[type-var]


def _pairs(node: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """A mapping's keys and values, with each `<<` expanded where it stands: for kubectl it overrides earlier keys."""
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"line {node.start_mark.line + 1}: a mapping is needed here")
    seen = set()
    for key, value in node.value:
        if key.tag == f"{_TAG}merge":
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                yield from _pairs(merged)
            continue
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {_repeated(key.value)}")
            seen.add(key.value)
        yield key, value


def parse_documents(data: bytes, source: str, progress: Callable[[float], None] = lambda _: None) -> list[Any]:
    """Every document that is not empty. `progress` is told what share of a YAML file has been read."""
    try:
        if (documents := _json_documents(data)) is None:
            documents = _yaml_documents(data, progress)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{source}: {_syntax_error(error, data)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not a text file in UTF-8 or UTF-16: {str(error).splitlines()[0]}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{source}: {error}") from None
    return [document for document in documents if document is not None]


def _json_documents(data: bytes) -> list[Any] | None:
    """None if it is not JSON. JSON is YAML, but its own parser is far faster."""
    try:
        document = json.loads(data, object_pairs_hook=_unique_keys)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        return None
    _check_depth(document)
    if _SURROGATE.search(data):
        json.dumps(document, ensure_ascii=False).encode()  # refuses half of a pair, which nothing could print
    return [document]


def _yaml_documents(data: bytes, progress: Callable[[float], None]) -> list[Any]:
    mappings = _check_yaml_limits(data, lambda read: progress(_CHECKING_SHARE * read / len(data)))
    built = count(1)

    def on_mapping() -> None:
        progress(_CHECKING_SHARE + (1 - _CHECKING_SHARE) * next(built) / max(mappings, 1))

    return list(yaml.load_all(data, partial(_Loader, on_mapping=on_mapping)))  # type: ignore[arg-type]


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
    characters: int = 0


def _check_yaml_limits(data: bytes, progress: Callable[[int], None]) -> int:
    """Returns the number of mappings. It reads events, since libyaml's composer overflows the C stack on deep input."""
    stack = [_Extent(None)]
    anchors: dict[str | None, _Extent] = {}
    aliased, mappings = _Extent(None, nodes=0), 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Extent(event.anchor, depth=1))
            mappings += isinstance(event, yaml.MappingStartEvent)
            progress(event.start_mark.index if event.start_mark else 0)
            if len(stack) > MAX_DEPTH + 1:
                raise _too_deep()
            continue
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise InputError(f"the alias *{event.anchor} needs a complete anchor &{event.anchor} before it")
            ended = anchors[event.anchor]
            aliased.nodes += ended.nodes
            aliased.characters += ended.characters
            if aliased.nodes > MAX_ALIASED_NODES or aliased.characters > MAX_ALIASED_CHARACTERS:
                most = f"{MAX_ALIASED_NODES:,} values or {MAX_ALIASED_CHARACTERS >> 20} MiB"
                raise InputError(f"aliases expand to more than {most}, which is the limit")
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = ended = _Extent(event.anchor, characters=len(event.value))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            anchors[ended.anchor] = ended
        else:
            continue
        stack[-1].nodes += ended.nodes
        stack[-1].characters += ended.characters
        stack[-1].depth = max(stack[-1].depth, ended.depth + 1)
        if len(stack) + ended.depth > MAX_DEPTH + 1:
            raise _too_deep()
    return mappings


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
