"""The NodeResourceTopology object, from any publisher, and its wire form in both versions."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AliasPath, BeforeValidator, Field

from nrt_operator.errors import InputError
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json, Quantity, Value
from nrt_operator.nrt import names

NUMA_ZONE_TYPE = "Node"
SCHEDULER_ZONE_LIMIT = 64
"""The upstream scheduler has room for the ids below this."""
_NUMA_ZONE_NAME = re.compile(r"node-(\d{1,9})", re.ASCII)
_POLICY_NAMES: dict[str, str] = {
    TopologyPolicy.BEST_EFFORT: "BestEffort",
    TopologyPolicy.RESTRICTED: "Restricted",
    TopologyPolicy.SINGLE_NUMA_NODE: "SingleNUMANode",
}
_AGENTS_OWN = frozenset(
    {
        names.TOPOLOGY_OPTIONS,
        names.CPU_POLICY,
        names.CPU_OPTIONS,
        names.MEMORY_POLICY,
        names.MEMORY_GROUPS_ENFORCED,
        names.EXCLUSIVE_CPUS,
        names.EXCLUSIVE_MEMORY,
        names.EXCLUSIVE_DEVICES,
        names.NODE_FREE,
        names.CPU_CORES,
        names.CPU_SOCKETS,
        names.RESERVED_CPUS,
        names.FREE_CPUS,
        names.DEVICE_GROUPS,
        names.UNLOCATED_DEVICES,
        names.EXCLUDED_RESOURCES,
        names.UNREAD_STATE_FILES,
        names.KUBELET_DOWN,
        names.PARTIAL_PAGE_SIZES,
        names.COUNTED_PODS,
    }
)
"""The attributes that no other publisher writes."""


def zone_name(numa_id: int) -> str:
    return f"node-{numa_id}"


def numa_id(name: str) -> int:
    """The inverse of `zone_name`."""
    return int(name.removeprefix("node-"))


def legacy_policy(policy: str, scope: str) -> str:
    """The `topologyPolicies` entry for a topology manager policy and scope."""
    return f"{_POLICY_NAMES[policy]}{scope.capitalize()}Level" if policy in _POLICY_NAMES else "None"


LEGACY_POLICIES = {
    legacy_policy(policy, scope): (TopologyPolicy(policy), scope) for policy in _POLICY_NAMES for scope in TopologyScope
}
LEGACY_MEANINGS: dict[str, tuple[TopologyPolicy, TopologyScope | None]] = {
    "None": (TopologyPolicy.NONE, None),
    "BestEffort": (TopologyPolicy.BEST_EFFORT, None),
    "Restricted": (TopologyPolicy.RESTRICTED, None),
    **LEGACY_POLICIES,
}
"""What each entry of `topologyPolicies` says. The oldest name no scope."""


def _by_name(value_key: str | None) -> BeforeValidator:
    """The wire form has lists of named entries where the model has mappings."""

    def convert(entries: Any) -> Any:
        if not isinstance(entries, list):
            return {} if entries is None else entries
        try:
            return {entry["name"]: entry[value_key] if value_key else entry for entry in entries}
        except (KeyError, TypeError):
            raise InputError(f"every entry needs a name{' and a value' if value_key else ''}") from None

    return BeforeValidator(convert)


Attributes = Annotated[dict[str, str], _by_name("value")]


class ZoneResource(Value):
    capacity: Quantity
    allocatable: Quantity
    available: Quantity

    def to_wire(self, name: str) -> Json:
        return {
            "name": name,
            "capacity": format_quantity(self.capacity, name),
            "allocatable": format_quantity(self.allocatable, name),
            "available": format_quantity(self.available, name),
        }


NO_FIGURES = ZoneResource(capacity=0, allocatable=0, available=0)


class Zone(Value):
    name: str
    type: str = NUMA_ZONE_TYPE
    parent: str | None = None
    costs: Annotated[dict[str, int], _by_name("value")] = Field(default_factory=dict)
    attributes: Attributes = Field(default_factory=dict)
    resources: Annotated[dict[str, ZoneResource], _by_name(None)] = Field(default_factory=dict)

    @property
    def numa_id(self) -> int | None:
        """The id of a zone that schedulers take for a NUMA node."""
        match = _NUMA_ZONE_NAME.fullmatch(self.name) if self.type == NUMA_ZONE_TYPE else None
        return int(match[1]) if match else None

    @property
    def is_placeholder(self) -> bool:
        return self.attributes.get(names.PLACEHOLDER) == "true"

    def to_wire(self) -> Json:
        optional = {
            "parent": self.parent,
            "costs": [{"name": name, "value": value} for name, value in self.costs.items()],
            "attributes": _attribute_list(self.attributes),
            "resources": [self.resources[name].to_wire(name) for name in sorted(self.resources, key=resource_order)],
        }
        return {"name": self.name, "type": self.type} | {key: value for key, value in optional.items() if value}


class Topology(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    labels: dict[str, str] = Field(default_factory=dict, validation_alias=AliasPath("metadata", "labels"))
    annotations: dict[str, str] = Field(default_factory=dict, validation_alias=AliasPath("metadata", "annotations"))
    topology_policies: tuple[str, ...] = ()
    attributes: Attributes = Field(default_factory=dict)
    zones: tuple[Zone, ...]

    @classmethod
    def from_wire(cls, body: Json, source: str) -> Self:
        """Reads either version, without the attributes that our agent left behind when another publisher took over."""
        topology = cls._with_carried_attributes(body, source)
        if _AGENTS_OWN.isdisjoint(topology.attributes) or zones_writer(body) in (None, names.AGENT_MANAGER):
            return topology
        # Others write a placement too, but one that is among our leftovers is ours.
        frozen = _AGENTS_OWN | {names.PLACEMENT_METADATA}
        kept = {name: value for name, value in topology.attributes.items() if name not in frozen}
        return topology.model_copy(update={"attributes": kept})

    @classmethod
    def _with_carried_attributes(cls, body: Json, source: str) -> Self:
        """A write through v1alpha1 carries them in an annotation."""
        topology = cls.parse(body, source)
        carried = topology.annotations.get(names.ATTRIBUTES_ANNOTATION)
        if topology.attributes or carried is None:
            return topology
        try:
            attributes = json.loads(carried)
        except (ValueError, RecursionError):
            raise InputError(f"{source}: the annotation {names.ATTRIBUTES_ANNOTATION} is not JSON; remove it") from None
        return cls.parse(body | {"attributes": attributes}, source)

    @property
    def numa_zones(self) -> dict[int, Zone]:
        """The real NUMA zones by rising id."""
        zones = {zone.numa_id: zone for zone in self.zones if not zone.is_placeholder}
        return {numa_id: zones[numa_id] for numa_id in sorted(key for key in zones if key is not None)}

    @property
    def policy(self) -> str | None:
        """The topology manager's policy, if the object says."""
        return self.attributes.get(names.POLICY) or self._legacy[0]

    @property
    def scope(self) -> str | None:
        return self.attributes.get(names.SCOPE) or self._legacy[1]

    @property
    def _legacy(self) -> tuple[str | None, str | None]:
        first = self.topology_policies[0] if self.topology_policies else ""
        return LEGACY_MEANINGS.get(first, (None, None))

    @property
    def devices(self) -> frozenset[str]:
        """The extended resources that its zones list."""
        return frozenset(name for zone in self.zones for name in zone.resources if names.is_extended(name))

    @property
    def fingerprint(self) -> str | None:
        return self.attributes.get(names.FINGERPRINT) or self.annotations.get(names.FINGERPRINT_ANNOTATION)

    def to_wire(self, version: str) -> Json:
        annotations = dict(self.annotations)
        attributes = {}
        if version != "v1alpha1":
            attributes["attributes"] = _attribute_list(self.attributes)
        elif self.attributes:
            # v1alpha1 has no top-level attributes; schedulers know to look for the fingerprint in an annotation.
            annotations[names.ATTRIBUTES_ANNOTATION] = json.dumps(self.attributes, sort_keys=True)
            if names.FINGERPRINT in self.attributes:
                annotations[names.FINGERPRINT_ANNOTATION] = self.attributes[names.FINGERPRINT]
        metadata = {"name": self.name, "labels": self.labels, "annotations": annotations}
        return {
            "apiVersion": f"{names.GROUP}/{version}",
            "kind": names.KIND,
            "metadata": {key: value for key, value in metadata.items() if value},
            "topologyPolicies": list(self.topology_policies),
            **attributes,
            "zones": [zone.to_wire() for zone in self.zones],
        }


