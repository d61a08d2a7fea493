"""A live node, turned into a fresh one of the same kind."""

import uuid
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from nrt_operator.admission.kubelet import initialised
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading import read_state
from nrt_operator.admission.verdict import judge
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.nrt.names import is_extended
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import HOSTNAME, PASSING_TAINTS
from nrt_operator.scheduling.pod_info import PodDetails, PodInfo, detailed_pod_info
from nrt_operator.scheduling.scale_up import TEMPLATE_PREFIX
from nrt_operator.scheduling.templates.dra import with_fresh_devices
from nrt_operator.scheduling.templates.figures import with_state
from nrt_operator.scheduling.usage import Usage

_DAEMON_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_POD_HASHES = ("kubernetes.io/config.hash", "kubernetes.io/config.mirror")
_LONGEST_NAME = 63
"""The node's name is also a label's value."""


class Template(NamedTuple):
    node: NodeInfo
    warnings: tuple[str, ...]


def comes_with_every_node(pod: Pod) -> bool:
    is_daemon = any(owner.kind == "DaemonSet" for owner in pod.owners) or pod.annotations.get(_DAEMON_POD) == "true"
    return (pod.is_static or is_daemon) and not pod.finished and not pod.terminating


def sanitise(live: NodeInfo, suffix: str) -> Template:
    """New names and UIDs, which follow from the suffix, and only the pods that every such node runs.

    Those are admitted afresh, since on a busy node they may sit where a fresh kubelet would not put them.
    """
    name = f"{(TEMPLATE_PREFIX + live.name)[: _LONGEST_NAME - len(suffix) - 1].rstrip('.-')}-{suffix}"
    read = live.details
    assert read
    renaming = _Renaming(live.name, name, suffix, {each["spec"]["pool"]["name"] for each in read.slices})
    node = renaming.node(read.node) if read.node else None
    state, pods, warnings = _empty_state(live, node), [], []
    if node is None:
        warnings.append(f"without the Node {live.name} and its pods, its totals and DaemonSets are not counted")
    for resource, count in state.missing.unlocated:
        warnings.append(
            f"the zones lack {count} {resource} that the agent on {live.name} has never seen healthy; "
            "a fresh node would have more room"
        )
    for each in sorted((each for each in live.pods if comes_with_every_node(each.details.pod)), key=_arrival):
        pod = renaming.pod(each.details)
        verdict = judge(state, pod.demand)
        if not (outcome := verdict.outcome):
            warnings.append(f"leaving out the pod {each.key}: {verdict.reason}")
            continue
        state = initialised(state, outcome, pod.demand)
        pods.append(pod)
    slices = tuple(map(renaming.slice, read.slices))
    topology = with_state(live.topology, name, state)
    topology, of_devices = with_fresh_devices(topology, live.topology, slices, pods)
    fresh = replace(NodeInfo.of(topology, node, slices), usage=Usage(state), pods=tuple(pods))
    return Template(fresh, (*warnings, *of_devices))


def _arrival(each: PodInfo) -> tuple[bool, str, str]:
    return not each.details.pod.is_static, str(each.details.pod.created_at), each.name


def _empty_state(live: NodeInfo, node: Json | None) -> NodeState:
    state = read_state(live.topology, empty=True)
    if node is None:
        return state
    totals = Node.parse(node, f"Node {live.name}").allocatable
    return state._replace(totals=totals, missing=state.missing._replace(totals=False))


