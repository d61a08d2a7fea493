"""A pod as scheduling sees it. It is small, since the extender keeps one for each of up to 150,000 pods."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.nrt import names
from nrt_operator.scheduling.membership import Membership, membership_of
from nrt_operator.scheduling.node_selection import (
    HOSTNAME,
    LabelSelector,
    NodeSelection,
    required_terms,
    selection_like,
)
from nrt_operator.scheduling.shape import Shape, shape_of
from nrt_operator.text.documents import without_nulls
from nrt_operator.text.printable import quoted

_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_USUAL_GRACE = 60
_USUAL_SPREAD_KEYS = {"topologyKey", "maxSkew", "labelSelector", "whenUnsatisfiable"}
_LOCAL_VOLUME_KEYS = {"name", "configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath", "image"}
"""No other pod's volume can conflict with one of these kinds."""


@dataclass(frozen=True, eq=False)
class PodDetails:
    """What the commands know of a pod beyond its `PodInfo`."""

    body: Json = field(default_factory=dict)
    claims: tuple[Json, ...] = ()
    """The ResourceClaims that it names."""
    served_by_dra: frozenset[str] | None = None
    """The extended resources that a DeviceClass serves, or None if the DeviceClasses are not known."""

    @cached_property
    def pod(self) -> Pod:
        return Pod.parse(self.body, "")


class AffinityTerm(NamedTuple):
    """One term of a required pod affinity or anti-affinity."""

    key: str
    """The topology key."""
    selector: LabelSelector

    def matches(self, pod: "PodInfo") -> bool:
        return self.selector.matches(pod.labels)


class SpreadConstraint(NamedTuple):
    """One whose `whenUnsatisfiable` is DoNotSchedule."""

    key: str
    max_skew: int
    selector_json: bytes

    def matches(self, pod: "PodInfo") -> bool:
        return _selects(self.selector_json, pod.labels_json)


