"""What admission webhooks will add to a pod, as far as its metadata shows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pydantic_core import from_json

from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json, metadata_of

_NETWORKS = "k8s.v1.cni.cncf.io/networks"
_SIDECAR_SWITCHES = ("/inject", "/agent-inject", "/enabled")
"""How the keys end by which Istio, Linkerd, Vault and Dapr are asked for a sidecar."""


def network_resources(documents: Iterable[Json]) -> dict[str, str]:
    """By the name of each NetworkAttachmentDefinition, the resource of which an attachment takes one."""
    found = {}
    for metadata in (metadata_of(body) for body in documents if body.get("kind") == "NetworkAttachmentDefinition"):
        annotations = metadata.get("annotations")
        if isinstance(annotations, dict) and (resource := annotations.get("k8s.v1.cni.cncf.io/resourceName")):
            found[str(metadata.get("name"))] = str(resource)
    return found


def missing_devices(pod: Pod, resources: Mapping[str, str]) -> dict[str, int]:
    """The devices that the pod's networks take, and that it does not request itself."""
    needed = Counter(resources[name] for name in _networks(pod) if name in resources)
    return {name: count for name, count in needed.items() if pod.total_requests.get(name, 0) < count}


def unjudged_injections(pod: Pod, resources: Mapping[str, str]) -> list[str]:
    switches = {**pod.labels, **pod.annotations}.items()
    injected = {
        "devices that are injected for its Multus networks": set(_networks(pod)) - resources.keys(),
        "injected sidecars": any(
            key.endswith(_SIDECAR_SWITCHES) and value in ("true", "enabled") for key, value in switches
        ),
    }
    return [name for name, is_asked_for in injected.items() if is_asked_for]


def _networks(pod: Pod) -> list[str]:
    """The annotation is a JSON list, or `namespace/name@interface` with commas."""
    text = pod.annotations.get(_NETWORKS, "").strip()
    if text.startswith("["):
        with suppress(ValueError, TypeError, LookupError):
            return [str(each["name"]) for each in from_json(text)]
    return [each.strip().rpartition("/")[2].partition("@")[0] for each in text.split(",") if each.strip()]
