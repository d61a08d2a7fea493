"""Runs the integrations that are switched on, so that none can delay or stop the core object."""

import asyncio
import importlib
import logging
from collections.abc import Callable, Collection
from typing import NoReturn

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.integrations.seam import Host, Integration
from nrt_operator.model.errors import NrtError
from nrt_operator.model.schema import Json
from nrt_operator.model.topology import Topology
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.service.process import Lifetime
from nrt_operator.service.watches import Watches
from nrt_operator.settings.agent import AgentSettings

log = logging.getLogger(__name__)

INTEGRATIONS: dict[str, str] = {}
"""The setting that switches one on, to its `module:class` under `integrations`. They extend the draft in this order."""


def switched_on(settings: AgentSettings) -> dict[str, type[Integration]]:
    """Only these are imported."""
    paths = {name: path.split(":") for name, path in INTEGRATIONS.items() if getattr(settings, name)}
    return {
        name: getattr(importlib.import_module(f"nrt_operator.integrations.{module}"), kind)
        for name, (module, kind) in paths.items()
    }


class _Warnings(Health):
    """An integration's troubles, which leave the agent ready."""

    def __init__(self, health: Health) -> None:
        self._health = health

    def wait(self, topic: str, reason: str) -> None:
        pass

    def fail(self, topic: str, reason: object) -> None:
        self._health.warn(topic, reason)

    def clear(self, topic: str) -> None:
        self._health.clear(topic)


class Extension:
    def __init__(
        self, name: str, kind: type[Integration], host: Callable[..., Host], health: Health, lifetime: Lifetime
    ) -> None:
        self._name, self._health = name, health
        self._host = host(report=self._report)
        self._integration = kind(self._host)
        self._reported: Collection[str] = ()
        self._changed = asyncio.Event()
        self._listed = kind.watches is Integration.watches
        prepare, topic = self._integration.watches, f"{name} watches"
        self._watches = Watches(self._host.cluster, _Warnings(health), lifetime, prepare, self._changed.set, topic)

    def extend(self, inputs: Inputs, ledger: Ledger, live: Json | None, draft: Topology) -> Topology:
        if not self._listed:
            return draft
        try:
            draft = self._integration.extend(inputs, ledger, live, draft)
        except Exception as error:
            self._failed(self._name, error)
        else:
            self._health.clear(self._name)
        return draft

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_running())
            if not self._listed:
                tasks.create_task(self._watches.run())
            await self._keep_listed()

    async def _keep_running(self) -> None:
        retries = Backoff(1, 60)
        while True:
            try:
                return await self._integration.run()
            except Exception as error:
                self._failed(f"{self._name} calls", error)
            await asyncio.sleep(retries.delay())

    async def _keep_listed(self) -> NoReturn:
        retries = Backoff(0.2, 8)
        while True:
            await self._changed.wait()
            self._changed.clear()
            if not self._watches.live:
                continue
            try:
                await self._watches.refresh()
            except NrtError as error:
                self._failed(f"{self._name} watches", error)
                await asyncio.sleep(retries.delay())
                self._changed.set()
            else:
                retries.reset()
                self._listed = True
                self._health.clear(f"{self._name} watches")
                self._host.wake(f"{self._name} watches")

    def _failed(self, topic: str, error: Exception) -> None:
        cause = error if isinstance(error, NrtError) else repr(error)
        self._health.warn(topic, f"the {self._name} integration fails, so the object may lack its part: {cause}")

    def _report(self, messages: Collection[str]) -> None:
        for message in messages:
            if message not in self._reported:
                log.warning("%s", message)
        self._reported = frozenset(messages)
