"""Decides whether someone else's change to the object is an overwrite, and how soon to write back after one."""

from collections import deque

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import Backoff

PROMPT_REPAIRS = 5
_WINDOW = 60.0
_LONGEST_PAUSE = 60.0


def is_overwritten(live: Json, last_up_to_date: Json, wanted: Json) -> bool:
    """Whether something has changed since the object was last up to date, and must be changed back.

    What the draft has taken over from the live object is no overwrite. Nor is what any typed client does in passing:
    another order, another spelling of a quantity, and the loss of all top-level attributes through v1alpha1.
    """
    try:
        now, before, due = (_comparable_fields(body) for body in (live, last_up_to_date, wanted))
    except InputError:
        return True
    keys = before.keys() | {key for key in now if key[0] != "annotation"}
    if not live.get("attributes"):
        keys = {key for key in keys if key[0] != "attribute"}
    return any(now.get(key) not in (before.get(key), due.get(key)) for key in keys)


def _comparable_fields(body: Json) -> dict[tuple[str, ...], object]:
    topology = Topology.parse(body, "")
    fields: dict[tuple[str, ...], object] = {
        ("owners",): body["metadata"].get("ownerReferences"),
        ("policies",): topology.topology_policies,
        **{("annotation", name): value for name, value in topology.annotations.items()},
        **{("attribute", name): value for name, value in topology.attributes.items()},
    }
    for zone in topology.zones:
        fields["zone", zone.name] = zone.type, zone.parent, zone.costs, zone.attributes
        fields.update({("resource", zone.name, name): figures for name, figures in zone.resources.items()})
    return fields


class WriterConflict:
    """Backs off from a writer that keeps overwriting the object. A few edits a minute are repaired at once."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._overwrites: deque[float] = deque(maxlen=PROMPT_REPAIRS + 1)
        self._backoff = Backoff(4, _LONGEST_PAUSE)
        self._resume_at = 0.0
        self._fighting_until = 0.0
        self.writer = ""

    def overwritten_by(self, writer: str) -> None:
        now = self._clock.now()
        self._overwrites.append(now)
        self.writer = writer
        if now > self._fighting_until:
            self._backoff.reset()
            if len(self._overwrites) <= PROMPT_REPAIRS or now - self._overwrites[0] > _WINDOW:
                return
        self._resume_at = now + self._backoff.delay()
        self._fighting_until = self._resume_at + _WINDOW / 2

    @property
    def pause(self) -> float:
        """Seconds until the agent may write again."""
        return max(self._resume_at - self._clock.now(), 0)
