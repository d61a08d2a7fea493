"""The object against sysfs and the pods' cgroups."""

from sandbox import MIB, amounts, create_pod, wait_for_phase, wait_until
from sandbox.vm.kernel import ZONES
from tests.support.node_steps import PATIENCE, TOPOLOGY, agreed_figures, delete_workloads, free_cpus, guaranteed


def test_the_object_follows_a_pod_in_each_zone(chart):
    vm = chart.vm
    idle = agreed_figures(vm)
    assert (idle["node-0 cpu"], idle["node-1 cpu"], idle["node-0 costs"]) == ((2, 1, 1), (2, 2, 2), (10, 21))

    # Only node-1 has 96Mi of hugepages, and it then has too few for the other pod.
    pods = [
        create_pod(vm, guaranteed("large", 1, "512Mi", "96Mi")),
        create_pod(vm, guaranteed("small", 1, "256Mi", "48Mi")),
    ]
    for each in pods:
        wait_for_phase(vm, each, "Running", PATIENCE)
    assert free_cpus(vm) == [0, 1]
    assert amounts(vm.api.get(TOPOLOGY), "hugepages-2Mi") == [16 * MIB, 32 * MIB]

    delete_workloads(vm)
    assert agreed_figures(vm) == idle


def test_the_object_follows_a_cpu_that_goes_offline(chart):
    switch = "/sys/devices/system/cpu/cpu3/online"
    chart.vm.ssh(f"echo 0 >{switch}")
    try:
        assert free_cpus(chart.vm) == [1, 1]
    finally:
        chart.vm.ssh(f"echo 1 >{switch}")
    assert free_cpus(chart.vm) == [1, 2]


def test_the_object_follows_fewer_hugepages(chart):
    """The kubelet does not hand out the memory that is freed, so meanwhile the kernel is no judge of that."""
    vm, pages = chart.vm, f"{ZONES}/node1/hugepages/hugepages-2048kB/nr_hugepages"
    vm.ssh(f"echo 48 >{pages}")
    try:
        wait_until(lambda: amounts(vm.api.get(TOPOLOGY), "hugepages-2Mi")[1] == 96 * MIB, "96Mi in node-1", 120, 1)
    finally:
        vm.ssh(f"echo 64 >{pages}")
    assert agreed_figures(vm)["node-1 hugepages-2Mi"] == (128 * MIB,) * 3
