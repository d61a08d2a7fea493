"""When to wake the scheduler, and through which object.

The topology plugin's cache catches up some seconds after it has refused a pod, and nothing then requeues the pod. Any
update of any object does.
"""

from collections.abc import Collection, Iterable

from nrt_operator.controller.records import ObjectRecord, WaitingPod
from nrt_operator.controller.room import may_fit

GAPS = (2, 4, 8, 16, 32, 64, 128)
"""The cache's period is unknown to us. After these, the scheduler's own retry every five minutes takes over."""
HOLDS = (4, 16, 64, 256, 1024, 3600)
"""After each series that a publisher has started for a pod, how long until the next. The last one repeats."""
_RECENT = 1.0
_WAKE_BYTES = 64


class WakeSchedule:
    """One series of writes serves all waiting pods, since each write requeues them all."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._step = 0
        self._published_at = float("-inf")
        self._holds: dict[tuple[str, bool], tuple[int, float]] = {}
        """By a pod's UID and whether the room was new: how many series it has had, and when it may have the next."""

    def restart(self, now: float) -> None:
        self._step = 0
        self.due = now + GAPS[0] if self.due is None else min(self.due, now + GAPS[0])

    def stop(self) -> None:
        self.due = None

    def pod_left(self) -> None:
        """The room that the others were woken for was real if this pod took it, so it is not held against them."""
        self._holds.clear()

    def published(
        self, old: ObjectRecord | None, new: ObjectRecord, waiting: Collection[WaitingPod], now: float
    ) -> None:
        """The scheduler retries at once, but against its cache, so a pod that now fits needs a new series.

        Selectors and taints can keep a pod from room for ever, hence the holds. Room that was there before has holds
        of its own, so that it does not use up those of room that is new.
        """
        self._published_at = now
        if self.due is not None and self._step == 0:
            return
        is_new = {
            requests: old is None or not may_fit(requests, old.room)
            for requests in {pod.requests for pod in waiting}
            if may_fit(requests, new.room)
        }
        for key in ((pod.uid, is_new[pod.requests]) for pod in waiting if pod.requests in is_new):
            series, until = self._holds.get(key, (0, now))
            if now >= until:
                self._holds[key] = series + 1, now + HOLDS[min(series, len(HOLDS) - 1)]
                self.restart(now)

    def needs_write(self, now: float) -> bool:
        """In a busy cluster the publishers' own writes do the waking."""
        return now - self._published_at > _RECENT

    def advance(self, now: float) -> None:
        self._step += 1
        self.due = now + GAPS[self._step] if self._step < len(GAPS) else None


def wake_target(objects: Iterable[ObjectRecord]) -> ObjectRecord | None:
    """One of ours if there is any, and the same each time."""
    writable = (record for record in objects if record.room_for_reasons > _WAKE_BYTES)
    return min(writable, key=lambda record: (not record.ours, not record.woken, record.name), default=None)
