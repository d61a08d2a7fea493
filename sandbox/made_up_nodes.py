"""Objects of made-up nodes, from the agent's own accounting, for the benchmark of `fit` and its tests."""

from typing import Any

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import KubeletView, MemoryBlock, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.model.node import Node
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo, detailed_pod_info
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.templates.figures import with_state
from nrt_operator.settings.agent import AgentSettings
from sandbox import GIB, Hardware, Json
from sandbox.simulated_node import SimulatedNode


def pod_info(manifest: Json) -> PodInfo:
    return detailed_pod_info(manifest)


def made_up_node(*pods: Json, name: str = "n1", hardware: Hardware | None = None, **config: Any) -> Topology:
    """A sandbox node with those of the pods that it admits. `config` holds fields of KubeletConfig."""
    draft = idle_object(hardware, **config)
    snapshot = Snapshot([NodeInfo.of(draft)])
    for manifest in pods:
        snapshot.place(pod_info(manifest), draft.name)
    if isinstance(state := snapshot[draft.name].state, InputError):
        raise state
    return with_state(draft, name, state)


def holding_node(*pods: Json, name: str = "n1", hardware: Hardware | None = None, **config: Any) -> Topology:
    """A `made_up_node` whose object also says what each pod holds. Each pod needs a UID."""
    node = SimulatedNode(name, idle_object(hardware, **config))
    for manifest in pods:
        if not node.admit(manifest):
            raise InputError(f"{name} has no room for {manifest['metadata']['name']}")
    return node.topology


def _machine(hardware: Hardware) -> Machine:
    per_socket = hardware.cores_per_zone * hardware.zones_per_socket
    cpus = {cpu: Cpu(cpu, core, core // per_socket) for core in hardware.cores for cpu in hardware.cpus_of_core(core)}
    nodes = (
        NumaZone(
            zone,
            frozenset(hardware.cpus_of_zone(zone)),
            hardware.memory_per_zone,
            hardware.hugepages_per_zone,
            {other: hardware.distance(zone, other) for other in hardware.zones},
        )
        for zone in hardware.zones
    )
    return Machine(tuple(nodes), cpus)


def idle_object(hardware: Hardware | None = None, **config: Any) -> Topology:
    """The object of a sandbox node that runs no pod."""
    hardware = hardware or Hardware()
    machine, reserved = _machine(hardware), frozenset(hardware.cpus_of_core(0))
    huge = sum(size * pages for size, pages in hardware.hugepages_per_zone.items())
    memory = [
        MemoryBlock(resource, size - (huge + GIB * (node.id == 0)) * (resource == "memory"), (node.id,))
        for node in machine.nodes
        for resource, size in node.memory_capacity.items()
    ]
    devices = {
        resource: {device.id: frozenset(device.zones) for device in offered}
        for resource, offered in hardware.default_devices().items()
    }
    offered = Resources(frozenset(machine.cpus) - reserved, tuple(memory), devices)
    totals = {"cpu": len(offered.cpus), "pods": 110} | {resource: len(ids) for resource, ids in devices.items()}
    for block in memory:
        totals[block.resource] = totals.get(block.resource, 0) + block.size
    defaults: Json = {
        "cpu_manager_policy": "static",
        "memory_manager_policy": "Static",
        "topology_manager_policy": "single-numa-node",
        "reserved_system_cpus": reserved,
    }
    view = KubeletView(KubeletConfig(**defaults | config), offered)
    inputs = Inputs(machine, view, Node(name="idle", allocatable=dict(totals)))
    return draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="idle"))
