"""Deployments, StatefulSets and Jobs from a pod's manifest, and what became of their pods."""

from nrt_operator.model.pod import TOPOLOGY_REJECTIONS
from nrt_operator.nrt import names
from sandbox.api import Json
from sandbox.control_plane import ControlPlane
from sandbox.errors import ApiError
from sandbox.pods import PODS, pod
from sandbox.process import Process
from sandbox.waiting import wait_until

COLLECTIONS = {
    "Deployment": "/apis/apps/v1/namespaces/default/deployments",
    "StatefulSet": "/apis/apps/v1/namespaces/default/statefulsets",
    "Job": "/apis/batch/v1/namespaces/default/jobs",
}


def start_workload_controllers(cluster: ControlPlane) -> Process:
    controllers = ("deployment", "replicaset", "statefulset", "job", "garbage-collector")
    return cluster.start_controller_manager(f"--controllers={','.join(f'{each}-controller' for each in controllers)}")


def create_workload(cluster: ControlPlane, kind: str, manifest: Json, replicas: int) -> str:
    """Starts all the replicas at once, and returns the workload's path. A Job's pods end after a second."""
    name, spec = manifest["metadata"]["name"], manifest["spec"]
    fields: Json = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    if kind == "Job":
        ending = [each | {"command": ["exit", "0", "1"]} for each in spec["containers"]]
        spec, fields = (
            spec | {"containers": ending, "restartPolicy": "Never"},
            {"parallelism": replicas, "completions": replicas},
        )
    elif kind == "StatefulSet":
        fields["podManagementPolicy"] = "Parallel"
    labels = manifest["metadata"].get("labels", {}) | {"app": name}
    template = {"metadata": {"labels": labels, "annotations": manifest["metadata"].get("annotations")}, "spec": spec}
    cluster.api.create(COLLECTIONS[kind], {"metadata": {"name": name}, "spec": fields | {"template": template}})
    return f"{COLLECTIONS[kind]}/{name}"


def member(manifest: Json, group: str, size: object) -> Json:
    """The pod as a member of a group. A `size` of None leaves the annotation out."""
    annotations = {} if size is None else {names.MIN_MEMBER_ANNOTATION: str(size)}
    marks = {"labels": {names.GROUP_LABEL: group}, "annotations": annotations}
    return manifest | {"metadata": manifest["metadata"] | marks}


def pods_of(cluster: ControlPlane, name: str) -> list[Json]:
    return cluster.api.items(f"{PODS}?labelSelector=app={name}")


def refusal(pod: Json) -> str:
    """Why the scheduler has not placed the pod. It is empty if the pod is bound, or has not been tried."""
    conditions = pod["status"].get("conditions", ())
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), "")


def rejections(cluster: ControlPlane) -> dict[str, Json]:
    """By the pod's UID, each Event in which a kubelet has rejected a pod. These outlive the pods."""
    events = cluster.api.items("/api/v1/namespaces/default/events?fieldSelector=type=Warning,source=kubelet")
    rejecting = (event for event in events if event["reason"].startswith((*TOPOLOGY_REJECTIONS, "OutOf")))
    return {event["involvedObject"]["uid"]: event for event in rejecting}


def create_priority_class(cluster: ControlPlane, name: str, value: int) -> None:
    """Waits until pods may name it, since the API server's admission learns of it through a watch."""
    cluster.api.create("/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": name}, "value": value})

    def is_known() -> bool:
        try:
            cluster.api.create(f"{PODS}?dryRun=All", pod("probe", priorityClassName=name))
        except ApiError as error:
            return "no PriorityClass" not in str(error)
        return True

    wait_until(is_known, f"the PriorityClass {name}")
