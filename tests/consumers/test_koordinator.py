"""koord-scheduler and koord-manager with `--koordinator`, on Koordinator's own copy of the CRD.

koordlet does not run, so nothing applies the CPU sets, and the tests write the NodeMetric in its place.
"""

import json
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from sandbox import (
    GIB,
    NODES,
    PODS,
    TOPOLOGIES,
    amounts,
    attributes,
    container,
    delete_pods,
    pod,
    quantity,
    run_pod,
    wait_until,
)
from tests.support.agents import RunningAgent, wait_until_quiet
from tests.support.consumers.programs import supplied
from tests.support.consumers.schedulers import Koordinator, refusal
from tests.support.koordinator_peers import (
    BATCH_CPU,
    BATCH_MEMORY,
    MID_CPU,
    MID_MEMORY,
    PRIORITY,
    QOS,
    RESERVATION,
    STATUS,
    SYSTEM,
    ids,
)

NODE_METRICS = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics"
MANAGERS_OFF = {"topology_policy": "none", "cpu_policy": "none", "memory_policy": "None"}


@pytest.fixture(autouse=True)
def _crd(cluster):
    cluster.install_crds(*supplied("topology.node.k8s.io_noderesourcetopologies.yaml"))


def submit(scheduler, name, qos, tier, *containers):
    """Returns what koord-scheduler granted once the pod runs, or None if it refused the pod."""
    manifest = pod(name, *containers)
    manifest["metadata"]["labels"] = {QOS: qos, PRIORITY: f"koord-{tier}"}
    scheduler.submit(manifest)

    def decided():
        found = scheduler.cluster.api.get(f"{PODS}/{name}")
        return found if refusal(found) or found["status"]["phase"] != "Pending" else None

    found = wait_until(decided, f"a decision on {name}", 90)
    if refusal(found):
        delete_pods(scheduler.cluster, name)
        return None
    assert found["status"]["phase"] == "Running", found["status"]
    return json.loads(found["metadata"]["annotations"][STATUS])


def fill_with_cpu_sets(scheduler, label):
    """The CPU sets of as many LSR pods of one core as the scheduler places."""
    granted = []
    while grant := submit(scheduler, f"{label}{len(granted)}", "LSR", "prod", container(2)):
        granted.append(grant)
    return granted


def pinned_by_kubelet(node, found):
    return ids(",".join(node.state("cpu_manager_state")["entries"][found["metadata"]["uid"]].values()))


def test_every_free_cpu_is_given_out_once(cluster, recorder):
    node = cluster.add_node("n1", topology_policy="none")
    declared = {RESERVATION: '{"reservedCPUs":"8,24"}', SYSTEM: '{"cpuset":"9,25"}'}
    cluster.api.patch(f"{NODES}/n1", {"metadata": {"annotations": declared}})
    RunningAgent(node, "--koordinator").wait_ready()
    run_pod(node, pod("job", container(4, exits=0), restartPolicy="Never"), "Succeeded")
    plain = run_pod(node, pod("plain", container(2), init=[container(6)]))
    recorder.wait_for(node, "cpu", [8, 12])
    free = set(node.hardware.cpus) - {0, 16, 8, 24, 9, 25} - pinned_by_kubelet(node, plain)

    scheduler = Koordinator(cluster)
    granted = fill_with_cpu_sets(scheduler, "lsr")
    assert Counter(cpu for grant in granted for cpu in ids(grant["cpuset"])) == Counter(free)
    for grant in granted:
        (zone,) = grant["numaNodeResources"]
        assert ids(grant["cpuset"]) <= set(node.hardware.cpus_of_zone(zone["node"]))
    recorder.wait_for(node, "cpu", [0, 0])

    released = pinned_by_kubelet(node, plain) | ids(granted[0]["cpuset"])
    delete_pods(node, "plain", "lsr0")
    wait_until_quiet(recorder, node)
    again = fill_with_cpu_sets(scheduler, "again")
    assert Counter(cpu for grant in again for cpu in ids(grant["cpuset"])) == Counter(released)


def test_available_is_what_the_scheduler_still_grants_in_the_shared_pools(cluster, recorder):
    node = cluster.add_node("n1", **MANAGERS_OFF)
    RunningAgent(node, "--koordinator").wait_ready()
    scheduler = Koordinator(cluster)
    for name in ("a", "b"):
        assert submit(scheduler, name, "LS", "prod", container(10, "20Gi"))
    wait_until_quiet(recorder, node)
    cpus, memory = (max(recorder.amounts(node, resource)) for resource in ("cpu", "memory"))
    assert not submit(scheduler, "more-cpus", "LS", "prod", container(cpus + 1))
    assert not submit(scheduler, "more-memory", "LS", "prod", container(1, memory + GIB))
    assert submit(scheduler, "exact", "LS", "prod", container(cpus, memory))


