"""Preemption by zone, with the stock kube-scheduler and real kubelets. A node has zones of 14 and 16 CPUs."""

import itertools

import pytest

from sandbox import (
    NIC,
    PODS,
    container,
    create_pod,
    pod,
    run_pod,
    start_agent,
    wait_for_phase,
    wait_until,
)
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.workloads import create_priority_class, refusal, rejections
from tests.support.clusters import started_cluster

pytestmark = pytest.mark.timeout(300)
SERIAL = itertools.count()
SLOW = {"lifecycle": {"preStop": {"sleep": {"seconds": 600}}}}
EVENTS = "/api/v1/namespaces/default/events"


@pytest.fixture(scope="module")
def scheduled():
    with started_cluster() as cluster:
        cluster.install_crds()
        create_priority_class(cluster, "high", 1000)
        yield cluster, NumaScheduler(cluster)


@pytest.fixture
def node(scheduled):
    cluster, _ = scheduled
    node = cluster.add_node(f"n{next(SERIAL)}")
    yield node
    assert rejections(cluster) == {}
    node.remove()
    cluster.api.delete(f"{PODS}?gracePeriodSeconds=0")
    cluster.api.delete(EVENTS)


def hold(node, name, cpus, *, slow=False, priority=None, more=None, **fields):
    held = container(cpus, "1Gi", more, **(SLOW if slow else {}), **fields)
    run_pod(node, pod(name, held, priorityClassName=priority, terminationGracePeriodSeconds=600 if slow else 1))


def urgent(node, *containers, name="urgent"):
    return create_pod(node.cluster, pod(name, *containers, priorityClassName="high", schedulerName=SCHEDULER))


def get(node, name):
    return node.cluster.api.get(f"{PODS}/{name}")


def staying(node):
    pods = node.cluster.api.items(PODS)
    return sorted(each["metadata"]["name"] for each in pods if "deletionTimestamp" not in each["metadata"])


def wait_for_nomination(node):
    wait_until(lambda: get(node, "urgent")["status"].get("nominatedNodeName") == node.name, "the nomination", 60)


def end(node, name):
    node.cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")


def test_on_a_full_node_the_victims_lie_in_one_zone(node):
    start_agent(node)
    for name, cpus in (("a", 8), ("b", 8), ("c", 8), ("d", 6)):
        hold(node, name, cpus)
    wait_for_phase(node.cluster, urgent(node, container(12)), "Running")
    assert staying(node) in (["a", "d", "urgent"], ["b", "c", "urgent"])


@pytest.mark.parametrize("held", [(14, 16), (8, 9)], ids=["by the scheduler", "by the extender"])
def test_a_victim_looks_the_same_whoever_evicts_it(node, held):
    start_agent(node)
    hold(node, "victim", held[0], slow=True)
    hold(node, "keeper", held[1], priority="high")
    preemptor = urgent(node, container(12))
    wait_for_nomination(node)
    (event,) = wait_until(lambda: node.cluster.api.items(f"{EVENTS}?fieldSelector=reason=Preempted"), "the Event")
    victim = get(node, "victim")
    (condition,) = [each for each in victim["status"]["conditions"] if each["type"] == "DisruptionTarget"]
    assert (condition["status"], condition["reason"]) == ("True", "PreemptionByScheduler")
    assert condition["message"] == f"{SCHEDULER}: preempting to accommodate a higher priority pod"
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 600
    assert (event["involvedObject"]["name"], event["reportingComponent"]) == ("victim", SCHEDULER)
    assert event["message"].endswith(f" on node {node.name}")
    end(node, "victim")
    wait_for_phase(node.cluster, preemptor, "Running")
    assert staying(node) == ["keeper", "urgent"]


def test_no_pod_is_evicted_where_no_zone_would_have_room_or_a_draining_pod_makes_it(scheduled, node):
    start_agent(node)
    hold(node, "draining", 7, slow=True, priority="high")
    hold(node, "low", 7)
    hold(node, "keeper", 10, priority="high")
    preemptor = urgent(node, container(12))
    wait_until(lambda: "no candidate node" in refusal(get(node, "urgent")), "the refusal of the preemption")
    assert (staying(node), scheduled[1].metric("nrt_extender_waiting_pods")) == (
        ["draining", "keeper", "low", "urgent"],
        1,
    )

    # The pod needs the room of both. Each replacement of the one victim must then wait, rather than be evicted in turn.
    node.cluster.api.delete(f"{PODS}/draining")
    wait_until(lambda: not node.cluster.api.find(f"{PODS}/low"), "the eviction", 60)
    create_pod(node.cluster, pod("replacement", container(7), schedulerName=SCHEDULER))
    wait_until(lambda: refusal(get(node, "replacement")), "the replacement to be refused")
    end(node, "draining")
    wait_for_phase(node.cluster, preemptor, "Running")
    assert staying(node) == ["keeper", "replacement", "urgent"]


def test_a_small_pod_leaves_the_preemptor_its_zone(node):
    start_agent(node)
    hold(node, "victim", 2, slow=True, more={NIC: 4})
    hold(node, "keeper", 2, priority="high", more={NIC: 4})
    preemptor = urgent(node, container(12, "1Gi", {NIC: 4}))
    wait_for_nomination(node)
    create_pod(node.cluster, pod("small", container(4), schedulerName=SCHEDULER))
    wait_until(lambda: "its room is kept" in refusal(get(node, "small")), "the small pod to be refused")
    end(node, "victim")
    wait_for_phase(node.cluster, preemptor, "Running")


def test_a_pod_preempts_once_the_nodes_object_appears(node):
    hold(node, "a", 14)
    hold(node, "b", 16)
    preemptor = urgent(node, container(8))
    wait_until(lambda: "no candidate node" in refusal(get(node, "urgent")), "the refusal of the preemption")
    start_agent(node)
    wait_for_phase(node.cluster, preemptor, "Running")
    assert len(staying(node)) == 2


def test_the_victim_that_holds_a_host_port_goes_too(node):
    start_agent(node)
    ports = {"ports": [{"containerPort": 80, "hostPort": 8080}]}
    hold(node, "large", 14)
    hold(node, "keeper", 15, priority="high")
    hold(node, "port", 1, **ports)
    wait_for_phase(node.cluster, urgent(node, container(12, **ports)), "Running")
    assert staying(node) == ["keeper", "urgent"]
