"""The agent's Lease: it shows that the object is up to date, and decides between two agents on one node."""

import asyncio
import math
import random
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import LEASES
from nrt_operator.cluster.leases import micro_time, new_identity, release_lease, with_account
from nrt_operator.errors import NrtError
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff

_STANDBY_POLL = 2.0


class Heartbeat:
    """Renews the Lease while the agent keeps confirming its object.

    A new agent takes the Lease over. The one that held it stands by until it is released or runs out.
    """

    def __init__(
        self, cluster: Cluster, health: Health, namespace: str, node_name: str, period: float, clock: Clock
    ) -> None:
        self._clock = clock
        self._cluster, self._health, self._period = cluster, health, period
        self.namespace = namespace
        self._collection, self._path = LEASES.path(namespace=namespace), LEASES.path(node_name, namespace)
        self._identity = new_identity()
        self._lease: Json | None = None
        self._seen_at = 0.0
        self._has_held = False
        self._confirmed: Node | None = None
        """The Node whose object was last confirmed up to date, or None."""
        self._confirmed_at = 0.0
        self._owner_uid = ""
        self._wake = asyncio.Event()
        self._due = 0.0

    def confirm(self, node: Node | None) -> None:
        """Says that this Node's object is up to date, or with None that it is not."""
        if node and node.uid != self._owner_uid:  # the old Node's Lease goes with it
            self._owner_uid, self._due = node.uid, 0
        self._confirmed, self._confirmed_at = node, self._clock.now()
        if node and self._clock.now() >= self._due:
            self._wake.set()

    @property
    def successor(self) -> str | None:
        """The newer agent that has taken over, while it lives."""
        spec = self._lease.get("spec", {}) if self._lease and self._has_held else {}
        expired = self._clock.now() > self._seen_at + 2 * spec.get("leaseDurationSeconds", 0)
        holder: str | None = spec.get("holderIdentity")
        return None if expired or holder == self._identity else holder

    async def read_lease(self) -> None:
        """Reads the Lease, to learn whether another agent has taken it."""
        lease = await self._cluster.get(self._path)
        if lease != self._lease:
            self._lease, self._seen_at = lease, self._clock.now()
        if self.successor:
            self._due = min(self._due, self._clock.now() + _STANDBY_POLL)
            self._wake.set()

    async def run(self) -> NoReturn:
        retries = Backoff(1, 15)
        while True:
            wait = self._due - self._clock.now()
            await self._clock.wait_for(self._wake, wait if wait > 0 else _STANDBY_POLL)
            self._wake.clear()
            if self._clock.now() < self._due:
                continue
            if self._clock.now() > self._confirmed_at + self._period:
                self._confirmed = None
            if not (self._confirmed or self.successor):
                continue
            try:
                await self._renew_or_stand_by()
            except NrtError as error:
                self._health.fail("Lease", error)
                self._due = self._clock.now() + retries.delay()
            else:
                self._health.clear("Lease")
                retries.reset()

    async def release(self) -> None:
        """Lets an agent that stands by go on. The renewal time stays, so this does not put off staleness."""
        if self._owner_uid:  # else it has never tried to take it
            await release_lease(self._cluster, self._path, self._identity)

    async def _renew_or_stand_by(self) -> None:
        if self.successor:
            self._due = self._clock.now() + _STANDBY_POLL
            await self.read_lease()
        elif self._confirmed:
            try:
                await self._renew(self._confirmed)
            except ApiError as error:
                if error.status != 409 and not (error.status == 404 and self._lease):
                    raise
                await self.read_lease()  # it was made, changed or removed by another
                if self._confirmed and not self.successor:
                    await self._renew(self._confirmed)

    async def _renew(self, node: Node) -> None:
        metadata: Json = self._lease["metadata"] if self._lease else {"name": node.name}
        labels = metadata.get("labels", {}) | {names.LEASE_LABEL: "agent"}
        metadata = with_account(metadata, await self._cluster.service_account())
        body = {
            "metadata": metadata | {"labels": labels, "ownerReferences": [node.owner_reference]},
            "spec": {
                "holderIdentity": self._identity,
                "leaseDurationSeconds": math.ceil(self._period),
                "renewTime": micro_time(),
            },
        }
        if self._lease:
            self._lease = await self._cluster.replace(self._path, body)
        else:
            self._lease = await self._create(body)
        self._has_held, self._confirmed = True, None
        self._due = self._clock.now() + self._period * random.uniform(0.9, 1)

    async def _create(self, body: Json) -> Json:
        try:
            return await self._cluster.create(self._collection, body)
        except ApiError as error:
            if error.status != 404:
                raise
            raise NrtError(
                f"the namespace {self.namespace} does not exist, so the agent can keep no Lease",
                "create it, or correct --namespace",
            ) from None
