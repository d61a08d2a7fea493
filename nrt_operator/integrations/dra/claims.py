"""The claims that this node's pods name. Claims cannot be watched by node, so each is fetched when a pod needs it.

An allocation cannot change while a pod uses it, so one GET serves for the pod's life. The scheduler allocates before it
binds; only a pod that was given its node directly can name a claim that is not settled yet, and that one is polled.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from nrt_operator.accounting.dra.objects import Claim, ClaimName
from nrt_operator.accounting.dra.pods import claims_of
from nrt_operator.cluster.client import Cluster
from nrt_operator.integrations.dra.reader import read_claims
from nrt_operator.model.pod import Pod

FIRST_POLL, SLOWEST_POLL = 0.5, 60.0


@dataclass(frozen=True)
class _Fetched:
    claim: Claim
    seen_by: frozenset[str]
    """The UIDs of the pods for which this reading is recent enough."""
    unsettled: frozenset[str]
    """Those among them for which it may yet change."""
    at: float
    poll: float


class Claims:
    def __init__(self, cluster: Cluster, on_change: Callable[[], None]) -> None:
        self._cluster, self._on_change = cluster, on_change
        self._users: dict[ClaimName, dict[str, bool]] = {}
        """For each claim, its pods' UIDs, to whether the pod is still Pending."""
        self._fetched: dict[ClaimName, _Fetched] = {}
        self._wanted = asyncio.Event()
        self.skipped: list[str] = []

    def of(self, pods: Iterable[Pod]) -> list[Claim] | None:
        """Each claim once, or None until `run` has fetched those that are new."""
        users: dict[ClaimName, dict[str, bool]] = {}
        for pod in pods:
            for name in claims_of(pod):
                users.setdefault(name, {})[pod.uid] = pod.phase == "Pending"
        if users != self._users:
            self._users = users
            self._fetched = {name: fetched for name, fetched in self._fetched.items() if name in users}
            self._wanted.set()
        return [self._fetched[name].claim for name in users] if all(map(self._due_at, users)) else None

    async def run(self) -> NoReturn:
        while True:
            self._wanted.clear()
            due = {name: moment for name in self._users if (moment := self._due_at(name)) != float("inf")}
            now = time.monotonic()
            if ready := {name: self._users[name] for name, moment in due.items() if moment <= now}:
                await self._fetch(ready)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(min(due.values()) - now if due else None):
                    await self._wanted.wait()

    def _due_at(self, name: ClaimName) -> float:
        """0 for a claim that a pod needs now."""
        fetched, users = self._fetched.get(name), self._users[name]
        if not fetched or not users.keys() <= fetched.seen_by:
            return 0
        pending = [users[uid] for uid in fetched.unsettled & users.keys()]
        if not pending:
            return float("inf")
        return fetched.at + (FIRST_POLL if not all(pending) else fetched.poll)

    async def _fetch(self, users: dict[ClaimName, dict[str, bool]]) -> None:
        awaited = not all(map(self._due_at, users))
        claims, self.skipped = await read_claims(self._cluster, users)
        changed = False
        for name, claim in claims.items():
            earlier, pods = self._fetched.get(name), users[name]
            reserved = {consumer.uid for consumer in claim.reserved_for}
            unsettled = frozenset(uid for uid, pending in pods.items() if pending and uid not in reserved)
            poll = min(earlier.poll * 2, SLOWEST_POLL) if earlier and earlier.unsettled else FIRST_POLL
            self._fetched[name] = _Fetched(claim, frozenset(reserved.union(pods)), unsettled, time.monotonic(), poll)
            changed |= earlier is None or earlier.claim != claim
        if awaited or changed:
            self._on_change()
