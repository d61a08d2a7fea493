"""Where a pod may go, by its nodeName, node selector, required node affinity and tolerations.

It follows the scheduler's NodeName, NodeUnschedulable, NodeAffinity and TaintToleration plugins of Kubernetes 1.34.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Literal, Self

from pydantic import AliasPath, Field
from pydantic_core import from_json, to_json

from nrt_operator.model.autoscaling import GUARD_ANNOTATION, SCALE_DOWN_ANNOTATIONS
from nrt_operator.model.schema import Json, Quantity, Value, labels_of, metadata_of
from nrt_operator.text.documents import without_nulls
from nrt_operator.text.selector import Requirement

HOSTNAME = "kubernetes.io/hostname"
_OS = "kubernetes.io/os"
OTHERS_ANTI_AFFINITY = "other pods' anti-affinity"
_STARTING_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/unregistered",
)
_LEAVING_TAINTS = ("ToBeDeletedBy", "karpenter.sh/disrupt")
PASSING_TAINTS = ("node.kubernetes.io/", "DeletionCandidateOf", *_STARTING_TAINTS, *_LEAVING_TAINTS)
"""How the keys of those taints start that show a node's condition, and not its kind."""
_OPERATORS = {"In": "in", "NotIn": "notin", "Exists": "exists", "DoesNotExist": "absent", "Gt": ">", "Lt": "<"}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Taint(Value):
    key: str
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"


CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class Toleration(Value):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement("", _OPERATORS[self.operator], (self.value,)).matches({"": taint.value})
        return self.operator == "Exists" or self.value == taint.value


class Expression(Value):
    """One requirement of a node selector term or of a label selector."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Gt", "Lt") and len(self.values) != 1:
            return False
        return Requirement(self.key, _OPERATORS[self.operator], self.values).matches(labels)


class LabelSelector(Value):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    def matches(self, labels: Mapping[str, str]) -> bool:
        has_labels = self.match_labels.items() <= labels.items()
        return has_labels and all(each.matches(labels) for each in self.match_expressions)


class NodeTraits(Value):
    """What a Node object says about which pods may go there."""

    labels: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "labels"))
    taints: tuple[Taint, ...] = Field((), validation_alias=AliasPath("spec", "taints"))
    unschedulable: bool = Field(False, validation_alias=AliasPath("spec", "unschedulable"))
    allocatable: dict[str, Quantity] = Field({}, validation_alias=AliasPath("status", "allocatable"))
    annotations: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "annotations"))
    """Only those that keep an autoscaler from removing it."""
    created_at: datetime | None = Field(None, validation_alias=AliasPath("metadata", "creationTimestamp"))

    @property
    def is_starting(self) -> bool:
        return any(taint.key.startswith(_STARTING_TAINTS) for taint in self.taints)

    @property
    def is_leaving(self) -> bool:
        """Whether an autoscaler is draining it."""
        return any(taint.key.startswith(_LEAVING_TAINTS) for taint in self.taints)


def traits_of(node: Json, name: str) -> NodeTraits:
    """Reads a Node's body."""
    metadata = metadata_of(node)
    given = metadata.get("annotations")
    kept = {
        key: str(given[key])
        for key in (GUARD_ANNOTATION, *SCALE_DOWN_ANNOTATIONS)
        if isinstance(given, dict) and key in given
    }
    head = {"labels": labels_of(node), "annotations": kept, "creationTimestamp": metadata.get("creationTimestamp")}
    parts = {"metadata": head, "spec": without_nulls(node.get("spec"))}
    parts["status"] = {"allocatable": (node.get("status") or {}).get("allocatable") or {}}
    return NodeTraits.parse(parts, f"Node {name}")


