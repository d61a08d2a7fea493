"""Building pods, running them and deleting them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sandbox.api import Json
from sandbox.control_plane import ControlPlane
from sandbox.node import Node
from sandbox.waiting import wait_until

Amount = str | int
PODS = "/api/v1/namespaces/default/pods"


def container(
    cpu: Amount | None = 1,
    memory: Amount | None = "1Gi",
    extra: Mapping[str, Amount] | None = None,
    *,
    name: str = "",
    guaranteed: bool = True,
    exits: int | None = None,
    **fields: Any,
) -> Json:
    """`extra` holds devices and hugepages. With `exits` it ends with that status just after it starts."""
    basics = {resource: str(amount) for resource, amount in (("cpu", cpu), ("memory", memory)) if amount is not None}
    extras = {resource: str(amount) for resource, amount in (extra or {}).items()}
    return {
        "name": name,
        "image": "sandbox.invalid/nothing:1",
        "resources": {"requests": basics | extras, "limits": basics | extras if guaranteed else extras},
        **({} if exits is None else {"command": ["exit", str(exits), "0.1"]}),
        **fields,
    }


def sidecar(*arguments: Any, **options: Any) -> Json:
    """A `container` for a pod's `init` list that keeps running."""
    return container(*arguments, restartPolicy="Always", **options)


def pod(name: str, *containers: Json, init: Sequence[Json] = (), **spec: Any) -> Json:
    """Containers without a name become app0, app1, init0 and so on. Init containers but sidecars exit by themselves."""
    ending = [c if "restartPolicy" in c else {"command": ["exit", "0", "0.1"], **c} for c in init]
    spec = {"containers": _named("app", containers or [container()]), **spec}
    if ending:
        spec["initContainers"] = _named("init", ending)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def create_pod(where: Node | ControlPlane, manifest: Json) -> Json:
    """Binds the pod to a node, or given a cluster leaves it to a scheduler."""
    if isinstance(where, Node):
        manifest = {**manifest, "spec": {**manifest["spec"], "nodeName": where.name}}
    return _cluster(where).api.create(_collection(manifest), manifest)


def run_pod(where: Node | ControlPlane, manifest: Json, phase: str | None = "Running", timeout: float = 60) -> Json:
    """Creates the pod, and returns it once in `phase`; with None, once the kubelet has run or refused it."""
    return wait_for_phase(where, create_pod(where, manifest), phase, timeout)


def wait_for_phase(where: Node | ControlPlane, target: str | Json, phase: str | None, timeout: float = 60) -> Json:
    """Fails at once if the pod ends in another phase."""
    api, path = _cluster(where).api, _path(target)

    def arrived() -> Json | None:
        current = api.get(path)
        status = current["status"]
        if status["phase"] == phase or (phase is None and status["phase"] != "Pending"):
            return current
        if status["phase"] in ("Succeeded", "Failed"):
            raise AssertionError(f"{path} is {status['phase']}, not {phase}: {status.get('message', '')}")
        return None

    return wait_until(arrived, lambda: f"{path} to be {phase or 'placed'}: {api.get(path)['status']}", timeout, 0.05)


def delete_pods(where: Node | ControlPlane, *targets: str | Json, timeout: float = 60) -> None:
    """Deletes the given pods, or else all pods of `where` but static ones, and waits until they are gone."""
    api = _cluster(where).api
    if not targets:
        selector = f"?fieldSelector=spec.nodeName={where.name}" if isinstance(where, Node) else ""
        targets = tuple(found for found in api.items(f"/api/v1/pods{selector}") if not _is_mirror(found))
    paths = [_path(target) for target in targets]
    for path in paths:
        api.delete(path)
    wait_until(lambda: not any(map(api.find, paths)), f"the end of {', '.join(paths)}", timeout, 0.05)


def _named(prefix: str, containers: Sequence[Json]) -> list[Json]:
    return [{**each, "name": each.get("name") or f"{prefix}{index}"} for index, each in enumerate(containers)]


def _is_mirror(found: Json) -> bool:
    return "kubernetes.io/config.mirror" in found["metadata"].get("annotations", {})


def _cluster(where: Node | ControlPlane) -> ControlPlane:
    return where.cluster if isinstance(where, Node) else where


def _collection(manifest: Json) -> str:
    return f"/api/v1/namespaces/{manifest['metadata'].get('namespace', 'default')}/pods"


def _path(target: str | Json) -> str:
    return f"{PODS}/{target}" if isinstance(target, str) else f"{_collection(target)}/{target['metadata']['name']}"
