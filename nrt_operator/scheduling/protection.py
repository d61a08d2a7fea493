"""Which nodes our scheduler keeps a pod from, when it cannot tell what their kubelet will do."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from nrt_operator.admission.verdict import Verdict
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import NodeTraits
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.settings.extender import ExtenderSettings
from nrt_operator.text.selector import Selector


class Protection(NamedTuple):
    """The extender's `--numa-nodes` and `--when-unknown`."""

    numa_nodes: Sequence[Selector] = (Selector(),)
    allows_unknown: bool = False

    @classmethod
    def of(cls, settings: ExtenderSettings) -> Self:
        return cls(settings.numa_node_selectors, settings.when_unknown == "allow")

    def needs_object(self, traits: NodeTraits | None) -> bool:
        """A node whose labels are not known is protected."""
        return traits is None or any(selector.matches(traits.labels) for selector in self.numa_nodes)

    def lets_go(self, pod: PodInfo, node: NodeInfo, verdict: Verdict) -> bool:
        """Whether the pod may go to a node that has given this verdict."""
        if verdict.certain or pod.must_align:
            return verdict.admitted
        return self.allows_unknown or self.is_exempt(pod, node)

    def is_exempt(self, pod: PodInfo, node: NodeInfo) -> bool:
        """Whether the pod may go to the node under either setting, even if the verdict cannot be told."""
        if pod.must_align:
            return False
        # A DaemonSet's pod has no other node, and the agent may need it to start, as it does the network plugin.
        return pod.owner_kind == "DaemonSet" or not (node.report.can_reject and self.needs_object(node.traits))
