"""When to wake the scheduler, and through which object.

The topology plugin's cache catches up some seconds after it has refused a pod, and nothing then requeues the pod. Any
update of any object does.
"""

from collections.abc import Iterable

from nrt_operator.controller.records import ObjectRecord, WaitingPod, may_fit

GAPS = (2, 4, 8, 16, 32, 64, 128)
"""The cache's period is unknown to us. After these, the scheduler's own retry every five minutes takes over."""
_RECENT = 1.0


class WakeSchedule:
    """One series of writes serves all waiting pods, since each write requeues them all."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._step = 0
        self._published_at = float("-inf")

    def restart(self, now: float) -> None:
        self._step = 0
        self.due = now + GAPS[0] if self.due is None else min(self.due, now + GAPS[0])

    def stop(self) -> None:
        self.due = None

    def published(self, record: ObjectRecord, waiting: Iterable[WaitingPod], now: float) -> None:
        """The scheduler retries at once, but against its cache, so a pod that now fits needs a new series."""
        self._published_at = now
        restarted = self.due is not None and self._step == 0
        if not restarted and any(may_fit(pod, record.room) for pod in waiting):
            self.restart(now)

    def needs_write(self, now: float) -> bool:
        """In a busy cluster the publishers' own writes do the waking."""
        return self._step > 0 or now - self._published_at > _RECENT

    def advance(self, now: float) -> None:
        self._step += 1
        self.due = now + GAPS[self._step] if self._step < len(GAPS) else None


def wake_target(objects: Iterable[ObjectRecord]) -> ObjectRecord | None:
    """One of ours if there is any, and the same each time."""
    return min(objects, key=lambda record: (not record.ours, not record.woken, record.name), default=None)
