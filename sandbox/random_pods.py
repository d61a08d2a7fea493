"""Seeded random nodes and pods, which between them reach every policy, scope and kind of resource."""

import random
from dataclasses import dataclass
from itertools import product
from typing import Any

from sandbox import FLAT, GIB, NIC, WIDE, Cluster, Device, Hardware, Json, Node, container, pod, sidecar, start_agent

MIXED = "example.com/mixed"
POLICIES = ("single-numa-node", "restricted", "best-effort", "none")
MACHINES = (
    Hardware(memory_per_zone=16 * GIB),
    Hardware(zones_per_socket=2, cores_per_zone=4, memory_per_zone=16 * GIB),
    Hardware(sockets=3, cores_per_zone=6, threads_per_core=1, memory_per_zone=16 * GIB),
    Hardware(zones_per_socket=3, cores_per_zone=3, memory_per_zone=12 * GIB),
    Hardware(sockets=1, cores_per_zone=12, memory_per_zone=48 * GIB),
)


@dataclass(frozen=True)
class Setup:
    """A node's machine and kubelet settings, with the seed of the pods to send to it."""

    seed: str
    hardware: Hardware
    policy: str
    scope: str
    cpus: bool = True
    memory: bool = True
    whole_cores: bool = False
    closest: bool = False


def random_setups(seed: int, count: int) -> list[Setup]:
    """Each policy and scope in turn; the rest by chance."""
    rng, pairs = random.Random(seed), list(product(POLICIES, ("container", "pod")))
    return [
        Setup(
            f"{seed}/{index}",
            rng.choices(MACHINES, (4, 4, 1, 2, 1))[0],
            *pairs[index % len(pairs)],
            cpus=rng.random() < 0.87,
            memory=rng.random() < 0.75,
            whole_cores=rng.random() < 0.25,
            closest=rng.random() < 0.4,
        )
        for index in range(count)
    ]


def start_node(cluster: Cluster, name: str, setup: Setup) -> Node:
    """Starts a kubelet with these settings, and its agent."""
    zones = list(setup.hardware.zones)
    places = [zones[:1], zones[-1:], zones[-1:], zones[-2:], []]
    mixed = [Device(f"mixed{index}", place) for index, place in enumerate(places)]
    devices = dict(setup.hardware.default_devices())
    settings: dict[str, Any] = {
        "topology_policy": setup.policy,
        "scope": setup.scope,
        "cpu_policy": "static" if setup.cpus else "none",
        "memory_policy": "Static" if setup.memory else "None",
        "config": {
            "cpuManagerPolicyOptions": {"full-pcpus-only": "true"} if setup.cpus and setup.whole_cores else None,
            "topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "true"} if setup.closest else None,
        },
    }
    node = cluster.add_node(name, setup.hardware, devices=devices | {MIXED: mixed}, **settings)
    start_agent(node)
    return node


def random_pod(rng: random.Random, name: str, setup: Setup) -> Json:
    """A pod's manifest, sized for the setup's machine. Most are Guaranteed, and some have init containers."""
    guaranteed = rng.random() < 0.85
    kinds = [rng.choice([container, container, sidecar]) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
    apps = rng.choice([1, 1, 1, 2, 2, 3])
    made = [make(*_random_requests(rng, setup), guaranteed=guaranteed) for make in (*kinds, *[container] * apps)]
    if rng.random() < 0.02:
        made = [container(None, None) for _ in made]
        return pod(name, *made[-apps:], resources=rng.choice([None, {"limits": {"cpu": "3", "memory": "2Gi"}}]))
    return pod(name, *made[-apps:], init=made[:-apps])


def _random_requests(rng: random.Random, setup: Setup) -> tuple[int | str, str, dict[str, int | str]]:
    """Mostly a part of one zone, and now and then more than a zone."""
    hardware = setup.hardware
    zone_cpus, zone_mib = len(hardware.cpus_of_zone(0)), hardware.memory_per_zone // 2**20 - 3072
    wide = rng.random() < 0.12
    count = rng.randint(zone_cpus, zone_cpus * 3 // 2 + 1) if wide else rng.randint(1, max(zone_cpus // 3, 3))
    if setup.whole_cores and rng.random() < 0.9:
        count += count % hardware.threads_per_core
    cpu = rng.choice(["300m", "1500m"]) if rng.random() < 0.18 else count
    spans = rng.random() < (0.6 if wide else 0.04)
    memory = f"{rng.randint(zone_mib, zone_mib * 3 // 2) if spans else rng.randint(100, zone_mib // 3)}Mi"
    extras: dict[str, int | str] = {
        NIC: rng.randint(5, 6) if wide else rng.choice([0, 1, 1, 1, 2, 2, 3]),
        WIDE: rng.choice([1, 1, 2]),
        FLAT: rng.choice([1, 1, 2]),
        MIXED: rng.choice([1, 1, 2, 3]),
        "hugepages-2Mi": f"{2 * rng.randint(1, 700 if wide else 300)}Mi",
        "hugepages-1Gi": f"{rng.randint(1, 3 if wide else 2)}Gi",
    }
    chosen = {name: amount for name, amount in extras.items() if rng.random() < (0.25 if name == NIC else 0.07)}
    return cpu, "1.1Gi" if rng.random() < 0.005 else memory, chosen
