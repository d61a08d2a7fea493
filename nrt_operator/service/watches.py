"""Runs kopf to keep the agent's informers current, and runs it again whenever one of its watchers dies.

This is the only module that uses kopf. It goes past kopf's documented interface in one way: it calls `spawn_tasks`
and stops the tasks itself. tests/service/test_watches.py fails if that changes, and pyproject.toml bounds the version.
"""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast
from weakref import WeakSet

import aiohttp
import kopf

from nrt_operator.cluster.client import PAGE_SIZE, Cluster
from nrt_operator.cluster.errors import no_answer, refusal
from nrt_operator.cluster.informer import Informer
from nrt_operator.errors import NrtError
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff, TokenBucket
from nrt_operator.service.process import Shutdown

log = logging.getLogger(__name__)

_LONGEST_DELAY = 8.0
_STOP_WITHIN = 3.0
_IDLE_AFTER_DISCOVERY = 3.0


@dataclass
class _WatchState:
    """What is known of one informer's watch. It outlasts each run of kopf."""

    is_open: bool = False
    failure: NrtError | None = None
    needs_list: bool = True
    interrupted_at: int | None = None
    """The resource version at which the watch broke off, if it has since the last list."""
    disputed: Collection[str] = ()
    """The keys of the objects about which another source disagrees with the informer."""


