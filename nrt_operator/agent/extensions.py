"""Runs the integrations that are switched on, so that none can delay or stop the core object."""

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NoReturn, TypeVar

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer
from nrt_operator.errors import NrtError
from nrt_operator.integrations.base import Host, Integration, NotReadyError
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.service.process import Shutdown
from nrt_operator.service.watches import Watches
from nrt_operator.settings.agent import AgentSettings

log = logging.getLogger(__name__)

INTEGRATIONS: dict[str, str] = {
    "dra": "dra.integration:Dra",
    "hints": "hints.integration:HintsIntegration",
    "extra_zones": "extra_zones.integration:ExtraZones",
    "koordinator": "koordinator.integration:Koordinator",
}
"""The setting that switches one on, to its `module:class` under `integrations`. They extend the draft in this order."""

LONGEST_HOLD = 30.0
"""How long the object keeps an integration's last published part while that integration is not ready."""
# An API server that is starting refuses everyone for a moment, and a watch tries again within 8 s.
_HOLD_WHEN_REFUSED = 10.0
T = TypeVar("T")


def switched_on(settings: AgentSettings) -> dict[str, type[Integration]]:
    """Imports the integrations that the settings switch on, and no others."""
    paths = {name: path.split(":") for name, path in INTEGRATIONS.items() if getattr(settings, name)}
    return {
        name: getattr(importlib.import_module(f"nrt_operator.integrations.{module}"), kind)
        for name, (module, kind) in paths.items()
    }


class _WatchHealth(Health):
    """Passes on the troubles of an integration's watches, which leave the agent ready."""

    def __init__(self, health: Health, failed: Callable[[str, object], None]) -> None:
        self._health, self._failed = health, failed

    def wait(self, topic: str, reason: str) -> None:
        pass

    def fail(self, topic: str, reason: object) -> None:
        self._failed(topic, reason)

    def clear(self, topic: str) -> None:
        self._health.clear(topic)


class Extension:
    """Runs one integration. Whatever that raises is logged, and the draft goes on without its part."""

    def __init__(
        self, name: str, kind: type[Integration], host: Callable[..., Host], health: Health, shutdown: Shutdown
    ) -> None:
        self._name, self._health, self._shutdown = name, health, shutdown
        self._watch_topic, self._call_topic = f"{name} watches", f"{name} calls"
        self._host = host(report=self._report)
        self._reported: Collection[str] = ()
        try:
            self._integration = kind(self._host)
        except Exception as error:
            self._integration = Integration(self._host)
            self._warn(f"{name} start", error)
        self._listed = type(self._integration).watches is Integration.watches
        self._hold_left, self._refused = LONGEST_HOLD, False
        self._waiting_at: float | None = None
        """When the integration was last found not ready, unless it has been ready since."""

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        try:
            extended = self._extend(inputs, ledger, live, draft)
        except Exception as error:
            self._warn(self._name, error)
            return draft
        self._health.clear(self._name)
        return extended

    def _extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        try:
            if not self._listed:
                raise NotReadyError
            extended = self._integration.extend(inputs, ledger, live, draft)
        except NotReadyError:
            return self._integration.hold(live, draft) if self._may_hold() and live else draft
        if self._waiting_at is not None:
            self._health.clear(self._call_topic)
        self._hold_left, self._refused, self._waiting_at = LONGEST_HOLD, False, None
        return extended

    def _may_hold(self) -> bool:
        now = time.monotonic()
        # A longer gap between readings is an outage of the agent's own, after which the integration needs its time.
        self._hold_left -= min(now - (self._waiting_at or now), self._host.settings.resync)
        self._waiting_at = now
        if self._hold_left <= 0 and not self._refused:
            raise NrtError(f"the API server has not given it what it needs within {LONGEST_HOLD:g}s")
        return self._hold_left > 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._retry(self._call_topic, self._integration.run))
            if not self._listed:
                changed, health = asyncio.Event(), _WatchHealth(self._health, self._failed)
                watches = Watches(
                    self._host.cluster, health, self._shutdown, self._informers, changed.set, self._watch_topic
                )
                tasks.create_task(self._retry(self._watch_topic, watches.run))
                tasks.create_task(self._retry(self._watch_topic, lambda: self._keep_listed(watches, changed)))
            await asyncio.Future()  # the agent stops when one of its loops ends

    async def _informers(self) -> Sequence[Informer[Any]]:
        return await self._retry(self._watch_topic, self._integration.watches)

    async def _keep_listed(self, watches: Watches, changed: asyncio.Event) -> NoReturn:
        while True:
            changed.clear()
            self._listed = False
            if watches.live:
                await watches.refresh()
                self._listed = True
                self._health.clear(self._watch_topic)
                self._host.wake(self._watch_topic)
            await changed.wait()

    async def _retry(self, topic: str, attempt: Callable[[], Awaitable[T]]) -> T:
        retries = Backoff(0.5, 60)
        while True:
            started = time.monotonic()
            try:
                return await attempt()
            except Exception as error:
                self._failed(topic, error)
            if time.monotonic() - started > 60:
                retries.reset()
            await asyncio.sleep(retries.delay())

    def _failed(self, topic: str, error: object) -> None:
        if isinstance(error, ApiError) and (error.status in (0, 401, 429) or error.status >= 500):
            self._health.warn(topic, error)  # in the agent's own words, so that one outage is one message
            return
        self._warn(topic, error)
        if not self._refused:
            self._refused = True
            self._hold_left = min(self._hold_left, _HOLD_WHEN_REFUSED if topic == self._watch_topic else 0)
            self._host.wake(topic)

    def _warn(self, topic: str, error: object) -> None:
        cause = error if isinstance(error, NrtError) else repr(error)
        self._health.warn(topic, f"publishing without the {self._name} integration: {cause}")

    def _report(self, messages: Collection[str]) -> None:
        for message in dict.fromkeys(messages):
            if message not in self._reported:
                log.warning("%s", message)
        self._reported = frozenset(messages)
