"""The rules' names, and how faults are written into the reasons annotation."""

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


def format_reasons(faults: Sequence[Fault]) -> str:
    more = [f"and {len(faults) - MOST_REASONS} more"] if len(faults) > MOST_REASONS else []
    return "; ".join([*map(str, faults[:MOST_REASONS]), *more])


def recorded_fault(reasons: str, rule: Rule) -> Fault | None:
    """For the rules that take an object's history, which only the controller sees."""
    prefix = f"{rule}: "
    messages = (reason.removeprefix(prefix) for reason in reasons.split("; ") if reason.startswith(prefix))
    return next((Fault(rule, message) for message in messages), None)
