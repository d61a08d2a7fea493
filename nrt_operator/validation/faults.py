"""The rules' names, and how faults are written into the reasons annotation."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

MOST_REASONS = 10


class Rule(StrEnum):
    MALFORMED = "malformed"
    UNREADABLE_QUANTITY = "unreadable-quantity"
    NEGATIVE_QUANTITY = "negative-quantity"
    AVAILABLE_ABOVE_ALLOCATABLE = "available-above-allocatable"
    ALLOCATABLE_ABOVE_CAPACITY = "allocatable-above-capacity"
    DUPLICATE_ZONE = "duplicate-zone"
    DUPLICATE_RESOURCE = "duplicate-resource"
    UNKNOWN_PARENT = "unknown-parent"
    PARENT_CYCLE = "parent-cycle"
    UNKNOWN_COST_TARGET = "unknown-cost-target"
    ZONE_NAME = "zone-name"
    ZONE_GAP = "zone-gap"
    UNKNOWN_POLICY = "unknown-policy"
    POLICY_MISMATCH = "policy-mismatch"
    RIVAL_PUBLISHERS = "rival-publishers"
    AGENT_SILENT = "agent-silent"


class Fault(NamedTuple):
    rule: Rule
    message: str
    """What is wrong and where, without the object's name."""

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


# A user's text is always quoted, so it cannot pass for the start of a fault. `quoted` cuts a long one off with dots.
_QUOTED = r"""(?<!\w)(?>['"].{56}\.\.\.|'(?:[^'\\]|\\.){0,58}'|"(?:[^"\\]|\\.){0,58}")"""
_RULES = "|".join(Rule)
_FAULT = re.compile(rf"({_RULES}): ((?>{_QUOTED}|.)*?)(?:; (?=(?:{_RULES}): )|(?:; and \d+ more)?\Z)", re.DOTALL)


def format_reasons(faults: Sequence[Fault]) -> str:
    """The text of the reasons annotation."""
    more = [f"and {len(faults) - MOST_REASONS} more"] if len(faults) > MOST_REASONS else []
    return "; ".join([*map(str, faults[:MOST_REASONS]), *more])


def parse_reasons(reasons: str) -> list[Fault]:
    """The faults that the annotation spells out. A fault ends only where another rule's name starts."""
    return [Fault(Rule(rule), message) for rule, message in _FAULT.findall(reasons)]


def recorded_fault(reasons: str, rule: Rule) -> Fault | None:
    """The controller's finding under a rule that takes an object's history, which only the controller sees."""
    return next((fault for fault in parse_reasons(reasons) if fault.rule == rule), None)
