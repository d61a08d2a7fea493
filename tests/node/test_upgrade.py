"""From the last release's chart and image to this checkout's."""

from sandbox import wait_until
from sandbox.vm import RELEASED, released_source
from tests.support.node_steps import (
    NAMESPACE,
    PATIENCE,
    ROOT,
    TOPOLOGY,
    container_statuses,
    delete_workloads,
    free_cpus,
    guaranteed,
    start,
)


def tags(installation):
    return {status["image"].rpartition(":")[2] for each in installation.pods() for status in container_statuses(each)}


def test_the_object_and_the_values_of_the_last_release_carry_over(installation):
    vm = installation.vm
    installation.remove()
    vm.kubectl("delete", "--ignore-not-found", "--filename", ROOT / "crds")
    # The second controller would only add emulated time.
    values = f"--set=image.tag={RELEASED}", "--set=controller.replicas=1", "--set=agent.settings.logFormat=json"
    installation.install(released_source() / "charts/nrt-operator", *values)
    assert tags(installation) == {RELEASED}
    start(vm, guaranteed("db", cpu=2))
    assert free_cpus(vm) == [1, 0]
    uid = vm.api.get(TOPOLOGY)["metadata"]["uid"]

    installation.upgrade("--set=image.tag=")
    vm.kubectl("apply", "--filename", ROOT / "crds")

    wait_until(lambda: RELEASED not in tags(installation), "the old pods to end", PATIENCE, 1)
    agent = installation.agent()["metadata"]["name"]
    assert vm.kubectl("logs", "--namespace", NAMESPACE, agent, "--container=agent", "--tail=1").startswith("{")
    assert free_cpus(vm) == [1, 0]
    delete_workloads(vm)
    assert free_cpus(vm) == [1, 2]
    metadata = vm.api.get(TOPOLOGY)["metadata"]
    assert metadata["uid"] == uid
    assert "nrt-operator.io/problem" not in metadata.get("labels", {})