def resource_order(name: str) -> tuple[bool, bool, bool, str]:
    """cpu, memory, hugepages, then the rest by name."""
    return name != "cpu", name != "memory", not name.startswith("hugepages-"), name


def _attribute_list(attributes: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in sorted(attributes.items())]


def zones_writer(body: Json) -> str | None:
    """The field manager that last wrote the object's zones, if `managedFields` says.

    Zones that are meant to be added to carry the agent's name, and stay the agent's until someone replaces them.
    """
    signature = {"name": names.PUBLISHER, "value": names.AGENT_MANAGER}
    match body.get("zones"):
        case [{"attributes": [*attributes]}, *_] if signature in attributes:
            return names.AGENT_MANAGER
    writes = []
    metadata = body.get("metadata")
    entries = metadata.get("managedFields") if isinstance(metadata, dict) else None
    for entry in entries if isinstance(entries, list) else ():  # a saved file can hold anything
        match entry:
            case {"manager": str(manager), "fieldsV1": {"f:zones": _}}:
                writes.append((str(entry.get("time", "")), manager))
    return max(writes, key=lambda write: write[0])[1] if writes else None


def is_ours(body: Json) -> bool:
    return zones_writer(body) == names.AGENT_MANAGER


def last_writer(body: Json) -> str | None:
    """Who most likely made the latest change to what a publisher writes."""
    others = [
        entry
        for entry in body["metadata"].get("managedFields", ())
        if entry.get("manager") != names.AGENT_MANAGER
        and entry.get("fieldsV1", {}).keys() & {"f:zones", "f:attributes", "f:topologyPolicies"}
    ]
    return others[-1].get("manager") if others else zones_writer(body)
