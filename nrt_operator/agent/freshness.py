"""Decides when a source must be read again, and whether a reading can be trusted. Every such age is set here."""

import math
from collections.abc import Set

from nrt_operator.model.pod import Pod, PodName
from nrt_operator.service.clock import Clock

FOLLOW_UPS = (0.012, 0.04, 0.2, 1.2)
"""Seconds after a change at which the node is read again.

Admission, `List` and the API do not change at one instant, and a pod's end may write no file at all.
"""
_MACHINE_LIFETIME = 5.0
_ALLOCATABLE_LIFETIME = 1.0
_LIFETIME_AT_REST = 60.0
_LONGEST_START = 10.0
_LONGEST_READING = 0.9
_KUBELET_LAG = 1.0
"""How long the kubelet and the API server may differ on a pod without either being wrong."""


class Freshness:
    """Keeps the age of each of the agent's sources. A reading is `at_rest` when only the timer has called for it."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._machine_until = self._allocatable_until = self._list_until = -math.inf
        self._starting_until = self._relist_at = math.inf
        self._began = 0.0
        self._was_slow = False
        self._disputed: Set[PodName] = frozenset()
        self._departed: dict[PodName, float] = {}

    # sysfs, which sends no events

    def machine_is_due(self, *, at_rest: bool) -> bool:
        return at_rest or self._now() >= self._machine_until

    def machine_read(self) -> None:
        self._machine_until = self._now() + _MACHINE_LIFETIME

    # The kubelet's start, during which its answers are incomplete

    def kubelet_restarted(self) -> None:
        self._allocatable_until = self._list_until = -math.inf
        self._starting_until = math.inf

    @property
    def kubelet_has_answered(self) -> bool:
        return self._starting_until != math.inf

    def kubelet_answered(self) -> None:
        """Begins the kubelet's start-up period. Its socket is no sign of a start, since a dead kubelet leaves it."""
        self._starting_until = self._now() + _LONGEST_START

    @property
    def kubelet_is_starting(self) -> bool:
        return self._now() < self._starting_until

    def kubelet_started(self) -> None:
        self._starting_until = -math.inf

    # The kubelet's answers

    def list_is_due(self, *, at_rest: bool) -> bool:
        """Whether to call `List`. At rest an answer serves for a minute, unless the API server disagrees with it."""
        return not at_rest or bool(self._disputed) or self._now() >= self._list_until

    def list_read(self, *, files_changed: bool) -> None:
        """Records an answer of `List`. It may lag behind state files that have just changed, and then serves once."""
        self._list_until = -math.inf if files_changed else self._now() + _LIFETIME_AT_REST

    def allocatable_is_due(self, *, urgent: bool) -> bool:
        """An answer that has only aged still serves one `urgent` reading, since a follow-up comes right after it."""
        if self.kubelet_is_starting or self._allocatable_until == -math.inf:
            return True
        if self._now() < self._allocatable_until:
            return False
        if urgent:
            self._allocatable_until = -math.inf
        return not urgent

    def allocatable_read(self) -> None:
        self._allocatable_until = self._now() + _ALLOCATABLE_LIFETIME

    def expire_answers(self, *, allocatable: bool = False) -> None:
        """Makes `List` due, and if asked `GetAllocatableResources` too."""
        self._list_until = -math.inf
        if allocatable:
            self._allocatable_until = -math.inf

    # The API server's pods against the kubelet's

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new:
            self._departed.pop(new.key, None)
        elif old and old.finished:
            self._departed = {pod: self._departed[pod] for pod in self.just_departed}
            self._departed[old.key] = self._now() + _KUBELET_LAG

    @property
    def just_departed(self) -> set[PodName]:
        """Finished pods that were deleted a moment ago. Before 1.34 the kubelet lists them until it hears of that."""
        return {pod for pod, until in self._departed.items() if until > self._now()}

    def relist_is_due(self, disputed: Set[PodName]) -> bool:
        """Takes the pods on which the two disagree now. True once for each disagreement that has lasted a second."""
        if not disputed:
            self._relist_at = math.inf
        elif not disputed <= self._disputed:
            self._relist_at = min(self._relist_at, self._now() + _KUBELET_LAG)
        self._disputed = disputed
        if due := self._now() >= self._relist_at:
            self._relist_at = math.inf
        return due

    # A reading as a whole

    def reading_began(self) -> None:
        self._began = self._now()

    def reading_is_too_old(self) -> bool:
        """Whether to drop a slow reading, as after a freeze. A second in a row is kept: the kubelet is just slow."""
        self._was_slow = not self._was_slow and self._now() - self._began > _LONGEST_READING
        return self._was_slow
