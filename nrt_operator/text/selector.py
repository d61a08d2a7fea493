"""Label selectors as kubectl's -l takes them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

_KEY, _VALUE = r"[A-Za-z0-9][\w./-]*+", r"[\w.-]*+"
_REQUIREMENT = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_KEY})|(?P<key>{_KEY})(?:"
    rf"\s*+(?P<sign>==|!=|=)\s*+(?P<value>{_VALUE})"
    rf"|\s*+(?P<order>[<>])\s*+(?P<bound>\d{{1,18}})"
    rf"|\s++(?P<word>in|notin)\s*+\((?P<values>\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*+)\)"
    r")?)\s*+(?:,(?=.)|\Z)",
    re.ASCII,
)


@dataclass(frozen=True)
class Requirement:
    """A condition on one label."""

    key: str
    operator: str
    """One of in, notin, exists, absent, < and >."""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("in", "notin"):
            return (value in self.values) == (self.operator == "in")
        if self.operator in ("exists", "absent"):
            return (value is None) == (self.operator == "absent")
        return compares(value or "", self.operator, self.values[0])


def compares(left: str, sign: str, right: str) -> bool:
    """Whether `left < right` or `left > right` holds. Text that is no integer compares with nothing."""
    if not all(re.fullmatch(r"[+-]?[0-9]{1,19}", text) for text in (left, right)):
        return False
    return int(left) < int(right) if sign == "<" else int(left) > int(right)


@dataclass(frozen=True)
class Selector:
    """Matches the labels that meet all of its requirements, so an empty one matches any."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


def parse_selector(text: str | None) -> Selector:
    """Reads text such as `pool=gpu,!spot`. Raises InputError if it is no selector."""
    text = (text or "").strip()
    requirements, position = [], 0
    while position < len(text):
        match = _REQUIREMENT.match(text, position)
        if not match:
            raise InputError(
                f"{quoted(text)} is not a label selector", "write it like pool=gpu or 'rack in (a,b),!spot'"
            )
        requirements.append(_requirement(match))
        position = match.end()
    return Selector(tuple(requirements))


def _requirement(match: re.Match[str]) -> Requirement:
    if match["absent"]:
        return Requirement(match["absent"], "absent")
    if match["sign"]:
        return Requirement(match["key"], "notin" if match["sign"] == "!=" else "in", (match["value"],))
    if match["order"]:
        return Requirement(match["key"], match["order"], (match["bound"],))
    if match["word"]:
        return Requirement(match["key"], match["word"], tuple(value.strip() for value in match["values"].split(",")))
    return Requirement(match["key"], "exists")
