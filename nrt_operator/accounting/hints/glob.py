"""Go's `filepath.Match`. Unlike in `fnmatch`, `*` and `?` stop at `/`, `^` negates, and a backslash escapes."""

import re
from collections.abc import Callable
from typing import TypeAlias

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

_MEMBER = r"(?:\\.|[^\\\]-])"
_RANGE = re.compile(f"({_MEMBER})(?:-({_MEMBER}))?", re.DOTALL)
_TOKEN = re.compile(rf"\*+|\\.|\[\^?+(?:{_MEMBER}(?:-{_MEMBER})?+)++\]|[^\\\[]", re.DOTALL)

_Step: TypeAlias = Callable[[str], bool] | None
"""A test of one character, or None for a star."""


class Glob:
    def __init__(self, pattern: str) -> None:
        self._steps: list[_Step] = []
        position = 0
        while position < len(pattern):
            if not (token := _TOKEN.match(pattern, position)):
                raise InputError(f"{quoted(pattern)} is not a glob; close its [ ], or escape with a backslash")
            self._steps.append(_step(token[0]))
            position = token.end()

    def matches(self, text: str) -> bool:
        """Follows all positions at once, since backtracking over stars takes exponential time."""
        positions = {0}
        for step in self._steps:
            if step is None:
                for at in range(min(positions), len(text)):
                    if at in positions and text[at] != "/":
                        positions.add(at + 1)
            else:
                positions = {at + 1 for at in positions if at < len(text) and step(text[at])}
            if not positions:
                return False
        return len(text) in positions


def _step(token: str) -> _Step:
    if token[0] == "*":
        return None
    if token == "?":
        return lambda char: char != "/"
    if token[0] != "[":
        return lambda char: char == token[-1]
    negated = token[1] == "^"
    ranges = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(token[1 + negated : -1])]
    return lambda char: any(low <= char <= high for low, high in ranges) != negated
