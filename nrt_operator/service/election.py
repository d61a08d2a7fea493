"""Leader election through one Lease. Expiry is judged by the local clock, so the replicas' clocks may differ."""

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError, no_answer
from nrt_operator.cluster.kinds import LEASES
from nrt_operator.cluster.leases import micro_time, new_identity, release_lease, with_account
from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health

log = logging.getLogger(__name__)

_LEASE_SECONDS = 15
_RENEW_DEADLINE = 10.0
"""How long a leader acts after a renewal. The Lease lasts longer, so a cut-off leader stops before another starts."""
_RETRY_PERIOD = 2.0
_ATTEMPT_WITHIN = 5.0


class Election:
    """Takes and renews the controller's Lease. `on_change` is called when this replica starts or stops leading."""

    def __init__(
        self, cluster: Cluster, health: Health, namespace: str, on_change: Callable[[], None], clock: Clock = REAL_CLOCK
    ) -> None:
        self._clock = clock
        self._cluster, self._health, self._on_change = cluster, health, on_change
        self._collection = LEASES.path(namespace=namespace)
        self._path = LEASES.path(names.CONTROLLER_LEASE, namespace)
        self._identity = new_identity()
        self._held: Json | None = None
        self._leads_until = 0.0
        self._observed_spec: Json = {}
        self._observed_at = 0.0

    @property
    def leading(self) -> bool:
        return self._clock.now() < self._leads_until

    async def run(self) -> NoReturn:
        self._health.wait("election", "the leader is not known yet")
        led = False
        while True:
            wait = _RETRY_PERIOD
            try:
                async with asyncio.timeout(_ATTEMPT_WITHIN):
                    wait = await self._attempt()
            except TimeoutError as error:
                self._health.fail("election", no_answer(self._cluster.server, error))
            except NrtError as error:
                self._health.fail("election", error)
            else:
                self._health.clear("election")
            if self.leading != led:
                led = not led
                log.info("leading as %s" if led else "%s no longer leads", self._identity)
                self._on_change()
            await self._clock.sleep(wait)

    async def release(self) -> None:
        """Gives up the Lease, so that the next leader need not wait for it to expire."""
        if not self.leading:
            return
        self._leads_until = 0
        await release_lease(self._cluster, self._path, self._identity)

    async def _attempt(self) -> float:
        """Tries to take or renew the Lease. Returns the seconds until the next attempt."""
        started = self._clock.now()
        held, self._held = self._held, None
        lease = held or await self._cluster.get(self._path)
        spec = lease.get("spec", {}) if lease else {}
        if spec.get("holderIdentity") not in (None, "", self._identity):
            self._leads_until = 0
            if (remaining := self._time_left(spec)) > 0:
                return min(remaining, _RETRY_PERIOD)
        try:
            self._held = await self._claim(lease, spec)
        except ApiError as error:
            if error.status != 409 and not (error.status == 404 and lease):
                raise
            return 0.1  # another was quicker
        self._leads_until = started + _RENEW_DEADLINE
        return _RETRY_PERIOD

    def _time_left(self, spec: Json) -> float:
        if spec != self._observed_spec:
            if spec["holderIdentity"] != self._observed_spec.get("holderIdentity"):
                log.info("standing by; %s leads", spec["holderIdentity"])
            self._observed_spec, self._observed_at = spec, self._clock.now()
        return self._observed_at + _LEASE_SECONDS - self._clock.now()

    async def _claim(self, lease: Json | None, spec: Json) -> Json:
        now = micro_time()
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {"holderIdentity": self._identity, "leaseDurationSeconds": _LEASE_SECONDS, "renewTime": now}
        fresh = {"name": names.CONTROLLER_LEASE, "labels": {names.LEASE_LABEL: "controller"}}
        metadata = with_account(lease["metadata"] if lease else fresh, await self._cluster.service_account())
        body = {"metadata": metadata, "spec": spec}
        return await (
            self._cluster.replace(self._path, body) if lease else self._cluster.create(self._collection, body)
        )
