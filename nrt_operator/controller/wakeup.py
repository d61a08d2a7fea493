"""When to wake the scheduler, and through which object.

The topology plugin's cache catches up some seconds after it has refused a pod, and nothing then requeues the pod. Any
update of any object does.
"""

from collections.abc import Collection, Iterable

from nrt_operator.controller.records import ObjectRecord, WaitingPod
from nrt_operator.controller.room import may_fit

WAKE_DELAYS = (2, 4, 8, 16, 32, 64, 128)
"""Seconds before each write of one series. They grow, because the period of the plugin's cache is unknown.

After the last, the scheduler's own retry every five minutes takes over.
"""
SERIES_BACKOFF = (4, 16, 64, 256, 1024, 3600)
"""Seconds after each series for a pod, before an update of an object may start another. The last one repeats."""
_RECENT = 1.0
_WAKE_BYTES = 64


class WakeSchedule:
    """Times the writes that wake the scheduler. One series serves all waiting pods, since a write requeues them all."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._step = 0
        self._published_at = float("-inf")
        self._backoffs: dict[tuple[str, bool], tuple[int, float]] = {}
        """By a pod's UID and whether the room was new: how many series it has had, and when it may have the next."""

    def restart(self, now: float) -> None:
        """Starts a new series."""
        self._step = 0
        self.due = now + WAKE_DELAYS[0] if self.due is None else min(self.due, now + WAKE_DELAYS[0])

    def stop(self) -> None:
        self.due = None

    def pod_left(self) -> None:
        """Resets every back-off when a pod stops waiting. It may have taken the room that the others were woken for."""
        self._backoffs.clear()

    def published(
        self, old: ObjectRecord | None, new: ObjectRecord, waiting: Collection[WaitingPod], now: float
    ) -> None:
        """Starts a series if a waiting pod may fit the updated object, since the scheduler's retry uses its old cache.

        Selectors and taints can keep a pod from room for ever, so each pod has a back-off. It has one for room that is
        new and one for room that was there before, so that old room does not delay a wake-up for new room.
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
            series, until = self._backoffs.get(key, (0, now))
            if now >= until:
                self._backoffs[key] = series + 1, now + SERIES_BACKOFF[min(series, len(SERIES_BACKOFF) - 1)]
                self.restart(now)

    def needs_write(self, now: float) -> bool:
        """False if a publisher has just updated an object, which has woken the scheduler already."""
        return now - self._published_at > _RECENT

    def advance(self, now: float) -> None:
        """Schedules the next write of the series, if there is one."""
        self._step += 1
        self.due = now + WAKE_DELAYS[self._step] if self._step < len(WAKE_DELAYS) else None


def wake_target(objects: Iterable[ObjectRecord]) -> ObjectRecord | None:
    """The object to write to. It is one of ours if there is any, and the same each time."""
    writable = (record for record in objects if record.room_for_reasons > _WAKE_BYTES)
    return min(writable, key=lambda record: (not record.ours, not record.woken, record.name), default=None)
