"""After each restart the pods change, so an object that merely stayed as it was would fail."""

from sandbox import wait_until
from tests.support.node_steps import NAMESPACE, PATIENCE, delete_workloads, free_cpus, guaranteed, restarts, start


def restart_under_a_pod(chart, service):
    start(chart.vm, guaranteed("db"))
    assert sum(free_cpus(chart.vm)) == 2
    chart.vm.ssh(f"systemctl restart {service}")
    chart.wait_for_kubelet()
    assert sum(free_cpus(chart.vm)) == 2
    delete_workloads(chart.vm)
    assert free_cpus(chart.vm) == [1, 2]


def test_the_agent_outlives_the_kubelet(chart):
    before = restarts(chart.agent())
    restart_under_a_pod(chart, "kubelet")
    assert restarts(chart.agent()) == before


def test_the_figures_stay_right_when_containerd_restarts(chart):
    restart_under_a_pod(chart, "containerd")


def test_a_new_agent_counts_older_pods_and_does_not_pin_their_volumes(chart):
    """A mount of the kubelet's directory includes the volumes that were mounted there when the container started."""
    vm = chart.vm
    uid = start(vm, guaranteed("db"))["metadata"]["uid"]
    vm.kubectl("delete", "pod", "--namespace", NAMESPACE, chart.agent()["metadata"]["name"])
    chart.agent()
    assert sum(free_cpus(vm)) == 2

    def traces():
        return vm.ssh(f"{{ cat /proc/[0-9]*/mountinfo || true; ls /var/lib/kubelet/pods; }} | grep {uid} | sort -u")

    assert traces()
    delete_workloads(vm)
    wait_until(lambda: not traces(), lambda: f"the pod's volumes to go:\n{traces()}", PATIENCE, 1)
    assert free_cpus(vm) == [1, 2]
