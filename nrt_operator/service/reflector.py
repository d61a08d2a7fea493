"""Keeps an informer up to date by list and watch, as client-go's reflector does.

It serves whatever follows a whole cluster. kopf spends a task and some two milliseconds on each event, which suits only
the few objects of one node.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer, version_of
from nrt_operator.cluster.kinds import Kind
from nrt_operator.errors import NrtError
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff

_GONE, _TOO_MANY_REQUESTS = 410, 429
_BETWEEN_WATCHES = 1.0
_LIVE_WHILE_THROTTLED = 10.0
_RESUME_WITHIN = 60.0
"""After a longer pause, etcd may have been restored and its resource versions may have caught up."""
_EVENTS_PER_TURN = 16
"""A burst is read from a buffer without waiting, and would keep every other task from running."""


class Reflector:
    """Lists, and watches from there.

    After a 429 the watch resumes. After any other failure it lists again, since etcd may have been restored meanwhile.
    That includes a refused connection, after which client-go resumes.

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
        self._current_at = 0.0
        """When a list or a watch last had the informer up to date."""
        self.has_synced = False
        """Whether a whole list has ever been applied."""
        self.live = False
        """Whether the informer is up to date. It stays true through a requested relist, and a brief pause after 429."""
        self.failure: NrtError | None = None
        """Why it is not live, if a request failed."""
        self.version = 0
        """The informer has every change up to this resource version."""
        if health:
            health.wait(self._topic, f"the {informer.kind.plural} have not been listed yet")

    def request_relist(self) -> None:
        """Asks for a consistent list, without waiting for it."""
        self._relist_asked.set()

    async def run(self) -> NoReturn:
        while True:
            listed = False
            try:
                await self._list()
                listed = True
                await self._watch_until_asked()
            except NrtError as error:
                # A watch expires in the normal course of things, but a list that expires is a failure.
                expired = listed and isinstance(error, ApiError) and error.status == _GONE
                self._set_state(live=False, failure=None if expired else error)
                await self._clock.sleep(max(self._retries.delay(), getattr(error, "retry_after", 0)))

    async def _list(self) -> None:
        self._relist_asked.clear()
        if self._discover:
            self._informer.switch_to(await self._discover())
        listed = await self._informer.relist(self._cluster, watched_to=self.version, trust_versions=self.live)
        self.version, self.has_synced, self._current_at = listed.version, True, self._clock.now()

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
        resuming = False
        while True:
            next_start = self._clock.now() + _BETWEEN_WATCHES
            try:
                if resuming:  # a watch from a version that the server has yet to reach is accepted, and says nothing
                    self._check_order(await self._cluster.current_version(self._informer.kind.path()))
                resuming = True
                await self._follow_one_stream()
            except ApiError as error:
                if error.status != _TOO_MANY_REQUESTS:
                    raise
                await self._wait_out_throttling(error)
            else:
                self._mark_current()
                await self._clock.sleep(next_start - self._clock.now())

    async def _wait_out_throttling(self, error: ApiError) -> None:
        delay = max(self._retries.delay(), error.retry_after)
        pause = self._clock.now() + delay - self._current_at
        if pause > _RESUME_WITHIN:
            raise error
        if pause > _LIVE_WHILE_THROTTLED:
            self._set_state(live=False, failure=error)
        await self._clock.sleep(delay)

    async def _follow_one_stream(self) -> None:
        informer, count, opened_at = self._informer, 0, math.inf

        def on_open() -> None:
            nonlocal opened_at
            opened_at = self._clock.now()
            self._set_state(live=True, failure=None)

        events = self._cluster.watch(
            informer.kind.path(),
            str(self.version),
            fields=informer.fields,
            metadata_only=informer.metadata_only,
            on_open=on_open,
        )
        try:
            async for event in events:
                version = version_of(event["object"])
                if event["type"] != "BOOKMARK":
                    self._check_order(version)
                    informer.apply(event["object"], deleted=event["type"] == "DELETED")
                self.version = max(self.version, version)
                if (count := count + 1) % _EVENTS_PER_TURN == 0:
                    await asyncio.sleep(0)
        finally:
            # A server may accept a watch and refuse it at once with an ERROR event, which is no progress.
            if self._clock.now() - opened_at >= _BETWEEN_WATCHES:
                self._mark_current()
            await events.aclose()

    def _mark_current(self) -> None:
        self._current_at = self._clock.now()
        self._retries.reset()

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
