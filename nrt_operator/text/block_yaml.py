"""A short cut through the YAML that `kubectl get` writes, where a cluster's objects are a million lines.

Such a file repeats few distinct lines, each a key with a value. So each line is parsed once, and indentation does the
rest. A piece with anything else in it goes to the full parser.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import yaml

Parse: TypeAlias = Callable[[str], list[Any]]
"""The full parser, from text to documents. It raises `ValueError`."""
_Line: TypeAlias = tuple[int, str | None, Any]
"""Twice the indent, plus one for a list's item; the key, if there is one; the value."""

_OPEN = object()
"""In place of a value that is on the next lines."""
_DEEPEST = 50
_PLAIN = r"\w[\w./@+=,;:-]*(?<!:)"
_PAIR = re.compile(rf'({_PLAIN}):(?: ({_PLAIN})| "([^"\\]*)")?', re.ASCII)
_LIST = re.compile(r"((?:\w+: [\w./]+\n)*items:)\n(?=- )", re.ASCII)
_AFTER_ITEMS = re.compile(r"\n(?=\w)")
_RESOLVER = yaml.resolver.Resolver()


class UnusualError(ValueError):
    """The short cut does not apply."""


def read_blocks(text: str, parse: Parse, progress: Callable[[float], None]) -> Iterator[Any]:
    """The documents, as `parse` would give them. Raises `ValueError` if they cannot be read in pieces."""
    if "\n..." in text:  # a document's end, which no piece can see the effect of
        raise UnusualError
    lines, done = _Lines(parse), 0
    for document in _pieces(text, "---\n"):
        if not (head := _LIST.match(document)):
            yield from lines.read(document)
            progress((done := done + len(document)) / max(len(text), 1))
            continue
        tail = _AFTER_ITEMS.search(document, head.end())
        end = tail.end() if tail else len(document)
        items = []
        for item in _pieces(document[head.end() + 2 : end], "- "):
            (piece,) = lines.read(f"items:\n- {item}")
            (items_in_piece,) = piece.values()
            items += items_in_piece
            progress((done := done + len(item)) / max(len(text), 1))
        (whole,) = parse(f"{head[1]} []\n{document[end:]}")
        yield whole | {"items": items}


def _pieces(text: str, opening: str) -> Iterator[str]:
    """What lies between the lines that start with `opening`."""
    *first, last = text.split(f"\n{opening}")
    yield from (f"{piece}\n" for piece in first)
    yield last


class _Lines(dict[str, _Line]):
    def __init__(self, parse: Parse) -> None:
        self._parse = parse

    def read(self, text: str) -> list[Any]:
        try:
            return [self._mapping(text.removesuffix("\n").split("\n"))]
        except ValueError:
            return self._parse(text)

    def _mapping(self, lines: list[str]) -> dict[str, Any]:
        root: dict[str, Any] = {}
        current: Any = root
        at, open_key = 0, None
        outer: list[tuple[int, Any]] = []
        for level, key, value in map(self.__getitem__, lines):
            if open_key is not None and level > at and len(outer) < _DEEPEST:
                outer.append((at, current))
                current[open_key] = current = [] if level % 2 else {}
                at = level
            while level < at:
                at, current = outer.pop()
            if level != at:
                raise UnusualError
            open_key = None
            if key is None:
                current.append(value)
                continue
            if level % 2:
                outer.append((at, current))
                current.append(current := {})
                at += 3
            if key in current:
                raise UnusualError
            if value is _OPEN:
                open_key, value = key, None
            current[key] = value if value or value.__class__ not in (dict, list) else value.copy()
        return root

    def __missing__(self, line: str) -> _Line:
        text = line.lstrip(" ")
        is_item = text.startswith("- ")
        level, text = 2 * (len(line) - len(text)) + is_item, text.removeprefix("- ")
        if not (text.isascii() and text.isprintable() and re.match(r"""[\w"'/]|\.:""", text)):
            raise UnusualError
        if (pair := _PAIR.fullmatch(text)) and _is_text(pair[1]) and (pair[2] is None or _is_text(pair[2])):
            self[line] = level, pair[1], _OPEN if text.endswith(":") else pair[2] or pair[3]
        else:
            self[line] = level, *self._by_full_parser(text, is_item)
        return self[line]

    def _by_full_parser(self, text: str, is_item: bool) -> tuple[str | None, Any]:
        if re.search(r"(?:^| )[#&*!|>]", text):  # these reach beyond their line
            raise UnusualError
        (parsed,) = self._parse(text)
        if not isinstance(parsed, dict):
            if is_item:
                return None, parsed
            raise UnusualError
        ((key, value),) = parsed.items()
        if not isinstance(key, str) or (value and isinstance(value, dict | list)):
            raise UnusualError
        return key, _OPEN if value is None and text.endswith(":") else value


def _is_text(plain: str) -> bool:
    return bool(_RESOLVER.resolve(yaml.ScalarNode, plain, (True, False)) == _RESOLVER.DEFAULT_SCALAR_TAG)  # type: ignore[no-untyped-call]
