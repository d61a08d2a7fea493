"""Signs that the inputs do not show the whole node."""

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.model.pod import PodName


def unlisted_pods(inputs: Inputs) -> frozenset[PodName]:
    """Running by the API's word, and absent from the kubelet's."""
    running = (pod.key for pod in inputs.pods if pod.phase == "Running" and not pod.terminating)
    return frozenset(running).difference(inputs.kubelet.listed)


def disputed_pods(inputs: Inputs) -> frozenset[PodName]:
    """Those on which the API and the kubelet disagree, either way."""
    return unlisted_pods(inputs) | (inputs.kubelet.listed.keys() - {pod.key for pod in inputs.pods})


def still_starting(inputs: Inputs) -> str | None:
    """Why a kubelet that has just started cannot be believed yet."""
    view = inputs.kubelet
    if view.config.exclusive_cpus and not view.allocatable.cpus:
        return "it offers no CPUs yet"
    if view.config.exclusive_memory and not view.allocatable.memory:
        return "it offers no memory yet"
    return "it does not list every running pod yet" if unlisted_pods(inputs) else None
