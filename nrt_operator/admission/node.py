"""A node as the kubelet's managers see it."""

from collections.abc import Mapping
from typing import NamedTuple

from nrt_operator.admission.cpus import Cpus
from nrt_operator.admission.devices import Devices
from nrt_operator.admission.masks import Distances
from nrt_operator.admission.memory import Memory
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount


class MissingFacts(NamedTuple):
    """What the object does not say. A verdict mentions only those that bear on its pod."""

    totals: bool = False
    managers: bool = False
    """Whether the CPU and memory managers are on, and with which options."""
    cores: bool = False
    memory_groups: bool = False
    distances: bool = False
    excluded: frozenset[str] = frozenset()
    cpu_options: tuple[str, ...] = ()
    """Those that are set and not modelled."""
    topology_options: tuple[str, ...] = ()
    problem: str | None = None
    """`stale` or `invalid`, if the controller has flagged the object."""
    warnings: tuple[str, ...] = ()
    """These bear on every pod."""
    unlocated: tuple[tuple[str, int], ...] = ()
    """By resource, the devices that the node has in unknown zones."""
    unlocated_free: bool = False
    """On a live node they are unhealthy; on a fresh one they would be free."""


class NodeState(NamedTuple):
    """What a kubelet's managers know at one moment. It never changes in place, so a simulation forks without a copy."""

    zones: tuple[str, ...]
    policy: TopologyPolicy | None
    scope: TopologyScope | None
    distances: Distances | None
    """Given under prefer-closest-numa-nodes only."""
    cpus: Cpus | None
    """None where the manager is off."""
    memory: Memory | None
    devices: Mapping[str, Devices]
    totals: Mapping[str, Amount]
    """What is free by the node's plain arithmetic; with `missing.totals`, upper bounds from the zones."""
    missing: MissingFacts
    pod_level_managers: bool = False
    kubelet_minor: int | None = None
    empty_zones: int = 0
    """The zones that are left out of `zones`, since the machine has very many and these hold nothing."""
    kubelet_down: bool = False
    """The kubelet is down or still starting. The rest is what it last said."""
