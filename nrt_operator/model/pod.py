"""A pod, from the API or from a manifest, with the kubelet's arithmetic on its requests."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import AliasPath, Field

from nrt_operator.model.quantity import Amount
from nrt_operator.model.schema import Quantity, Value

TOPOLOGY_REJECTIONS = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError")
"""The `status.reason` of a pod that the kubelet's resource managers could not place."""

_CONFIG_HASH = "kubernetes.io/config.mirror"


class PodName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class ClaimUse(Value):
    """A container's use of one of its pod's claims, or of one request in it."""

    name: str
    request: str | None = None


class PodClaim(Value):
    """In the spec, a claim made from a template has no `resource_claim_name`; the status then gives it."""

    name: str
    resource_claim_name: str | None = None


class RequestMapping(Value):
    container_name: str
    request_name: str


class ExtendedClaim(Value):
    """The claim that the scheduler makes for extended resources that a DRA driver serves."""

    resource_claim_name: str
    request_mappings: tuple[RequestMapping, ...] = ()


class Requirements(Value):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: tuple[ClaimUse, ...] = ()

    @property
    def requested(self) -> dict[str, Amount]:
        """The requests as the API server defaults them: a limit stands for a missing request."""
        return self.limits | self.requests


class Container(Value):
    name: str
    resources: Requirements = Field(default_factory=Requirements)
    restart_policy: str | None = None

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for init containers only."""
        return self.restart_policy == "Always"

    @property
    def is_guaranteed(self) -> bool:
        """Whether its own requests for CPUs and memory equal its limits."""
        return all(
            0 < self.resources.requested.get(name, 0) == self.resources.limits.get(name) for name in ("cpu", "memory")
        )


class ContainerStatus(Value):
    name: str
    allocated_resources: dict[str, Quantity] = {}


class Condition(Value):
    type: str
    status: str | None = None
    reason: str | None = None
    message: str | None = None


class Owner(Value):
    kind: str
    name: str = ""
    controller: bool = False


class Pod(Value):
    name: str = Field("", validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    uid: str = Field("", validation_alias=AliasPath("metadata", "uid"))
    labels: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "labels"))
    annotations: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "annotations"))
    owners: tuple[Owner, ...] = Field((), validation_alias=AliasPath("metadata", "ownerReferences"))
    created_at: str | None = Field(None, validation_alias=AliasPath("metadata", "creationTimestamp"))
    deleted_at: str | None = Field(None, validation_alias=AliasPath("metadata", "deletionTimestamp"))
    node_name: str | None = Field(None, validation_alias=AliasPath("spec", "nodeName"))
    containers: tuple[Container, ...] = Field(validation_alias=AliasPath("spec", "containers"))
    init_containers: tuple[Container, ...] = Field((), validation_alias=AliasPath("spec", "initContainers"))
    overhead: dict[str, Quantity] = Field({}, validation_alias=AliasPath("spec", "overhead"))
    resources: Requirements = Field(default_factory=Requirements, validation_alias=AliasPath("spec", "resources"))
    scheduler_name: str = Field("default-scheduler", validation_alias=AliasPath("spec", "schedulerName"))
    priority: int | None = Field(None, validation_alias=AliasPath("spec", "priority"))
    claims: tuple[PodClaim, ...] = Field((), validation_alias=AliasPath("spec", "resourceClaims"))
    claim_statuses: tuple[PodClaim, ...] = Field((), validation_alias=AliasPath("status", "resourceClaimStatuses"))
    extended_claim: ExtendedClaim | None = Field(
        None, validation_alias=AliasPath("status", "extendedResourceClaimStatus")
    )
    phase: str = Field("Pending", validation_alias=AliasPath("status", "phase"))
    reason: str | None = Field(None, validation_alias=AliasPath("status", "reason"))
    message: str | None = Field(None, validation_alias=AliasPath("status", "message"))
    nominated_node: str | None = Field(None, validation_alias=AliasPath("status", "nominatedNodeName"))
    reported_qos_class: str | None = Field(None, validation_alias=AliasPath("status", "qosClass"))
    conditions: tuple[Condition, ...] = Field((), validation_alias=AliasPath("status", "conditions"))
    started_at: str | None = Field(None, validation_alias=AliasPath("status", "startTime"))
    allocated: dict[str, Quantity] = Field({}, validation_alias=AliasPath("status", "allocatedResources"))
    enacted: dict[str, Quantity] = Field({}, validation_alias=AliasPath("status", "resources", "requests"))
    statuses: tuple[ContainerStatus, ...] = Field((), validation_alias=AliasPath("status", "containerStatuses"))
    init_statuses: tuple[ContainerStatus, ...] = Field(
        (), validation_alias=AliasPath("status", "initContainerStatuses")
    )

    @cached_property
    def key(self) -> PodName:
        return PodName(self.namespace, self.name)

    @property
    def kubelet_uid(self) -> str:
        """The kubelet knows a static pod by its config hash, not by its mirror's UID."""
        return self.annotations.get(_CONFIG_HASH, self.uid)

    @property
    def is_static(self) -> bool:
        return _CONFIG_HASH in self.annotations

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return self.deleted_at is not None

    @property
    def long_running_containers(self) -> list[Container]:
        """Its sidecars and app containers."""
        return [*(container for container in self.init_containers if container.is_sidecar), *self.containers]

    @property
    def has_pod_level_resources(self) -> bool:
        return bool(self.resources.requested)

    @cached_property
    def qos_class(self) -> Literal["Guaranteed", "Burstable", "BestEffort"]:
        pairs = self._qos_pairs()
        # Kubernetes 1.34 to 1.36 give this class to any pod whose own `resources` is there but empty.
        emptied = self.reported_qos_class == "BestEffort" and "resources" in self.model_fields_set
        if emptied or not any(request > 0 or limit > 0 for request, limit in pairs):
            return "BestEffort"
        return "Guaranteed" if all(request == limit > 0 for request, limit in pairs) else "Burstable"

    def _qos_pairs(self) -> list[tuple[Amount, Amount]]:
        if self.has_pod_level_resources:
            requests = self.pod_requests
            return [(requests.get(name, 0), self.resources.limits.get(name, 0)) for name in ("cpu", "memory")]
        return [
            (container.resources.requested.get(name, 0), container.resources.limits.get(name, 0))
            for container in (*self.init_containers, *self.containers)
            for name in ("cpu", "memory")
        ]

    @cached_property
    def total_requests(self) -> Mapping[str, Amount]:
        """What the pod takes from the node's plain totals, one of its `pods` included."""
        return _sum(self.pod_requests | self._while_resizing(), self.overhead, {"pods": 1})

    def _while_resizing(self) -> dict[str, Amount]:
        """Each pod-level request counts with the largest of what is asked, granted and in force."""
        if not self.enacted:
            return {}
        refused = any((each.type, each.reason) == ("PodResizePending", "Infeasible") for each in self.conditions)
        sources = (self.allocated, self.enacted, {} if refused else self.pod_requests)
        return {name: max(source.get(name, 0) for source in sources) for name in self.resources.requested}

    @property
    def pod_requests(self) -> dict[str, Amount]:
        """As the API server defaults them: from the containers, else from the pod's limit. Hugepages, the other way."""
        limits = self.resources.limits
        hugepages = {name: size for name, size in limits.items() if name.startswith("hugepages-")}
        return limits | self.container_requests() | hugepages | self.resources.requests

    def container_requests(self) -> dict[str, Amount]:
        """The most that its containers ask for at one time."""
        # During a resize the kubelet counts what it has granted, not what the spec asks.
        granted = {status.name: status.allocated_resources for status in (*self.init_statuses, *self.statuses)}
        return self._peak(lambda container: container.resources.requested | granted.get(container.name, {}))

    def with_default_limits(self) -> "Pod":
        """The pod as an API server from 1.37 stores it: a limit that all containers have also becomes the pod's."""
        requests, summed = self.pod_requests, self._peak(lambda container: container.resources.limits)
        limits = {
            name: max(requests[name], summed.get(name, 0))
            for name in requests.keys() & {"cpu", "memory"}
            if all(name in each.resources.limits for each in (*self.init_containers, *self.containers))
        }
        resources = self.resources.model_copy(update={"limits": limits | self.resources.limits})
        fields = {name: getattr(self, name) for name in Pod.model_fields}  # a copy would keep the cached properties
        fields["resources"] = resources
        return Pod.model_construct(**fields)

    def _peak(self, amounts: Callable[[Container], Mapping[str, Amount]]) -> dict[str, Amount]:
        running: dict[str, Amount] = {}
        peak: Counter[str] = Counter()
        for index, container in enumerate((*self.init_containers, *self.containers)):
            with_it = _sum(running, amounts(container))
            if container.is_sidecar or index >= len(self.init_containers):
                running = with_it
            peak |= Counter(with_it)
        return dict(peak)


def _sum(*parts: Mapping[str, Amount]) -> dict[str, Amount]:
    total: dict[str, Amount] = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total
