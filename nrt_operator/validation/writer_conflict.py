"""Two publishers fighting over one object. No one version shows it: the rule needs the succession of writers."""

from dataclasses import dataclass

from nrt_operator.text.printable import quoted
from nrt_operator.validation.faults import Fault, Rule

TURNS_IN_A_FIGHT = 6
"""A handover and its rollback are two turns, and so are a manual edit and its repair."""
_GUEST = "koordinator-manager"
"""koord-manager's user agent. It adds its Batch resources to the zones of whoever publishes."""


@dataclass(frozen=True)
class Turns:
    """A run of changes of the zones' writer, each soon after the one before."""

    count: int
    writers: tuple[str, str]
    ends_at: float


def after_turn(
    turns: Turns | None, old_writer: str | None, new_writer: str | None, now: float, patience: float
) -> Turns | None:
    """None if the write was no turn in a fight."""
    if not old_writer or not new_writer or old_writer == new_writer or _GUEST in (old_writer, new_writer):
        return None
    count = turns.count + 1 if turns and now < turns.ends_at else 1
    return Turns(count, (min(old_writer, new_writer), max(old_writer, new_writer)), now + patience)


def writer_conflict_fault(turns: Turns | None, now: float) -> Fault | None:
    if turns is None or turns.count < TURNS_IN_A_FIGHT or now >= turns.ends_at:
        return None
    one, other = map(quoted, turns.writers)
    return Fault(Rule.RIVAL_PUBLISHERS, f"{one} and {other} keep overwriting each other's zones, so stop one of them")
