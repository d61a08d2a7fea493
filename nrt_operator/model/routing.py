"""Which pods are left to the scheduler that they name, whatever they pin."""

from nrt_operator.model.pod import Pod

DEFAULT_SCHEDULER = "default-scheduler"
ROUTING_LABEL = "nrt-operator.io/routing"
"""`disabled` on a namespace or a pod."""


def belongs_to_its_node(pod: Pod) -> bool:
    return pod.is_static or any(owner.kind == "DaemonSet" for owner in pod.owners)


def exemption(pod: Pod) -> str | None:
    """Why the pod itself is not routed, or None. The chart's match conditions say the same, and add the namespaces."""
    if belongs_to_its_node(pod):
        return "it belongs to its node"
    if pod.scheduler_name not in ("", DEFAULT_SCHEDULER):
        return f"it names the scheduler {pod.scheduler_name}"
    if pod.labels.get(ROUTING_LABEL) == "disabled":
        return f"it has the label {ROUTING_LABEL}=disabled"
    return None
