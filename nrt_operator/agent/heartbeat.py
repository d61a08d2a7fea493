"""The agent's Lease: renewed while the object is true, and the tiebreak when two agents share a node."""

import asyncio
import math
import random
import time
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import LEASES
from nrt_operator.cluster.leases import micro_time, new_identity, release_lease
from nrt_operator.errors import NrtError
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff, wait_for_event

_STANDBY_POLL = 2.0


class Heartbeat:
    """A new agent takes the Lease. The one that held it stands by until it is released or runs out."""

    def __init__(self, cluster: Cluster, health: Health, namespace: str, node_name: str, period: float) -> None:
        self._cluster, self._health, self._period = cluster, health, period
        self._collection, self._path = LEASES.path(namespace=namespace), LEASES.path(node_name, namespace)
        self._identity = new_identity()
        self._lease: Json | None = None
        self._seen_at = 0.0
        self._has_held = False
        self._true_on: Node | None = None
        self._owner_uid = ""
        self._wake = asyncio.Event()
        self._due = 0.0

    def object_is_true(self, node: Node | None) -> None:
        """None when it is not."""
        if node and node.uid != self._owner_uid:  # the old Node's Lease goes with it
            self._owner_uid, self._due = node.uid, 0
        self._true_on = node
        if node and time.monotonic() >= self._due:
            self._wake.set()

    @property
    def successor(self) -> str | None:
        """The newer agent that has taken over, while it lives."""
        spec = self._lease.get("spec", {}) if self._lease and self._has_held else {}
        expired = time.monotonic() > self._seen_at + 2 * spec.get("leaseDurationSeconds", 0)
        holder: str | None = spec.get("holderIdentity")
        return None if expired or holder == self._identity else holder

    async def look(self) -> None:
        lease = await self._cluster.get(self._path)
        if lease != self._lease:
            self._lease, self._seen_at = lease, time.monotonic()
        if self.successor:
            self._due = min(self._due, time.monotonic() + _STANDBY_POLL)
            self._wake.set()

    async def run(self) -> NoReturn:
        retries = Backoff(1, 15)
        while True:
            wait = self._due - time.monotonic()
            await wait_for_event(self._wake, wait if wait > 0 else _STANDBY_POLL)
            self._wake.clear()
            if time.monotonic() < self._due:
                continue
            try:
                await self._beat()
            except NrtError as error:
                self._health.fail("Lease", error)
                self._due = time.monotonic() + retries.delay()
            else:
                self._health.clear("Lease")
                retries.reset()

    async def release(self) -> None:
        """Lets an agent that stands by go on. The renewal time stays, so this does not put off staleness."""
        if self._owner_uid:  # else it has never tried to take it
            await release_lease(self._cluster, self._path, self._identity)

    async def _beat(self) -> None:
        if self.successor:
            self._due = time.monotonic() + _STANDBY_POLL
            await self.look()
        elif self._true_on:
            try:
                await self._renew(self._true_on)
            except ApiError as error:
                if error.status != 409 and not (error.status == 404 and self._lease):
                    raise
                await self.look()  # it was made, changed or removed by another
                if self._true_on and not self.successor:
                    await self._renew(self._true_on)

    async def _renew(self, node: Node) -> None:
        metadata: Json = self._lease["metadata"] if self._lease else {"name": node.name}
        labels = metadata.get("labels", {}) | {names.LEASE_LABEL: "agent"}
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
            self._lease = await self._cluster.create(self._collection, body)
        self._has_held = True
        self._due = time.monotonic() + self._period * random.uniform(0.9, 1)
