"""Signs that the inputs do not show the whole node."""

from collections.abc import Collection, Mapping

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.model.kubelet import Containers
from nrt_operator.model.pod import Pod, PodName


def unlisted_pods(inputs: Inputs) -> frozenset[PodName]:
    """Running by the API's word, and absent from the kubelet's."""
    running = (pod.key for pod in inputs.pods if pod.phase == "Running" and not pod.terminating)
    return frozenset(running).difference(inputs.kubelet.listed)


def disputed_pods(inputs: Inputs) -> frozenset[PodName]:
    """Those on which the API and the kubelet disagree, either way."""
    return unlisted_pods(inputs) | (inputs.kubelet.listed.keys() - {pod.key for pod in inputs.pods})


def arriving_pods(pods: Collection[Pod], listed: Mapping[PodName, Containers]) -> frozenset[str]:
    """The UIDs of Pending pods. None while a listed pod may be leaving, since only a new `List` shows it gone."""
    staying = {pod.key for pod in pods if not pod.terminating}
    if not staying.issuperset(listed):
        return frozenset()
    # `List` has no UIDs: what it shows under a new pod's name is a namesake's.
    pending = (pod for pod in pods if pod.phase == "Pending" and not any(listed.get(pod.key, {}).values()))
    return frozenset(pod.kubelet_uid for pod in pending)


def any_queued(inputs: Inputs) -> bool:
    """Whether a pod is bound to the node that the kubelet has not come to yet."""
    view = inputs.kubelet
    unlisted = (
        pod for pod in inputs.pods if pod.phase == "Pending" and not pod.terminating and pod.key not in view.listed
    )
    return any(all(pod.kubelet_uid not in file.pods for file in view.files.values()) for pod in unlisted)


def still_starting(inputs: Inputs) -> str | None:
    """Why a kubelet that has just started cannot be believed yet."""
    view = inputs.kubelet
    if view.config.exclusive_cpus and not view.allocatable.cpus:
        return "it offers no CPUs yet"
    if view.config.exclusive_memory and not view.allocatable.memory:
        return "it offers no memory yet"
    return "it does not list every running pod yet" if unlisted_pods(inputs) else None
