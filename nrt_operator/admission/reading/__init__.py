"""From an object, ours or another publisher's, to the state of the node's managers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nrt_operator.admission.masks import Distances
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading.checks import check_object
from nrt_operator.admission.reading.cpus import read_cpus
from nrt_operator.admission.reading.devices import read_devices
from nrt_operator.admission.reading.figures import whole_figures
from nrt_operator.admission.reading.memory import read_memory
from nrt_operator.admission.reading.missing import missing_facts
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.policies import MOST_SEARCHED_ZONES, PREFER_CLOSEST_NUMA_NODES
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.decoded import Decoded, DecodedZone, decode
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.topology import Topology


def read_state(topology: Topology, *, empty: bool = False) -> NodeState:
    """The state of the node's managers. Raises InputError if the object cannot be judged.

    With `empty`, the node is taken to run no pod, and all its devices to be healthy.
    """
    return state_of(decode(topology), empty=empty)


def state_of(node: Decoded, *, empty: bool = False) -> NodeState:
    """`read_state` for an object that is decoded already."""
    check_object(node, empty)
    all_zones = len(node.zones)
    if all_zones > MOST_SEARCHED_ZONES:
        node = _without_empty_zones(node)
    zones, managers = list(node.zones.values()), node.managers
    resources = {name for zone in zones for name in zone.resources}
    closest = is_true(node.topology_options.get(PREFER_CLOSEST_NUMA_NODES))
    distances = _distances(zones) if closest else None
    cpus, has_ids = read_cpus(node, empty) if managers.cpu and node.offers("cpu") else (None, False)
    missing = missing_facts(node, empty, cores=not has_ids, distances=closest and distances is None)
    return NodeState(
        tuple(zone.name for zone in zones),
        node.policy,
        node.scope,
        distances,
        cpus,
        read_memory(node, filter(is_memory, resources), empty) if managers.memory and node.offers("memory") else None,
        read_devices(node, resources.union(name for name, _ in missing.unlocated), empty),
        _zone_totals(zones, resources, empty) if missing.totals else node.node_free or {},
        missing,
        node.pod_level_managers,
        node.kubelet_minor,
        all_zones - len(zones),
        node.kubelet_down and not empty,
    )


def _without_empty_zones(node: Decoded) -> Decoded:
    """Drops the zones that no manager can ever choose, of which a machine such as the GB200 has dozens."""
    pins = node.managers.pins
    used = {
        numa_id: zone
        for numa_id, zone in node.zones.items()
        if any(figures.capacity and (name == "cpu" or pins(name)) for name, figures in zone.resources.items())
    }
    return replace(node, zones=used or node.zones)


def _distances(zones: Sequence[DecodedZone]) -> Distances | None:
    try:
        return tuple(tuple(zone.costs[other.name] for other in zones) for zone in zones)
    except KeyError:
        return None


def _zone_totals(zones: Sequence[DecodedZone], resources: Iterable[str], empty: bool) -> dict[str, Amount]:
    """The sum of each resource over the zones. Devices are left out, since their manager counts them exactly."""
    field = "allocatable" if empty else "available"
    return {
        name: sum(getattr(zone.resources[name], field) for zone in zones if name in zone.resources)
        for name in resources
        if not is_extended(name) and any(whole_figures(zones, name, "allocatable"))
    }
