"""Keeps the API server trusting the certificate that this replica serves."""

import os
import socket
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn
from urllib.parse import urlsplit

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import MUTATING_WEBHOOKS
from nrt_operator.errors import NrtError
from nrt_operator.extender.routing.certificates import LIFETIME, Identity, bundle_with, new_identity
from nrt_operator.model.schema import Json
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health

_POLL = 5.0
_OVERLAP = 60.0
"""A renewed certificate is in the bundle for this long before it is served, so that every API server knows it."""
_TOPIC = "routing"


class Trust:
    """`name` is that of the MutatingWebhookConfiguration, whose first webhook is ours."""

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        health: Health,
        clock: Clock,
        today: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._cluster, self._path = cluster, MUTATING_WEBHOOKS.path(name)
        self._health, self._clock, self._today = health, clock, today
        self._replica = socket.gethostname()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.serving: Identity | None = None
        self._next: Identity | None = None
        self._next_from: float | None = None
        self.is_trusted = False
        health.wait(_TOPIC, "the webhook's certificate has not been published yet")

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._reconcile()
            except NrtError as error:
                if isinstance(error, ApiError) and error.status == 409:  # another replica has added its own
                    continue
                self._health.warn(_TOPIC, f"pods may not be routed: {error}")  # they are still scheduled
            else:
                self._health.clear(_TOPIC)
            await self._clock.sleep(_POLL)

    async def _reconcile(self) -> None:
        body = await self._cluster.get(self._path)
        if not (body and body.get("webhooks")):
            self.is_trusted = False
            raise NrtError(f"there is no webhook at {self._path}", "upgrade the chart, or drop --routing-webhook")
        client, now = body["webhooks"][0]["clientConfig"], self._today()
        self._renew(_host(client), now)
        own = [each.certificate for each in (self.serving, self._next) if each]
        if bundle := bundle_with(client.get("caBundle", ""), own, now):
            self.is_trusted = self.is_trusted and self._next is not None
            patch = {"name": body["webhooks"][0]["name"], "clientConfig": {"caBundle": bundle}}
            version = {"resourceVersion": body["metadata"]["resourceVersion"]}
            await self._cluster.merge_by_key(self._path, {"metadata": version, "webhooks": [patch]})
            self._next_from = None
        self.is_trusted = True
        if self._next:
            self._next_from = self._next_from or self._clock.now() + _OVERLAP
            if self._clock.now() >= self._next_from:
                self._serve(self._next)

    def _renew(self, host: str, now: datetime) -> None:
        left = self.serving.certificate.not_valid_after_utc - now if self.serving else None
        if not (self.serving and left and self.serving.host == host and left.total_seconds() > 0):
            self._serve(new_identity(host, self._replica, now))
        elif left < LIFETIME / 2 and not self._next:
            self._next = new_identity(host, self._replica, now)

    def _serve(self, identity: Identity) -> None:
        """`ssl` reads a key only from a file, and ours must stay in memory."""
        with open(os.memfd_create("certificate"), "wb", buffering=0) as file:  # noqa: PTH123
            file.write(identity.pem)
            self.context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        self.serving, self._next, self._next_from = identity, None, None


def _host(client: Json) -> str:
    if service := client.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(client["url"]).hostname)