def start_manager(cluster):
    program, *crds = supplied(
        "koord-manager",
        "slo.koordinator.sh_nodemetrics.yaml",
        "scheduling.koordinator.sh_devices.yaml",
        "scheduling.koordinator.sh_reservations.yaml",
        "scheduling.sigs.k8s.io_elasticquotas.yaml",
    )
    cluster.install_crds(*crds)
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "koordinator-system"}})
    config = {"metadata": {"name": "slo-controller-config"}, "data": {"colocation-config": '{"enable": true}'}}
    cluster.api.create("/api/v1/namespaces/koordinator-system/configmaps", config)
    return cluster.spawn(
        program,
        "--controllers=noderesource",
        "--feature-gates=WebhookFramework=false",
        "--enable-leader-election=false",
        "--enable-pprof=false",
        "--metrics-addr=0",
        "--health-probe-addr=0",
    )


def report_usage(node, cpus):
    """The system uses these CPUs and 2 GiB, and Prod pods could spare 8 CPUs and 16 GiB."""
    api, path = node.cluster.api, f"{NODE_METRICS}/{node.name}"
    if not api.find(path):
        api.create(
            NODE_METRICS,
            {
                "apiVersion": "slo.koordinator.sh/v1alpha1",
                "kind": "NodeMetric",
                "metadata": {"name": node.name},
                "spec": {},
            },
        )
    used = {"resources": {"cpu": str(cpus), "memory": "2Gi"}}
    status = {
        "updateTime": f"{datetime.now(UTC):%FT%TZ}",
        "nodeMetric": {"nodeUsage": used, "systemUsage": used},
        "prodReclaimableMetric": {"resource": {"resources": {"cpu": "8", "memory": "16Gi"}}},
    }
    api.patch(f"{path}/status", {"status": status})


def offered(node):
    allocatable = node.cluster.api.get(f"{NODES}/{node.name}")["status"]["allocatable"]
    return {name: quantity(allocatable.get(name, 0)) for name in (MID_CPU, MID_MEMORY, BATCH_CPU, BATCH_MEMORY)}


@pytest.mark.parametrize("settings", [MANAGERS_OFF, {}], ids=["managers-off", "managers-on"])
def test_the_manager_shares_the_object(cluster, recorder, report, settings):
    node = cluster.add_node("n1", **settings)
    agent = RunningAgent(node, "--koordinator").wait_ready()
    manager = start_manager(cluster)
    for cpus in (2, 6, 10, 14, 10, 6, 2):
        earlier, since = offered(node)[BATCH_CPU], time.monotonic()
        report_usage(node, cpus)
        manager.wait_until(lambda earlier=earlier: offered(node)[BATCH_CPU] != earlier, "update the Node")
        wait_until_quiet(recorder, node, 2)
        live = cluster.api.get(f"{TOPOLOGIES}/n1")
        sums = {name: sum(amounts(live, name, "allocatable")) for name in offered(node)}
        gaps = {name: amount - sums[name] for name, amount in offered(node).items()}
        report(f"{len(recorder.versions(node, since))} writes; the Node has more than the zones by {gaps}")
        assert len(recorder.versions(node, since)) <= 4
        assert (gaps[MID_CPU], gaps[MID_MEMORY], gaps[BATCH_CPU]) == (0, 0, 0)
        # koord-manager subtracts the reserved memory from a zone again: see docs/internals/koordinator.md.
        assert 0 <= gaps[BATCH_MEMORY] <= 7 * GIB
        assert "topologyManagerPolicy" in attributes(live)
    assert agent.metric("nrt_agent_overwrites_total") == 0
    assert agent.get("/readyz").status == 200


def test_batch_and_mid_pods_take_from_the_zones_that_the_scheduler_picks(cluster, recorder):
    node = cluster.add_node("n1", **MANAGERS_OFF)
    RunningAgent(node, "--koordinator").wait_ready()
    manager = start_manager(cluster)
    report_usage(node, 2)
    manager.wait_until(lambda: all(offered(node).values()), "update the Node")
    recorder.wait_for(node, MID_CPU, [4000, 4000])
    scheduler = Koordinator(cluster)

    grant = submit(scheduler, "etl", "BE", "batch", container(None, None, {BATCH_CPU: 3000, BATCH_MEMORY: "1Gi"}))
    (zone,) = grant["numaNodeResources"]
    left = recorder.amounts(node, BATCH_CPU)[zone["node"]] - 3000
    wait_until(
        lambda: f"{BATCH_CPU}={left}," in attributes(recorder.latest(node)["zones"][zone["node"]]).get("batchFree", "")
    )

    assert not submit(scheduler, "wide", "BE", "mid", container(None, None, {MID_CPU: 5000}))
    (zone,) = submit(scheduler, "stream", "BE", "mid", container(None, None, {MID_CPU: 3000}))["numaNodeResources"]
    recorder.wait_for(node, MID_CPU, [1000 if each == zone["node"] else 4000 for each in (0, 1)])
