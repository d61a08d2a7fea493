"""Whether the kube-scheduler beside this extender leads. Only then may the extender write."""

import logging
import socket
from collections.abc import Callable
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import LEASES
from nrt_operator.model.schema import Json
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health

log = logging.getLogger(__name__)

_POLL = 1.0
_TRUSTED_FOR = 4.0
"""After a reading of the Lease. A failover takes longer, so an extender that has hung through one reads again."""
_LONGEST_FAILOVER = 30.0
_TOPIC = "the scheduler's Lease"


class Leadership:
    """Follows kube-scheduler's Lease, which is given as `namespace/name`. Without one, there is no other replica.

    `on_change` is called when this replica starts or stops leading.
    """

    def __init__(
        self, cluster: Cluster, lease: str | None, health: Health, clock: Clock, on_change: Callable[[], None]
    ) -> None:
        self._cluster, self._health, self._clock, self._on_change = cluster, health, clock, on_change
        namespace, _, name = (lease or "").partition("/")
        self._path = LEASES.path(name, namespace) if lease else None
        self._identity_prefix = f"{socket.gethostname()}_"
        """kube-scheduler's identity is its host's name and a UUID."""
        self._spec: Json = {}
        self._read_at = self._renewed_at = self._seen_renewed_at = float("-inf")
        self._led = False

    @property
    def is_leading(self) -> bool:
        if self._path is None:
            return True
        now, holder = self._clock.now(), self._spec.get("holderIdentity") or ""
        # The Lease's age is by our own clock, so the nodes' clocks may differ.
        is_renewed = now < self._renewed_at + self._spec.get("leaseDurationSeconds", 0)
        return holder.startswith(self._identity_prefix) and is_renewed and now < self._read_at + _TRUSTED_FOR

    @property
    def has_leader(self) -> bool:
        """Whether some replica places pods, or is about to take over."""
        return self._path is None or self._clock.now() < self._seen_renewed_at + _LONGEST_FAILOVER

    async def confirm(self) -> bool:
        """`is_leading`, for when the scheduler has called and may have taken the Lease a moment ago."""
        if not self.is_leading:
            await self.read()
        return self.is_leading

    async def run(self) -> NoReturn:
        while True:
            await self.read()
            await self._clock.sleep(_POLL)

    async def read(self) -> None:
        if self._path:
            await self._read_lease(self._path)
        if self.is_leading != self._led:
            self._led = not self._led
            if self._path:
                log.info("the scheduler beside this extender %s", "leads" if self._led else "no longer leads")
            self._on_change()

    async def _read_lease(self, path: str) -> None:
        started = self._clock.now()
        try:
            spec = (await self._cluster.get(path) or {}).get("spec") or {}
        except ApiError as error:
            self._health.fail(_TOPIC, f"cannot read {_TOPIC}: {error}")
            return
        self._health.clear(_TOPIC)
        if started >= self._read_at:  # readings can overlap
            # A first reading does not show whether the holder lives.
            if spec.get("holderIdentity") and spec != self._spec and self._read_at > float("-inf"):
                self._seen_renewed_at = started
            self._renewed_at = self._renewed_at if spec == self._spec else started
            self._spec, self._read_at = spec, started
