import json
import os
from pathlib import Path

import psutil
import pytest

from nrt_operator.cli.main import main
from nrt_operator.errors import NrtError
from nrt_operator.machine.reader import MachineReader
from nrt_operator.nrt.topology import Topology
from sandbox import Hardware


def snapshot(capsys, sysfs, *flags):
    assert main(["snapshot", "-o", "json", f"--sysfs-root={sysfs}", f"--kubelet-dir={sysfs}/none", *flags]) == 0
    return Topology.from_wire(json.loads(capsys.readouterr().out), "")


def made_up(folder, **shape):
    Hardware(**shape).write(folder)
    return folder / "sys"


def test_a_recorded_machine_is_read_as_it_is(machine):
    read, facts = MachineReader(machine.sysfs).read(), machine.facts
    assert sorted(read.cpus) == facts["online_cpus"]
    expected = facts.get("nodes") or [{"id": 0, "cpus": facts["online_cpus"]}]
    assert [node.id for node in read.nodes] == [node["id"] for node in expected]
    for node, known in zip(read.nodes, expected, strict=True):
        seen = {
            "id": node.id,
            "cpus": sorted(node.cpus),
            "memory_bytes": node.memory,
            "hugepages": {str(size // 1024): pages for size, pages in node.hugepages.items()},
            "distances": {str(other): distance for other, distance in node.distances.items()},
        }
        assert {key: seen[key] for key in known} == known
    if "memory_bytes" not in expected[0]:
        assert read.nodes[0].memory == facts["machine_memory_bytes"]


def test_the_snapshot_of_a_recorded_machine_has_no_gap_that_breaks_a_scheduler(machine, capsys):
    topology = snapshot(capsys, machine.sysfs)
    real = {node["id"]: len(node["cpus"]) for node in machine.facts.get("nodes", ())}
    real = real or {0: len(machine.facts["online_cpus"])}
    assert {numa_id: zone.resources["cpu"].capacity for numa_id, zone in topology.numa_zones.items()} == real
    low = [zone.numa_id for zone in topology.zones if zone.numa_id < 64]
    assert low == list(range(len(low)))
    assert len({tuple(zone.resources) for zone in topology.zones}) == 1
    assert [zone.numa_id for zone in snapshot(capsys, machine.sysfs, "--fill-gaps=false").zones] == list(real)


def test_the_machine_at_hand():
    read = MachineReader(Path("/sys")).read()
    assert os.sched_getaffinity(0) <= read.cpus.keys()
    assert frozenset().union(*(node.cpus for node in read.nodes)) == read.cpus.keys()
    assert sum(node.memory for node in read.nodes) >= psutil.Process().memory_info().rss


def test_twelve_zones_come_in_numeric_order(tmp_path, capsys):
    topology = snapshot(capsys, made_up(tmp_path, zones_per_socket=6, cores_per_zone=1))
    in_order = [f"node-{numa_id}" for numa_id in range(12)]
    assert [zone.name for zone in topology.zones] == in_order
    assert all(list(zone.costs) == in_order for zone in topology.zones)


def test_zones_keep_their_ids_across_a_gap(tmp_path, capsys):
    nodes = made_up(tmp_path) / "devices/system/node"
    (nodes / "node1").rename(nodes / "node8")
    for path, text in {"online": "0,8", "node0/distance": "10 40", "node8/distance": "40 10"}.items():
        (nodes / path).write_text(f"{text}\n")
    topology = snapshot(capsys, tmp_path / "sys")
    assert [zone.is_placeholder for zone in topology.zones] == [False, *[True] * 7, False]
    assert topology.zones[0].costs == {"node-0": 10, "node-8": 40}


@pytest.mark.parametrize("path", ["cpu/online", "node/node0/meminfo", "node/node0/distance", "node/node1/cpulist"])
def test_a_file_that_makes_no_sense_is_named(tmp_path, path):
    sysfs = made_up(tmp_path)
    (sysfs / "devices/system" / path).write_text("what?\n")
    with pytest.raises(NrtError, match=f"{path}.*--sysfs-root"):
        MachineReader(sysfs).read()


def test_a_folder_that_is_no_sysfs(tmp_path, capsys):
    assert main(["snapshot", f"--sysfs-root={tmp_path}"]) == 2
    assert (
        capsys.readouterr().err == f"error: {tmp_path} lists no CPUs; mount the node's /sys there or set --sysfs-root\n"
    )