class _Term(Value):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def matches(self, name: str, node: NodeTraits) -> bool:
        """An empty term matches no node."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(each.matches(node.labels) for each in self.match_expressions)
            and all(each.matches({"metadata.name": name}) for each in self.match_fields)
        )


def _tolerating(effect: Literal["NoSchedule", "NoExecute"], *conditions: str) -> tuple[Toleration, ...]:
    return tuple(Toleration(key=f"node.kubernetes.io/{each}", operator="Exists", effect=effect) for each in conditions)


class NodeSelection(Value):
    """The fields of a pod's spec that restrict its nodes."""

    node_name: str = ""
    node_selector: dict[str, str] = {}
    terms: tuple[_Term, ...] | None = Field(
        None, validation_alias=AliasPath("affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms")
    )
    tolerations: tuple[Toleration, ...] = ()
    host_network: bool = False
    os_name: str = Field("", validation_alias=AliasPath("os", "name"))

    @classmethod
    def of(cls, spec: Json, *, daemon: bool = False, tolerated: Iterable[str] = ()) -> Self:
        """Reads a spec, and adds the tolerations that the API server and the DaemonSet controller would add.

        `tolerated` are the pod's extended resources, for which the plugin ExtendedResourceToleration adds one each.
        """
        given = cls.parse(spec, "")
        added = _tolerating("NoExecute", "not-ready", "unreachable")
        added += tuple(Toleration(key=name, operator="Exists", effect="NoSchedule") for name in tolerated)
        if daemon:
            network = ["network-unavailable"] if given.host_network else []
            added += _tolerating(
                "NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", *network
            )
        return given.model_copy(update={"tolerations": given.tolerations + added})

    def unbound(self) -> Self:
        """For a new pod like one that a scheduler has bound."""
        return self.model_copy(update={"node_name": ""})

    @property
    def label_keys(self) -> set[str]:
        """The labels of a node on which the answer depends."""
        of_terms = (each.key for term in self.terms or () for each in term.match_expressions)
        return {*self.node_selector, *of_terms, *([_OS] if self.os_name else [])}

    def for_any_os(self) -> Self:
        """As schedulers and the DaemonSet controller see it. Only the kubelet checks `spec.os`."""
        return self.model_copy(update={"os_name": ""})

    def obstacle(self, name: str, node: NodeTraits | None) -> str | None:
        """Why the pod cannot go to this node, or None. Without the Node, only `nodeName` is judged."""
        if self.node_name not in ("", name):
            return f"the pod's nodeName is {self.node_name}"
        return "; ".join(self._obstacles(name, node)) or None if node else None

    def selects(self, name: str, node: NodeTraits) -> bool:
        """By its selector and its affinity, whatever the node's taints."""
        return self._has_affinity_to(name, node) and self.node_selector.items() <= node.labels.items()

    def _has_affinity_to(self, name: str, node: NodeTraits) -> bool:
        return self.terms is None or any(term.matches(name, node) for term in self.terms)

    def _obstacles(self, name: str, node: NodeTraits) -> Iterator[str]:
        # With a nodeName no scheduler is asked, and the kubelet checks only labels and NoExecute taints.
        effects = ("NoExecute",) if self.node_name else ("NoSchedule", "NoExecute")
        if node.unschedulable and not self.node_name and not self._tolerates(CORDON):
            yield "the node is cordoned"
        for taint in node.taints:
            if (
                taint.effect in effects
                and not self._tolerates(taint)
                and not (node.unschedulable and taint.key == CORDON.key)
            ):
                yield f"the pod does not tolerate the taint {taint}"
        for key, value in self.node_selector.items():
            if node.labels.get(key) != value:
                yield f"the node lacks the label {key}={value} of the pod's nodeSelector"
        if not self._has_affinity_to(name, node):
            yield "the node does not match the pod's required node affinity"
        if self.os_name and (of_node := node.labels.get(_OS, self.os_name)) != self.os_name:
            yield f"the pod's os.name is {self.os_name} and the node runs {of_node}, so its kubelet would fail the pod"

    def _tolerates(self, taint: Taint) -> bool:
        return any(each.tolerates(taint) for each in self.tolerations)


def selection_like(spec: Json) -> NodeSelection:
    """Where a new pod like this one may go. Pods with equal fields share one instance."""
    return _selection(to_json({key: spec.get(key) for key in ("nodeSelector", "affinity", "tolerations")}))


def volume_selection(required: bytes) -> NodeSelection:
    """The nodes that can use a PersistentVolume, from the JSON of its `nodeAffinity.required`."""
    spec = {"affinity": {"nodeAffinity": {_REQUIRED: from_json(required)}}, "tolerations": [{"operator": "Exists"}]}
    return selection_like(spec)


@lru_cache(maxsize=1024)
def _selection(fields: bytes) -> NodeSelection:
    return NodeSelection.of(without_nulls(from_json(fields)))


class _Affinities(Value):
    pod_affinity: tuple[Json, ...] = Field((), validation_alias=AliasPath("affinity", "podAffinity", _REQUIRED))
    anti_affinity: tuple[Json, ...] = Field((), validation_alias=AliasPath("affinity", "podAntiAffinity", _REQUIRED))
    topology_spread_constraints: tuple[Json, ...] = ()
    volumes: tuple[Json, ...] = ()


def required_terms(spec: Json, kind: str) -> list[Json]:
    """The terms of a pod's required `podAffinity` or `podAntiAffinity`."""
    return ((spec.get("affinity") or {}).get(kind) or {}).get(_REQUIRED) or []


class _Ports(Value):
    ports: tuple[Json, ...] = ()


def unjudged_fields(spec: Json) -> list[str]:
    """What else this pod uses that can keep it from a node. We judge none of these."""
    given = _Affinities.parse(spec, "")
    containers = (*spec.get("initContainers", ()), *spec["containers"])
    ports = [port for each in containers for port in _Ports.parse(each, "").ports]
    used = {
        "pod affinity": given.pod_affinity,
        "pod anti-affinity": given.anti_affinity,
        "topology spread": any(
            each.get("whenUnsatisfiable") != "ScheduleAnyway" for each in given.topology_spread_constraints
        ),
        "persistent volumes": any("persistentVolumeClaim" in each or "ephemeral" in each for each in given.volumes),
        "host ports": any(port.get("hostPort") or spec.get("hostNetwork") for port in ports),
        "scheduling gates": spec.get("schedulingGates"),
        "the RuntimeClass": spec.get("runtimeClassName") and not spec.get("overhead"),
    }
    return [name for name, is_used in used.items() if is_used]
