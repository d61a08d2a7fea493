import json

import pytest

from nrt_operator.cli.main import main
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.nrt.topology import Topology
from sandbox import Hardware

# Sockets, last-level caches, and the type of zone that holds a NUMA node, a socket and a cache.
KNOWN = {
    "xeon-2s-smt-hugepages": (2, 2, "Socket", None, "Node"),
    "xeon-2s-interleaved": (2, 2, "Socket", None, "Node"),
    "xeon-snc-hugepages": (2, 2, "Socket", None, "Socket"),
    "xeon-offline-cpus": (4, 4, None, "Node", "Socket"),
    "opteron-4s-8-nodes": (4, 8, "Socket", None, "Node"),
    "ryzen-two-l3": (1, 2, "Socket", None, "Node"),
    "arm-2s-4-nodes": (2, 4, "Socket", None, "Node"),
    "laptop-hybrid": (1, 1, "Socket", None, "Node"),
}


@pytest.fixture
def snapshot(capsys, tmp_path):
    def zones(sysfs, *flags):
        paths = "--sysfs-root", str(sysfs), "--kubelet-dir", str(tmp_path), "--node-name", "n1"
        assert main(["snapshot", "-o", "json", *paths, *flags]) == 0
        return {zone.name: zone for zone in Topology.from_wire(json.loads(capsys.readouterr().out), "").zones}

    return zones


def cpus(zone):
    return parse_cpu_list(zone.attributes.get("cpuset", ""))


def test_recorded_machines(machine, snapshot):
    plain, zones = snapshot(machine.sysfs), snapshot(machine.sysfs, "--socket-zones", "--cache-zones")
    assert [(z.name, z.resources, z.costs) for z in zones.values()][: len(plain)] == [
        (z.name, z.resources, z.costs) for z in plain.values()
    ]
    by_type = {kind: [z for z in zones.values() if z.type == kind and cpus(z)] for kind in ("Node", "Socket", "Cache")}
    online = machine.facts["online_cpus"]
    assert sorted(cpu for zone in by_type["Socket"] for cpu in cpus(zone)) == online
    assert sorted(cpu for zone in by_type["Cache"] for cpu in cpus(zone)) in (online, [])
    for node in machine.facts.get("nodes", ()):
        assert sorted(cpus(zones[f"node-{node['id']}"])) == node["cpus"]
    for zone in zones.values():
        line = [zone]
        while line[-1].parent:
            line.append(zones[line[-1].parent])
            assert len(line) <= 3 and cpus(line[-2]) <= cpus(line[-1])
    if machine.name in KNOWN:
        sockets, caches, *holders = KNOWN[machine.name]
        assert (len(by_type["Socket"]), len(by_type["Cache"])) == (sockets, caches)
        for group, holder in zip(by_type.values(), holders, strict=True):
            assert {zone.parent and zones[zone.parent].type for zone in group} == {holder}


@pytest.mark.parametrize(
    ("flags", "parents"),
    [
        ([], {"node-0": None, "node-1": None}),
        (["--socket-zones"], {"node-0": "socket-0", "node-1": "socket-0", "socket-0": None}),
        (["--cache-zones"], {"node-0": None, "node-1": None, "cache-0": None}),
    ],
)
def test_a_parent_is_always_a_published_zone(flags, parents, snapshot, tmp_path):
    Hardware(sockets=1, zones_per_socket=2, cores_per_zone=1).write(tmp_path)
    assert {name: zone.parent for name, zone in snapshot(tmp_path / "sys", *flags).items()} == parents