class PodInfo(NamedTuple):
    """One pod, whether it is bound, waits, or is only imagined."""

    namespace: str
    name: str
    uid: str
    shape: Shape
    scheduler: str
    priority: int
    node: str | None
    nominated_node: str | None
    phase: str
    started_at: str | None
    terminating: bool
    owner_kind: str | None
    """The kind of its controller."""
    labels_json: bytes
    """As JSON, which is far smaller than a dict."""
    repelled_pods: tuple[AffinityTerm, ...]
    """The pods that its required anti-affinity names."""
    drains_slowly: bool
    """Whether it is terminating with a grace period of over a minute."""
    was_preempted: bool
    """Whether it is terminating as the victim of a preemption."""
    host_ports: tuple[int, ...]
    membership: Membership | None

    # The fields below are empty once it is bound.
    was_refused: bool = False
    """Whether the scheduler's last attempt to place it ended with a refusal by the extender."""
    is_unschedulable: bool = False
    is_gated: bool = False
    may_preempt: bool = False
    volume_claims: tuple[str, ...] = ()
    """Its PersistentVolumeClaims, as `namespace/name`."""
    has_device_claims: bool = False
    prefers_spreading: bool = False
    """Whether it has a topology spread constraint of its own that is only a preference."""
    has_required_spread: bool = False
    spread_constraints: tuple[SpreadConstraint, ...] = ()
    """Those of the required ones that have no field but the usual four."""
    has_preferences: bool = False
    """Whether it `prefers_spreading`, or has a preferred affinity of any kind."""
    has_other_rules: bool = False
    """Whether host ports, pod affinity, spreading, volumes or DRA claims can keep it from a node."""
    needed_pods: tuple[AffinityTerm, ...] = ()
    """The pods that its required affinity names."""
    selection: NodeSelection | None = None
    """Which nodes it may use. A bound pod keeps it if it pins something, for its replacement."""
    volume_selections: tuple[NodeSelection, ...] = ()
    """Which nodes can use its volumes, where those have been read."""
    details: PodDetails = PodDetails()

    @property
    def key(self) -> PodName:
        return PodName(self.namespace, self.name)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def stays_on_node(self) -> bool:
        """Whether it would come straight back if it were evicted. A static pod's owner is its Node."""
        return self.owner_kind in ("DaemonSet", "Node")

    @property
    def labels(self) -> dict[str, str]:
        return dict(from_json(self.labels_json))

    @property
    def demand(self) -> Demand:
        return self.shape.demand

    @property
    def may_pin(self) -> bool:
        """Whether some kubelet would pin CPUs, memory or devices for it."""
        return self.shape.pinning is not None

    @property
    def must_align(self) -> bool:
        return self.may_pin and self.demand.must_align

    @property
    def extended_resources(self) -> list[str]:
        return sorted(name for name in self.demand.totals if names.is_extended(name) or name.startswith(_DEVICE_CLASS))

    def repels(self, other: "PodInfo") -> bool:
        """Whether its anti-affinity may keep the other pod away. Namespaces are not compared."""
        return any(term.matches(other) for term in self.repelled_pods)

    def separating_keys(self, other: "PodInfo") -> set[str]:
        """The topology keys in which the two pods' nodes must differ, by their anti-affinities and host ports."""
        keys = {
            term.key for one, two in ((self, other), (other, self)) for term in one.repelled_pods if term.matches(two)
        }
        return keys if set(self.host_ports).isdisjoint(other.host_ports) else keys | {HOSTNAME}

    def may_conflict_with(self, other: "PodInfo") -> bool:
        """Whether a rule that only kube-scheduler judges could keep it from the other pod's node."""
        return self.has_other_rules or other.repels(self)

    def with_details(self, **details: Any) -> "PodInfo":
        return self._replace(details=replace(self.details, **details))

    def demand_on(self, node: NodeState) -> Demand:
        """Its demand without the resources that it gets from DRA on this node."""
        served = self.from_dra(node)
        return self.demand.without(served) if served else self.demand

    def from_dra(self, node: NodeState) -> list[str]:
        """The extended resources that DRA serves it here. The scheduler prefers a node's own device plugin."""
        served = self.details.served_by_dra or ()
        return [name for name in self.unlisted_on(node) if name.startswith(_DEVICE_CLASS) or name in served]

    def unlisted_on(self, node: NodeState) -> list[str]:
        """The extended resources that it requests, and the node does not offer itself."""
        return [
            name
            for name in self.extended_resources
            if not (node.devices[name].any_healthy if name in node.devices else name in node.totals)
        ]


def pod_info(body: Json) -> PodInfo:
    """Reads a pod as the API server gives it. Raises InputError, with the pod's name, if it cannot be read."""
    try:
        return _read(body)
    except InputError as error:
        cause = str(error)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        cause = "it is not a pod as the API server gives it"
    metadata = metadata_of(body)
    raise InputError(f"Pod {metadata.get('namespace') or 'default'}/{metadata.get('name', '')}: {cause}")


def detailed_pod_info(body: Json, claims: tuple[Json, ...] = ()) -> PodInfo:
    """A `pod_info` that keeps the body."""
    return pod_info(body)._replace(details=PodDetails(body, claims))


def _read(body: Json) -> PodInfo:
    metadata, spec, status = body.get("metadata") or {}, body["spec"], body.get("status") or {}
    node, nominated = spec.get("nodeName"), status.get("nominatedNodeName")
    owner = next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), None)
    is_terminating = bool(metadata.get("deletionTimestamp"))
    pod = PodInfo(
        sys.intern(str(metadata.get("namespace") or "default")),
        str(metadata.get("name", "")),
        str(metadata.get("uid", "")),
        shape_of(spec, status.get("qosClass"), must_align=_demands_alignment(metadata, is_bound=bool(node))),
        sys.intern(str(spec.get("schedulerName") or "default-scheduler")),
        int(spec.get("priority") or 0),
        sys.intern(str(node)) if node else None,
        str(nominated) if nominated and not node else None,
        sys.intern(str(status.get("phase") or "Pending")),
        status.get("startTime") and str(status["startTime"]),
        is_terminating,
        owner and sys.intern(str(owner["kind"])),
        _shared(to_json(metadata.get("labels") or {}, fallback=str)),
        _terms_of(spec, "podAntiAffinity"),
        is_terminating and int(metadata.get("deletionGracePeriodSeconds") or 0) > _USUAL_GRACE,
        is_terminating and _condition(status, "DisruptionTarget").get("reason") == "PreemptionByScheduler",
        _host_ports(spec),
        membership_of(metadata, owner),
    )
    if node:
        return pod._replace(selection=selection_like(spec)) if pod.may_pin else pod
    return _with_scheduling_fields(pod, spec, status)