class _Renaming(NamedTuple):
    old_node: str
    new_node: str
    suffix: str
    pools: Collection[str]
    """The node's own."""

    def name(self, old: str) -> str:
        return f"{old}-{self.suffix}"

    def uid(self, old: object) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{old}/{self.suffix}"))

    def metadata(self, body: Json, *, owned_by: Pod | None = None) -> Json:
        """`owned_by` is a pod that is renamed too."""
        old = body["metadata"]
        kept = {key: old[key] for key in ("namespace", "labels", "annotations") if key in old}
        new = {"name": self.name(old["name"]), "uid": self.uid(old.get("uid", old["name"])), **kept}
        if owners := list(self._owners(old.get("ownerReferences", ()), owned_by)):
            new["ownerReferences"] = owners
        return new

    def _owners(self, owners: Collection[Json], pod: Pod | None) -> Iterator[Json]:
        for owner in owners:
            if owner.get("kind") == "Node":
                yield owner | {"name": self.new_node, "uid": self.uid(owner.get("uid"))}
            elif pod and owner.get("uid") == pod.uid:
                yield owner | {"name": self.name(pod.name), "uid": self.uid(pod.uid)}
            else:
                yield owner

    def moved(self, selector: Any) -> Any:
        """A node selector of any shape, pointed at the new node."""
        if isinstance(selector, dict):
            return {key: self.moved(value) for key, value in selector.items()}
        if isinstance(selector, list):
            return [self.moved(item) for item in selector]
        return self.new_node if selector == self.old_node else selector

    def node(self, body: Json) -> Json:
        labels = body["metadata"].get("labels", {}) | {HOSTNAME: self.new_node}
        status = body.get("status", {})
        capacity = status.get("capacity", {})
        # A device that is unhealthy here is no trait of the kind.
        allocatable = status.get("allocatable", {}) | {name: capacity[name] for name in filter(is_extended, capacity)}
        taints = [each for each in body.get("spec", {}).get("taints", ()) if not each["key"].startswith(PASSING_TAINTS)]
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.new_node, "uid": self.metadata(body)["uid"], "labels": labels},
            "spec": {"taints": taints} if taints else {},
            "status": {"capacity": capacity, "allocatable": allocatable},
        }

    def pod(self, old: PodDetails) -> PodInfo:
        metadata, spec = self.metadata(old.body), old.body["spec"] | {"nodeName": self.new_node}
        if hashes := {key: self.uid(value) for key, value in old.pod.annotations.items() if key in _POD_HASHES}:
            metadata["annotations"] = old.pod.annotations | hashes
        spec |= {key: self.moved(spec[key]) for key in ("affinity", "nodeSelector") if key in spec}
        claims = [self._claim(each, old.pod) for each in old.claims]
        renamed = {
            was["metadata"]["name"]: now["metadata"]["name"] for was, now in zip(old.claims, claims, strict=True)
        }
        status: Json = {"phase": "Running"}
        if made := [(each.name, each.resource_claim_name) for each in old.pod.claim_statuses]:
            status["resourceClaimStatuses"] = [
                {"name": alias, "resourceClaimName": renamed.get(claim, claim)} for alias, claim in made
            ]
        body = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
        return detailed_pod_info(body, tuple(claims))

    def _claim(self, body: Json, pod: Pod) -> Json:
        """A claim that pods share is not made again for a new node."""
        if not any(owner.get("uid") == pod.uid for owner in body["metadata"].get("ownerReferences", ())):
            return body
        status: Json = {"reservedFor": [{"resource": "pods", "name": self.name(pod.name), "uid": self.uid(pod.uid)}]}
        if allocation := body.get("status", {}).get("allocation"):
            results = [
                each | {"pool": self.name(each["pool"])} if each["pool"] in self.pools else each
                for each in allocation.get("devices", {}).get("results", ())
            ]
            status["allocation"] = {"devices": allocation.get("devices", {}) | {"results": results}}
            if "nodeSelector" in allocation:
                status["allocation"]["nodeSelector"] = self.moved(allocation["nodeSelector"])
        return body | {"metadata": self.metadata(body, owned_by=pod), "status": status}

    def slice(self, body: Json) -> Json:
        pool = body["spec"]["pool"] | {"name": self.name(body["spec"]["pool"]["name"])}
        return body | {
            "metadata": self.metadata(body),
            "spec": body["spec"] | {"nodeName": self.new_node, "pool": pool},
        }
