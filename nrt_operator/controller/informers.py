"""The controller's three watches: all objects, all Nodes, and the pods that have no node."""

from collections.abc import Callable, Sequence
from typing import Any

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES, PODS, topologies
from nrt_operator.controller.records import NodeRecord, ObjectRecord, WaitingPod, node_record, waiting_pod
from nrt_operator.nrt import names
from nrt_operator.settings.controller import ControllerSettings

_WHOLE_BODIES_PER_PAGE = 100
"""A real Node or pod is some 20 KB of JSON, and several times that once parsed."""


class ClusterInformers:
    def __init__(
        self,
        settings: ControllerSettings,
        cluster: Cluster,
        on_object: Callable[[str, ObjectRecord | None, ObjectRecord | None], None],
        on_node: Callable[[str, NodeRecord | None, NodeRecord | None], None],
        on_pod: Callable[[str, WaitingPod | None, WaitingPod | None], None],
    ) -> None:
        self._cluster, self._watch_pods = cluster, settings.wake_scheduler
        taint = settings.startup_taint
        self.objects = Informer(topologies(names.VERSIONS[0]), ObjectRecord.of, on_object)
        self.nodes = Informer(NODES, lambda body: node_record(body, taint), on_node, metadata_only=not taint)
        self.pods = Informer(PODS, waiting_pod, on_pod, fields="spec.nodeName=,status.phase=Pending")
        self.nodes.often_modified = True
        self.pods.page_size = _WHOLE_BODIES_PER_PAGE
        if taint:
            self.nodes.page_size = _WHOLE_BODIES_PER_PAGE

    async def prepare(self) -> Sequence[Informer[Any]]:
        self.objects.switch_to(await served_topologies(self._cluster))
        return [self.nodes, self.objects, *([self.pods] if self._watch_pods else [])]