def _with_scheduling_fields(pod: PodInfo, spec: Json, status: Json) -> PodInfo:
    message = _condition(status, "PodScheduled").get("message") or ""
    spreads = {
        each.get("whenUnsatisfiable") == "ScheduleAnyway" for each in spec.get("topologySpreadConstraints") or ()
    }
    has_volumes = any(each.keys() - _LOCAL_VOLUME_KEYS for each in spec.get("volumes") or ())
    needed = _terms_of(spec, "podAffinity")
    return pod._replace(
        was_refused=any(words in message for words in names.EXTENDER_REFUSALS),
        is_unschedulable=_condition(status, "PodScheduled").get("reason") == "Unschedulable",
        is_gated=bool(spec.get("schedulingGates")),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        volume_claims=tuple(f"{pod.namespace}/{name}" for name in claim_names(pod.name, spec)),
        has_device_claims=bool(spec.get("resourceClaims")),
        prefers_spreading=True in spreads,
        has_required_spread=False in spreads,
        spread_constraints=tuple(
            SpreadConstraint(each["topologyKey"], each["maxSkew"], to_json(each["labelSelector"]))
            for each in spec.get("topologySpreadConstraints") or ()
            if each.keys() == _USUAL_SPREAD_KEYS and each["whenUnsatisfiable"] == "DoNotSchedule"
        ),
        has_preferences=True in spreads
        or any((each or {}).get(_PREFERRED) for each in (spec.get("affinity") or {}).values()),
        has_other_rules=any(
            (needed, pod.repelled_pods, pod.host_ports, False in spreads, has_volumes, spec.get("resourceClaims"))
        ),
        needed_pods=needed,
        selection=selection_like(spec),
    )


def _host_ports(spec: Json) -> tuple[int, ...]:
    ports = (
        port for each in (*(spec.get("initContainers") or ()), *spec["containers"]) for port in each.get("ports") or ()
    )
    return tuple(int(port["hostPort"]) for port in ports if port.get("hostPort"))


def _demands_alignment(metadata: Json, *, is_bound: bool) -> bool:
    value = (metadata.get("annotations") or {}).get(names.ALIGNMENT_ANNOTATION)
    if value not in (None, "required") and not is_bound:
        raise InputError(
            f"the annotation {names.ALIGNMENT_ANNOTATION} is {quoted(value)}", "write required, or remove it"
        )
    return bool(value == "required")


def _terms_of(spec: Json, kind: str) -> tuple[AffinityTerm, ...]:
    terms = required_terms(spec, kind)
    return (
        _terms(to_json([(term.get("topologyKey"), term.get("labelSelector") or {}) for term in terms])) if terms else ()
    )


@lru_cache(maxsize=1024)
def _terms(terms: bytes) -> tuple[AffinityTerm, ...]:
    pairs = from_json(terms)
    return tuple(
        AffinityTerm(str(key), LabelSelector.parse(without_nulls(each), "spec.affinity")) for key, each in pairs
    )


@lru_cache(maxsize=4096)
def _selects(selector: bytes, labels: bytes) -> bool:
    parsed = LabelSelector.parse(without_nulls(from_json(selector) or {}), "spec.topologySpreadConstraints")
    return parsed.matches(dict(from_json(labels)))


def _condition(status: Json, kind: str) -> Json:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), {})


@lru_cache(maxsize=1024)
def _shared(labels: bytes) -> bytes:
    """One copy for the replicas of a workload."""
    return labels


def claim_names(pod_name: str, spec: Json) -> Iterator[str]:
    """The names of the PersistentVolumeClaims that a pod uses."""
    for volume in spec.get("volumes") or ():
        if volume.get("ephemeral"):
            yield f"{pod_name}-{volume.get('name')}"
        elif claim := volume.get("persistentVolumeClaim"):
            yield claim.get("claimName", "")
