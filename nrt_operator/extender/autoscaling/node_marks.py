"""Writes our label and annotations to Nodes."""

from collections.abc import Callable

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import NODES
from nrt_operator.extender.cache import Cache
from nrt_operator.model.schema import Json
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import TokenBucket


class NodeMarks:
    """`is_leading` is asked before each write."""

    def __init__(self, cluster: Cluster, cache: Cache, clock: Clock, is_leading: Callable[[], bool]) -> None:
        self._cluster, self._cache, self._clock, self._is_leading = cluster, cache, clock, is_leading
        self._pace = TokenBucket(burst=100, interval=0.02, clock=clock)

    async def write(self, name: str, metadata: Callable[[], Json]) -> None:
        """Raises ApiError, also if the Node has changed, since an annotation may then be someone else's."""
        await self._clock.sleep(self._pace.wait())
        if name not in self._cache.nodes.items or not any((patch := metadata()).values()):
            return
        if not self._is_leading():
            raise ApiError("the scheduler beside this extender no longer leads", 409)
        self._pace.spend()
        version = {"resourceVersion": str(self._cache.nodes.version(name))} if patch.get("annotations") else {}
        self._cache.nodes.apply(await self._cluster.patch(NODES.path(name), {"metadata": patch | version}))
