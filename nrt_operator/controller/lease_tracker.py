"""How long each agent has been silent, by the controller's own clock. A node's times are never read as times."""

from collections.abc import Mapping
from dataclasses import dataclass

from nrt_operator.controller.records import ObjectRecord

SWEEPS_PER_STALE_AFTER = 5


@dataclass(frozen=True, slots=True)
class _Heard:
    object_uid: str
    renewal: str | None
    at: float
    found_stale: bool = False
    """An earlier controller labelled the object, and no renewal has been seen since."""


class LeaseTracker:
    """Tells from the renewals of the agents' Leases which objects are stale, and which have expired."""

    def __init__(self, stale_after: float, delete_after: float) -> None:
        self._stale_after, self._delete_after = stale_after, delete_after
        self.interval = stale_after / SWEEPS_PER_STALE_AFTER
        self._heard: dict[str, _Heard] = {}
        self._clock = 0.0
        self._swept_at: float | None = None
        self._outage_until = 0.0

    def sweep(self, objects: Mapping[str, ObjectRecord], renewals: Mapping[str, str | None], now: float) -> None:
        """`objects` are ours whose Node exists, and `renewals` the `renewTime` of every agent's Lease."""
        if self._swept_at is not None:
            # What kept us from the API server has likely kept the agents away too, so that time does not count.
            self._clock += min(now - self._swept_at, 1.5 * self.interval)
        self._swept_at = now
        self._heard = {name: self._hear(record, renewals.get(name)) for name, record in objects.items()}
        # Agents fall silent, and come back, over a heartbeat or so: the guard begins early and ends late.
        suspect_after = min(self._stale_after, self._delete_after / 2 or self._stale_after)
        silent = sum(heard.found_stale or self._clock - heard.at >= suspect_after for heard in self._heard.values())
        if silent > max(len(self._heard) / 2, 1):
            self._outage_until = self._clock + self._stale_after

    def _hear(self, record: ObjectRecord, renewal: str | None) -> _Heard:
        heard = self._of(record)
        if heard is None:
            return _Heard(record.uid, renewal, self._clock, found_stale=record.flag.problem == "stale")
        return heard if renewal in (None, heard.renewal) else _Heard(record.uid, renewal, self._clock)

    def _of(self, record: ObjectRecord) -> _Heard | None:
        heard = self._heard.get(record.name)
        return heard if heard and record.ours and heard.object_uid == record.uid else None

    @property
    def outage(self) -> bool:
        return self._clock < self._outage_until

    def is_stale(self, record: ObjectRecord) -> bool:
        heard = self._of(record)
        if heard is None:
            return record.ours and record.flag.problem == "stale"
        return heard.found_stale or self._clock - heard.at >= self._stale_after

    def has_expired(self, record: ObjectRecord) -> bool:
        heard = self._of(record)
        return heard is not None and not self.outage and 0 < self._delete_after <= self._clock - heard.at

    def is_news(self, name: str, renewal: str | None) -> bool:
        """Whether the Lease has been renewed since the last sweep."""
        return name not in self._heard or renewal not in (None, self._heard[name].renewal)
