"""The agent's three watches, each limited to its node by the server: the pods, the Node and the object."""

import logging
from collections.abc import Callable

from nrt_operator.cluster.informer import Informer, key_of
from nrt_operator.cluster.kinds import NODES, PODS, field_equals, topologies
from nrt_operator.errors import InputError, NrtError
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names

log = logging.getLogger(__name__)


def parse_pod(body: Json) -> Pod:
    """Parses a pod. One with an unreadable request, such as 1e200, is kept for its ids and the fingerprint."""
    try:
        return Pod.parse(body, f"pod {key_of(body)}")
    except InputError as error:
        log.warning("leaving out of nodeFree the requests of %s", error)
        status = {key: value for key, value in body.get("status", {}).items() if key in ("phase", "startTime")}
        return Pod.parse({"metadata": body["metadata"], "spec": {"containers": []}, "status": status}, key_of(body))


class NodeInformers:
    """Calls `mark` with the cause of each change, and `on_pod` with a changed pod's old and new state."""

    def __init__(
        self, node_name: str, mark: Callable[[str], None], on_pod: Callable[[Pod | None, Pod | None], None]
    ) -> None:
        self._node_name = node_name
        self._mark, self._on_pod = mark, on_pod
        self.written: Json | None = None
        """The object as our last write left it."""
        self.writing = False
        by_name = field_equals("metadata.name", node_name)
        self.pods = Informer(PODS, parse_pod, self._pod_changed, fields=field_equals("spec.nodeName", node_name))
        self.nodes = Informer(NODES, lambda body: Node.parse(body, "the Node"), lambda *_: mark("Node"), fields=by_name)
        self.objects: Informer[Json] = Informer(
            topologies(names.VERSIONS[0]), dict, self._object_changed, fields=by_name
        )

    @property
    def node(self) -> Node:
        if self._node_name not in self.nodes.items:
            raise NrtError(f"the cluster has no Node {self._node_name}", "wait for its kubelet, or correct --node-name")
        return self.nodes.items[self._node_name]

    @property
    def live_object(self) -> Json | None:
        return self.objects.items.get(self._node_name)

    def _pod_changed(self, key: str, old: Pod | None, new: Pod | None) -> None:
        self._on_pod(old, new)
        if old is None or new is None:
            self._mark(f"pod {key} {'added' if old is None else 'deleted'}")
        else:
            self._mark(f"pod {key} {'terminating' if new.terminating and not new.finished else new.phase}")

    def _object_changed(self, _key: str, _old: Json | None, new: Json | None) -> None:
        if not self.writing:  # the watch may echo a write before its answer comes
            self._mark("object changed" if new else "object deleted")
