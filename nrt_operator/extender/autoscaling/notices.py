"""The Events that tell a waiting pod which nodes were asked for."""

import logging
from collections.abc import Mapping, Sequence

from prometheus_client import Counter

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.events import Event, post_event
from nrt_operator.nrt import names
from nrt_operator.scheduling.new_nodes import NewNodes, Pool
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import TokenBucket
from nrt_operator.text.printable import counted

log = logging.getLogger(__name__)


class Notices:
    """A pod gets one Event for each pool, and one if no node would help. Those past the rate come in a later pass."""

    def __init__(self, cluster: Cluster, clock: Clock, drops: Counter) -> None:
        self._cluster, self._drops = cluster, drops
        self._pace = TokenBucket(burst=50, interval=0.2, clock=clock)
        self._told: set[tuple[str, Pool | None]] = set()

    async def planned(self, pods: Sequence[PodInfo], plan: NewNodes, wanted: Mapping[Pool, int]) -> None:
        uids = {pod.uid for pod in pods}
        self._told = {each for each in self._told if each[0] in uids}
        for pod in pods:
            if (pod.uid, pool := plan.pools.get(pod.uid)) in self._told or self._pace.wait():
                continue
            if pool and wanted[pool]:
                message = f"Asked the node autoscaler for {counted(wanted[pool], 'node')} of {pool}."
                await self._post(Event(_reference(pod), "NodeRequested", message, str(pool), "Normal"))
            elif pod.uid in plan.reasons:
                message = f"No new node would help: {plan.reasons[pod.uid]}."
                await self._post(Event(_reference(pod), "NoNodeWouldHelp", message))
            else:
                continue
            self._told.add((pod.uid, pool))

    async def dropped(self, pod: PodInfo, pool: Pool, node: str) -> None:
        message = f"The node {node} does not take the pod, so no more nodes of {pool} are asked for it for an hour."
        log.info("%s: %s", pod.key, message)
        self._drops.inc()
        await self._post(Event(_reference(pod), "NodeKindDropped", message, node))

    async def _post(self, event: Event) -> None:
        self._pace.spend()
        await post_event(self._cluster, event, {"component": names.EXTENDER_MANAGER})


def _reference(pod: PodInfo) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
