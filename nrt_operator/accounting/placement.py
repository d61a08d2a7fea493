"""Which containers the placement attributes cover: for the agent, which writes them, and for a reader outside."""

from collections.abc import Collection, Sequence
from itertools import product, starmap

from nrt_operator.accounting.attributes import NO_SUCH_POD
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import WHOLE_POD, Resources
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Pod
from nrt_operator.model.policies import TopologyPolicy
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.fingerprint import counted_by_scheduler, fingerprint
from nrt_operator.nrt.numaplacement import ContainerName, Placement
from nrt_operator.nrt.pinning import Managers, exclusive_to_scheduler, pinned_containers
from nrt_operator.nrt.topology import Topology

PLACING_POLICY = TopologyPolicy.SINGLE_NUMA_NODE
"""Under any other a container can be in several zones, which the format cannot say."""


def with_placement(topology: Topology, inputs: Inputs, ledger: Ledger) -> Topology:
    if topology.policy != PLACING_POLICY:
        return topology
    # The scheduler drops a placement that holds a container it does not count, and it counts no Pending pod.
    started = {pod.key for pod in inputs.pods if pod.phase != "Pending"}
    devices = topology.devices
    placed: dict[ContainerName, int] = {}
    for holder in ledger.holders:
        if holder.listed and holder.container != WHOLE_POD and (holder.pod in started or not inputs.node):
            if not (spans := _spans(holder.resources, inputs.machine, devices)):
                continue
            if not (common := frozenset.intersection(*spans)):
                return topology  # admitted under an earlier policy
            placed[ContainerName(holder.pod, holder.container)] = min(common)
    placement = Placement.encode(placed, inputs.machine.nodes[-1].id + 1)
    zones = tuple(
        zone.model_copy(update={"attributes": zone.attributes | {names.PLACEMENT_VECTOR: vector}})
        if zone.numa_id is not None and (vector := placement.vectors.get(zone.numa_id))
        else zone
        for zone in topology.zones
    )
    attributes = topology.attributes | {names.PLACEMENT_METADATA: placement.metadata}
    return topology.model_copy(update={"attributes": attributes, "zones": zones})


def _spans(held: Resources, machine: Machine, devices: Collection[str]) -> list[frozenset[int]]:
    """For each thing that is held, the zones that it is local to."""
    return [
        *(frozenset({node.id}) for node in machine.nodes if not node.cpus.isdisjoint(held.cpus)),
        *(frozenset({zone}) for block in held.memory for zone in block.zones),
        *(zones for name, ids in held.devices.items() if name in devices for zones in ids.values() if zones),
    ]


def placed_containers(topology: Topology, pods: Sequence[Pod]) -> dict[ContainerName, int]:
    """Given every pod of the node. Raises `InputError` rather than name a zone that may be wrong."""
    placement = Placement.read(topology)
    if placement is None:
        policy = topology.policy or "unknown"
        cause = "its publisher gives none" if policy == PLACING_POLICY else f"its policy is {policy}"
        raise InputError(f"the object has no placement attributes, since {cause}")
    devices = topology.devices
    if not _describes(topology, pods, devices):
        raise InputError("the object does not count the pods that the node has now")
    running = [pod for pod in pods if not pod.finished and pod.phase != "Pending"]
    # RTE counts a pod from its admission, and does not say which managers are on.
    admitted = [pod for pod in pods if not pod.finished and (pod.phase != "Pending" or pod.started_at)]
    decoded = decode(topology)
    is_stated = decoded.exclusive_cpus is not None
    for managers in [decoded.managers] if is_stated else starmap(Managers, product((True, False), repeat=2)):
        for counted in (running,) if is_stated else (running, admitted):
            containers = [
                ContainerName(pod.key, name) for pod in counted for name in pinned_containers(pod, devices, managers)
            ]
            if len(containers) == placement.containers:
                return placement.decode(containers)
    raise InputError(f"the object places {placement.containers} containers, which is not what the node's pods pin")


def _describes(topology: Topology, pods: Sequence[Pod], devices: Collection[str]) -> bool:
    """Whether the fingerprint, taken in any publisher's way, is that of these pods. A count alone can match by luck."""
    published = topology.fingerprint
    live = [pod for pod in pods if not pod.finished]
    ways = (
        [pod for pod in pods if counted_by_scheduler(pod, "Dedicated")],
        [pod for pod in pods if counted_by_scheduler(pod, "Shared")],
        live,
        pods,
        *([pod for pod in live if exclusive_to_scheduler(pod, devices, Managers(memory=on))] for on in (True, False)),
    )
    return published is None or any(
        fingerprint([*(pod.key for pod in counted), *extra]) == published
        for counted in ways
        for extra in ((), (NO_SUCH_POD,))
    )
