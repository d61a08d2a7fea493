"""The controller's three watches: all objects, all Nodes, and the pods that have no node."""

from collections.abc import Callable
from functools import partial

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES, PODS, topologies
from nrt_operator.controller.records import NodeRecord, ObjectRecord, WaitingPod, node_record, waiting_pod
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.reflector import Reflector
from nrt_operator.settings.controller import ControllerSettings

_WHOLE_BODIES_PER_PAGE = 100
"""A real Node or pod is some 20 KB of JSON, and several times that once parsed."""


class ClusterInformers:
    """The controller's copy of the cluster. `on_state` is called when a watch fails or comes back."""

    def __init__(
        self,
        settings: ControllerSettings,
        cluster: Cluster,
        health: Health,
        on_state: Callable[[], None],
        on_object: Callable[[str, ObjectRecord | None, ObjectRecord | None], None],
        on_node: Callable[[str, NodeRecord | None, NodeRecord | None], None],
        on_pod: Callable[[str, WaitingPod | None, WaitingPod | None], None],
    ) -> None:
        taint = settings.startup_taint
        self.objects = Informer(topologies(names.VERSIONS[0]), ObjectRecord.of, on_object)
        self.nodes = Informer(NODES, lambda body: node_record(body, taint), on_node, metadata_only=not taint)
        self.pods = Informer(PODS, waiting_pod, on_pod, fields="spec.nodeName=,status.phase=Pending")
        self.pods.page_size = _WHOLE_BODIES_PER_PAGE
        if taint:
            self.nodes.page_size = _WHOLE_BODIES_PER_PAGE
        reflector = partial(Reflector, cluster, on_state=on_state, health=health)
        self.reflectors = [reflector(self.nodes), reflector(self.objects, discover=partial(served_topologies, cluster))]
        if settings.wake_scheduler:
            self.reflectors.append(reflector(self.pods))

    @property
    def live(self) -> bool:
        """Whether every informer is whole and being watched."""
        return all(reflector.live for reflector in self.reflectors)