class Watches:
    """Keeps informers up to date through kopf. Like a `Reflector`, it has `run`, `live` and `request_relist`.

    `prepare` gives the informers for each run of kopf; it raises while, say, their CRD is missing. `on_state` is called
    when an informer needs a list, or its watch has failed or come back.
    """

    def __init__(
        self,
        cluster: Cluster,
        health: Health,
        shutdown: Shutdown,
        prepare: Callable[[], Awaitable[Sequence[Informer[Any]]]],
        on_state: Callable[[], None],
        topic: str = "watches",
    ) -> None:
        self._cluster, self._health, self._shutdown = cluster, health, shutdown
        self._prepare, self._on_state, self._topic = prepare, on_state, topic
        self._informers: Sequence[Informer[Any]] = ()
        self._states: defaultdict[Informer[Any], _WatchState] = defaultdict(_WatchState)
        self._backoff = Backoff(0.5, _LONGEST_DELAY)
        self._restart = asyncio.Event()
        self._restarts = TokenBucket(burst=3, interval=60)  # the watches of an overloaded API server lag too
        self._logged_in = self._closing = False
        self._requesters: WeakSet[asyncio.Task[Any]] = WeakSet()
        """kopf's tasks that have made a request. When one watcher dies, kopf leaves the others for us to stop."""
        self._undiscovered: set[Informer[Any] | None] = set()
        self._unanswered = self._answered = 0

    @property
    def live(self) -> bool:
        """Whether every informer is being watched."""
        return bool(self._informers) and all(self._states[informer].is_open for informer in self._informers)

    def request_relist(self, informer: Informer[Any], disputed: Collection[str] = ()) -> None:
        """Has the next `refresh` list this informer. Another source disagrees with it about the keys in `disputed`."""
        state = self._states[informer]
        state.needs_list, state.disputed = True, disputed or state.disputed

    async def refresh(self) -> None:
        """Makes the lists that are due. Call it while `live`, before trusting the informers."""
        for informer in self._informers:
            if self._states[informer].needs_list and await self._relist(informer) and not self._restarts.wait():
                # What cut one connection has likely cut the others, and kopf would wait for over a minute.
                log.warning("the watch on %s has gone silent; starting the watches again", informer.kind.plural)
                self._restarts.spend()
                self.restart()

    async def _relist(self, informer: Informer[Any]) -> bool:
        """Lists, and returns whether that shows the watch to be broken."""
        state = self._states[informer]
        disputed, interrupted_at = {key: informer.items.get(key) for key in state.disputed}, state.interrupted_at
        state.needs_list, state.interrupted_at = False, None
        try:
            listed = await informer.relist(
                self._cluster, watched_to=interrupted_at or 0, trust_versions=interrupted_at is None
            )
        except BaseException:
            self._interrupted(informer, interrupted_at or 0)
            raise
        state.disputed = ()
        corrected = any(informer.items.get(key) != old for key, old in disputed.items())
        return listed.went_back or (corrected and not listed.saw_events)

    def _interrupted(self, informer: Informer[Any], version: int) -> None:
        state = self._states[informer]
        state.needs_list, state.interrupted_at = True, max(state.interrupted_at or 0, version)

    def restart(self) -> None:
        """Stops kopf and runs it again."""
        self._restart.set()

    async def run(self) -> NoReturn:
        self._health.wait(self._topic, "the watches are starting")
        while True:
            try:
                self._informers = await self._prepare()
            except NrtError as error:
                self._health.fail(self._topic, error)
            else:
                await asyncio.create_task(self._run_kopf())  # in a task, so that kopf's context variables end with it
                self._health.wait(self._topic, "the watches are starting again")
                for state in self._states.values():
                    state.is_open, state.failure = False, None
                self._on_state()
            await asyncio.sleep(self._backoff.delay())

    async def _run_kopf(self) -> None:
        # `kopf.operator` is this plus a shutdown that waits 5 s for every task in the process, ours included.
        self._logged_in = self._closing = False
        self._restart.clear()
        self._undiscovered = set(self._informers)
        tasks = await kopf.spawn_tasks(
            registry=self._registry(),
            settings=self._settings(),
            identity=cast("Any", "nrt-operator"),  # the default costs a DNS look-up
            clusterwide=True,
            standalone=True,
        )
        self._shutdown.catch_signals()
        tasks = [*tasks, asyncio.create_task(self._restart.wait()), asyncio.create_task(self._missed_in_discovery())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._closing = True
            await _stop({*tasks, *self._requesters})

    async def _missed_in_discovery(self) -> None:
        """Returns when kopf's discovery has missed a kind. kopf looks only once, and an API server may lag."""
        while self._undiscovered:
            answered = self._answered
            await asyncio.sleep(_IDLE_AFTER_DISCOVERY)
            if self._undiscovered and not self._unanswered and answered == self._answered:
                return
        await asyncio.Future()

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for informer in self._informers:
            kind = informer.kind
            kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, param=informer, registry=registry)(
                _store
            )
        return registry

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.watching.chunk_size = PAGE_SIZE
        settings.watching.reconnect_backoff = random.uniform(0.1, 1)
        settings.queueing.idle_timeout = 0.1
        settings.networking.request_timeout = 30
        settings.networking.connect_timeout = 10
        settings.process.ultimate_exiting_timeout = None
        retries = Backoff(0.5, _LONGEST_DELAY)
        settings.networking.error_backoffs = [retries.delay() for _ in range(12)]
        for informer in self._informers:
            kind = informer.kind.group, informer.kind.version, informer.kind.plural
            if informer.fields:
                settings.watching.field_selectors[kind] = informer.fields
        return settings

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        if self._logged_in:  # kopf comes back at once after each 401
            await asyncio.sleep(self._backoff.delay())
            try:
                await self._cluster.renew_token()
            except NrtError as error:
                self._health.fail(self._topic, error)
        self._logged_in = True
        session = self._cluster.open_session(self._observe)
        return kopf.AiohttpSession(server=self._cluster.server, aiohttp_session=session)

    async def _observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """Learns of kopf's failures and lists from its requests, since kopf has no hook for either."""
        informer = next(
            (informer for informer in self._informers if request.url.path.endswith(informer.kind.path())), None
        )
        watching = "watch" in request.url.query
        if task := asyncio.current_task():
            self._requesters.add(task)
        self._undiscovered.discard(informer)
        self._unanswered += 1
        try:
            response = await send(request)
            if informer and watching and response.ok:
                await self._check_resumed_watch(informer, request.url.query.get("resourceVersion"))
        except (aiohttp.ClientError, TimeoutError) as error:
            if not (self._closing or self._shutdown.stopping):  # kopf closes its session under its own requests
                self._record(informer, no_answer(self._cluster.server, error))
            raise
        finally:
            self._unanswered -= 1
            self._answered += 1
        if informer and response.status == 404:
            self.restart()  # `prepare` will say what is missing
        elif response.status >= 300 and response.status not in (404, 410):
            self._record(informer, refusal(response.status, await response.read(), response.headers))
        elif informer and watching:
            self._record(informer, None)
        elif informer:
            self.request_relist(informer)
            self._states[informer].is_open = False
        return response

    async def _check_resumed_watch(self, informer: Informer[Any], version: str | None) -> None:
        """Asks for a list if etcd may have been restored. The server would accept the watch, and send nothing."""
        state = self._states[informer]
        is_in_doubt = state.failure is not None
        if state.is_open and version:
            try:
                is_in_doubt = await self._cluster.current_version(informer.kind.path()) < int(version)
            except NrtError:
                is_in_doubt = True
        if is_in_doubt:
            self._interrupted(informer, int(version or 0))
            self._on_state()

    def _record(self, informer: Informer[Any] | None, failure: NrtError | None) -> None:
        was_live = self.live
        if informer:
            state = self._states[informer]
            state.is_open, state.failure = failure is None, failure
        if first := next(filter(None, (self._states[each].failure for each in self._informers)), failure):
            self._health.fail(self._topic, first)
        elif self.live:
            self._health.clear(self._topic)
            self._backoff.reset()
        if self.live != was_live:
            self._on_state()


async def _store(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
    """Applies an event. It returns nothing, since kopf would patch a result into the object."""
    if event["type"] is not None:  # the informer's own list covers what kopf lists
        param.apply(event["object"], deleted=event["type"] == "DELETED")


async def _stop(tasks: Collection["asyncio.Task[Any]"]) -> None:
    """Cancels kopf's tasks. kopf can hang in its orderly shutdown, which a second cancellation makes it skip."""
    for _ in range(3):
        for task in tasks:
            task.cancel()
        _, hung = await asyncio.wait(tasks, timeout=_STOP_WITHIN)
        if not hung:
            break
    else:
        raise NrtError("kopf hangs while it stops; exiting, so that the process is started anew")
    for task in tasks:
        if not task.cancelled() and (error := task.exception()):
            log.debug("kopf ended: %r", error)
