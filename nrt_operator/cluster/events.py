"""Events that are posted once, however often a program restarts."""

from dataclasses import dataclass
from datetime import UTC, datetime

from xxhash import xxh64_hexdigest

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import EVENTS
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json

_MAX_MESSAGE = 1024


@dataclass(frozen=True)
class Event:
    about: Json
    """An object reference: apiVersion, kind, name, uid and, if it has one, namespace."""
    reason: str
    message: str
    occasion: str = ""
    """Events with the same object, reason and occasion are one Event."""
    type: str = "Warning"


def pod_reference(pod: Pod) -> Json:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}


async def post_event(cluster: Cluster, event: Event, source: Json) -> None:
    """`source` has the `component` and, for an agent, the `host`."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    digest = xxh64_hexdigest(f"{event.about['uid']} {event.reason} {event.occasion}".encode())
    body = {
        "metadata": {"name": f"{event.about['name'][:200].rstrip('.-')}.{digest}"},
        "involvedObject": event.about,
        "reason": event.reason,
        "message": event.message[:_MAX_MESSAGE],
        "type": event.type,
        "source": source,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        # The API server keeps the Events of cluster-scoped objects in `default`.
        await cluster.create(EVENTS.path(namespace=event.about.get("namespace", "default")), body)
    except ApiError as error:
        if error.status != 409:
            raise
