"""Counts the pods that the kubelet rejects for topology, and tells each what the zones had."""

from collections.abc import Iterator, Sequence

from nrt_operator.accounting.differences import available_figures
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.cluster.events import Event, pod_reference
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS, Pod
from nrt_operator.nrt.topology import Topology

_MOST_WAITING = 100


class Rejections:
    """Keeps each rejected pod until a reading can tell it what was available."""

    def __init__(self, metrics: AgentMetrics) -> None:
        self._metrics = metrics
        self.unreported: Sequence[Pod] = []
        for reason in TOPOLOGY_REJECTIONS:
            metrics.rejections.labels(reason)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Counts a pod that turns Failed. One first seen as Failed is left out, since the figures of then are gone."""
        if old and new and not old.finished and new.phase == "Failed" and new.reason in TOPOLOGY_REJECTIONS:
            self._metrics.rejections.labels(new.reason).inc()
            self.unreported = [*self.unreported[-_MOST_WAITING:], new]

    def events(self, known: Sequence[Pod], draft: Topology) -> Iterator[Event]:
        """An Event for each of `known`: pods rejected before the draft was read, which therefore hold nothing in it."""
        self.unreported = [pod for pod in self.unreported if pod not in known]
        for pod in known:
            message = (
                f"The kubelet of {draft.name} rejected the pod with {pod.reason} under policy {draft.policy}, "
                f"scope {draft.scope}. Available then: {available_figures(draft)}"
            )
            yield Event(pod_reference(pod), "TopologyRejected", message)
