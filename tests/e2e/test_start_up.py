"""`doctor` says before a restart that the kubelet will not start, and the real kubelet then exits."""

import pytest
import yaml

from sandbox import container, pod, run_pod, start_up

ALPHA = {"CPUManagerPolicyAlphaOptions": True}


def setting(**fields):
    def change(node):
        path = node.kubelet_dir / "config.yaml"
        config = yaml.safe_load(path.read_text())
        gates = config["featureGates"] | fields.get("featureGates", {})
        path.write_text(yaml.safe_dump(config | fields | {"featureGates": gates}))

    return change


def cpu_options(*names, **fields):
    return setting(cpuManagerPolicyOptions=dict.fromkeys(names, "true"), **fields)


def sysfs(path, old, new):
    def change(node):
        file = node.sysfs / "devices/system" / path
        file.write_text(file.read_text().replace(old, new))

    return change


CASES = {
    "an alpha option without its gate": (
        cpu_options("distribute-cpus-across-cores"),
        "CPUManagerPolicyAlphaOptions",
        "Alpha-level",
    ),
    "a misspelt option": (
        cpu_options("full-pcpu-only"),
        "did you mean full-pcpus-only",
        "unknown CPU Manager Policy option",
    ),
    "an option against the policy": (
        cpu_options("align-by-socket", featureGates=ALPHA),
        "does not work with the policy",
        "incompatible",
    ),
    "two options against each other": (
        cpu_options("full-pcpus-only", "distribute-cpus-across-cores", featureGates=ALPHA),
        "exclude each other",
        "at the same time",
    ),
    "a value that is no boolean": (
        setting(topologyManagerPolicyOptions={"prefer-closest-numa-nodes": "yes"}),
        "'yes'",
        "bad value",
    ),
    "a reserved CPU that is held": (
        setting(reservedSystemCPUs="0-1,16"),
        "gives the reserved CPUs 1",
        "not all reserved cpus",
    ),
    "reserved memory in another zone": (
        setting(reservedMemory=[{"numaNode": 1, "limits": {"memory": "1Gi"}}]),
        "of reserved memory in NUMA zone 0",
        "machine state is different",
    ),
    "memory that has moved": (
        sysfs("node/node1/meminfo", "33554432", "33511424"),
        "but the machine has",
        "machine state is different",
    ),
    "other hugepages": (
        sysfs("node/node0/hugepages/hugepages-2048kB/nr_hugepages", "512", "256"),
        "hugepages-2Mi",
        "machine state is different",
    ),
}


def errors(node):
    return start_up.start_up_errors(start_up.doctor(node))


@pytest.mark.timeout(600)
def test_each_cause_is_named_and_makes_the_kubelet_exit(add_node, tmp_path):
    node = add_node()
    run_pod(node, pod("db", container(2)))
    assert errors(node) == ""
    CASES["memory that has moved"][0](node)
    assert "memory_manager_state" in errors(node), "while the kubelet still runs"
    sysfs("node/node1/meminfo", "33511424", "33554432")(node)
    node.stop_kubelet()
    files = [
        node.kubelet_dir / "config.yaml",
        *node.sysfs.glob("devices/system/node/node*/**/*[os]"),
        *node.kubelet_dir.glob("*_state"),
    ]
    kept = {path: path.read_bytes() for path in files if path.is_file()}
    for name, (change, ours, theirs) in CASES.items():
        change(node)
        assert ours in errors(node), name
        node.spawn_kubelet()
        assert (node.kubelet.wait(60) != 0, theirs in node.kubelet.log) == (True, True), name
        for path, content in kept.items():
            path.write_bytes(content)
    assert errors(node) == ""
    node.start_kubelet()


def test_swap_stops_only_a_kubelet_that_is_set_to_fail_on_it(add_node):
    node = add_node()
    with (node.folder / "proc/swaps").open("a") as swaps:
        swaps.write("/swapfile file 1048576 0 -2\n")
    cases = {"by default": start_up.Case("swapoff", {"failSwapOn": None}), "allowed": start_up.Case(None)}
    trials = start_up.trials(node, cases)
    assert [("swapoff" in errors, starts) for _, errors, starts in trials] == [(True, False), (False, True)]


def test_a_kubelet_starts_on_an_overdrawn_zone_and_miscounts_it(add_node):
    node = add_node()
    reserved = {
        "systemReserved": {"memory": "40860Mi"},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "40Gi"}}],
    }
    ((_, errors, starts),) = start_up.trials(node, {"overdrawn": start_up.Case(None, reserved)})
    assert ("more than NUMA zone 0 has" in errors, starts) == (True, True)
    memory = node.state("memory_manager_state")["machineState"]["0"]["memoryMap"]["memory"]
    assert memory["allocatable"] > memory["total"]


def test_the_most_telling_settings(add_node):
    """`python -m benchmarks.start_up` tries them all."""
    names = ("reserved CPUs on EKS", "an unquoted CPU count", "a misspelt gate", "getting started, in a drop-in on EKS")
    trials = start_up.trials(add_node(), {name: start_up.CASES[name] for name in names})
    assert [(bool(errors), starts) for _, errors, starts in trials] == [(True, False)] * 3 + [(False, True)]
