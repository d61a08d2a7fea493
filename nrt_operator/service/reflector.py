"""Keeps an informer up to date by list and watch, as client-go's reflector does.

It serves whatever follows a whole cluster. kopf spends a task and some two milliseconds on each event, which suits only
the few objects of one node.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer, version_of
from nrt_operator.cluster.kinds import Kind
from nrt_operator.errors import NrtError
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff

_GONE = 410
_BETWEEN_WATCHES = 1.0
_EVENTS_PER_TURN = 16
"""A burst is read from a buffer without waiting, and would keep every other task from running."""


class Reflector:
    """Lists, watches from there, and lists again after any failure, since etcd may have been restored meanwhile.

    `discover` gives the kind before each list, and raises while it is not served. `on_state` is called when `live` or
    `failure` changes. With `health`, the program is ready only while the reflector is live.
    """

    def __init__(
        self,
        cluster: Cluster,
        informer: Informer[Any],
        on_state: Callable[[], None] = lambda: None,
        *,
        health: Health | None = None,
        discover: Callable[[], Awaitable[Kind]] | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self._cluster, self._informer, self._on_state = cluster, informer, on_state
        self._health, self._discover, self._clock = health, discover, clock
        self._topic = f"watch on {informer.kind.plural}"
        self._retries = Backoff(0.5, 8)
        self._relist_asked = asyncio.Event()
        self._next_list = asyncio.Event()
        self._lists_awaited: list[asyncio.Event] = []
        self.has_synced = False
        """Whether a whole list has ever been applied."""
        self.live = False
        """Whether the informer is whole and being watched. A relist on request only delays events, and leaves it so."""
        self.failure: NrtError | None = None
        """Why it is not live, if a request failed."""
        self.version = 0
        """The informer has every change up to this resource version."""
        if health:
            health.wait(self._topic, f"the {informer.kind.plural} have not been listed yet")

    def request_relist(self) -> None:
        """Asks for a consistent list, without waiting for it."""
        self._relist_asked.set()

    async def relist(self) -> None:
        """Returns once the informer has all that was written before this call. It waits through outages."""
        self.request_relist()
        await self._next_list.wait()

    async def run(self) -> NoReturn:
        while True:
            listed = False
            try:
                await self._list()
                listed = True
                await self._watch_until_asked()
            except NrtError as error:
                self._informer.interrupted(self.version)
                # A watch expires in the normal course of things, but a list that does so is worth naming.
                expired = listed and isinstance(error, ApiError) and error.status == _GONE
                self._set_state(live=False, failure=None if expired else error)
                await self._clock.sleep(max(self._retries.delay(), getattr(error, "retry_after", 0)))

    async def _list(self) -> None:
        self._relist_asked.clear()
        # Those who ask from now on may have written after this list's version, so they wait for the next.
        self._lists_awaited.append(self._next_list)
        self._next_list = asyncio.Event()
        if self._discover:
            self._informer.switch_to(await self._discover())
        self.version = await self._informer.relist(self._cluster)
        self.has_synced = True
        while self._lists_awaited:
            self._lists_awaited.pop().set()

    async def _watch_until_asked(self) -> None:
        watching, asked = asyncio.create_task(self._watch()), asyncio.create_task(self._relist_asked.wait())
        try:
            await asyncio.wait([watching, asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            asked.cancel()
            await asyncio.wait([watching, asked])
        if not watching.cancelled():
            watching.result()

    async def _watch(self) -> NoReturn:
        while True:
            started = self._clock.now()
            await self._follow_one_stream()
            self._retries.reset()
            await self._clock.sleep(started + _BETWEEN_WATCHES - self._clock.now())
            # A watch from a version that the server has yet to reach is accepted, and says nothing.
            self._check_order(await self._cluster.current_version(self._informer.kind.path()))

    async def _follow_one_stream(self) -> None:
        informer, count = self._informer, 0
        events = self._cluster.watch(
            informer.kind.path(),
            str(self.version),
            fields=informer.fields,
            metadata_only=informer.metadata_only,
            on_open=lambda: self._set_state(live=True, failure=None),
        )
        async with aclosing(events):
            async for event in events:
                version = version_of(event["object"])
                if event["type"] != "BOOKMARK":
                    self._check_order(version)
                    informer.apply(event["object"], deleted=event["type"] == "DELETED")
                self.version = max(self.version, version)
                if (count := count + 1) % _EVENTS_PER_TURN == 0:
                    await asyncio.sleep(0)

    def _check_order(self, version: int) -> None:
        if version < self.version:
            raise ApiError("resource versions went back", _GONE)

    def _set_state(self, *, live: bool, failure: NrtError | None) -> None:
        changed = (live, str(failure)) != (self.live, str(self.failure))
        self.live, self.failure = live, failure
        if self._health and live:
            self._health.clear(self._topic)
        elif self._health and failure:
            self._health.fail(self._topic, failure)
        elif self._health:
            self._health.wait(self._topic, f"the {self._informer.kind.plural} are being listed again")
        if changed:
            self._on_state()
