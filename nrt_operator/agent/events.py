"""Posts Events in the background, so that none delays the object."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.events import Event, post_event
from nrt_operator.errors import NrtError
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import TokenBucket

MOST_QUEUED = 25


class EventQueue:
    """Posts Events at a limited rate and drops the excess, as when a workload keeps remaking a rejected pod."""

    def __init__(self, cluster: Cluster, health: Health, node_name: str) -> None:
        self._cluster, self._health = cluster, health
        self._source = {"component": "nrt-operator-agent", "host": node_name}
        self._queue: asyncio.Queue[Event] = asyncio.Queue(MOST_QUEUED)

    def post(self, event: Event) -> None:
        with suppress(asyncio.QueueFull):
            self._queue.put_nowait(event)

    async def run(self) -> NoReturn:
        bucket = TokenBucket(burst=MOST_QUEUED, interval=2)
        while True:
            event = await self._queue.get()
            await asyncio.sleep(bucket.wait())
            bucket.spend()
            try:
                await post_event(self._cluster, event, self._source)
            except NrtError as error:
                self._health.warn("Events", f"an Event was not posted: {error}")
            else:
                self._health.clear("Events")
