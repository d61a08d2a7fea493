"""Preemption among the simulated scheduler and kubelets. tests/e2e/test_preemption.py has the real ones."""

from unittest import mock

import pytest

from sandbox import NIC, container, pod
from tests.support.simulation.kube_scheduler import ExtenderError
from tests.support.simulation.kubelet import TOPOLOGIES
from tests.support.simulation.placement_rules import REQUIRED, term
from tests.support.simulation.volumes import with_volume
from tests.support.simulation.world import World

FOREVER = 10**6
FULL, FRAGMENTED = (14, 16), (8, 9)
"""The CPUs of a node's two pods. For a pod of 12, kube-scheduler preempts on the first, and we do on the second."""
BOTH_WAYS = pytest.mark.parametrize("held", [FULL, FRAGMENTED], ids=["by the scheduler", "by the extender"])


@pytest.fixture
def make_world():
    worlds = []

    def make(held, nodes=1, drain_seconds=5, priorities=(0, 0), **settings):
        worlds.append(world := World(**settings))
        for index in range(nodes):
            world.add_node(name := f"n{index}")
            for zone, cpus in enumerate(held):
                place(world, f"{name}-low{zone}", name, cpus, drain_seconds=drain_seconds, priority=priorities[zone])
        world.advance(2)
        return world

    yield make
    for world in worlds:
        world.close()


def place(world, name, node, cpus, **options):
    """As another scheduler would."""
    world.create_pod(pod(name, container(cpus), nodeName=node), **options)


def urgent(world, name="urgent", **spec):
    world.create_pod(pod(name, container(12), **spec), priority=1000)


def waiting_count(world):
    async def count():
        return len(world.leader.extender.requeuer.waits)

    return world.loop.run_until_complete(count())


def is_running(world, name="urgent"):
    return world.pods[name]["status"]["phase"] == "Running"


@BOTH_WAYS
def test_one_victim_drains_while_the_pod_is_nominated(make_world, held):
    urgent(world := make_world(held))
    world.advance(4)
    assert (world.pods["urgent"]["status"]["nominatedNodeName"], is_running(world)) == ("n0", False)
    world.advance(15)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


@pytest.mark.parametrize(("held", "evictions"), [(FULL, 1), (FRAGMENTED, 0)])
def test_the_setting_turns_off_only_our_own_evictions(make_world, held, evictions):
    urgent(world := make_world(held, preempt=False))
    world.advance(60)
    assert len(world.api.evictions) == evictions


def test_a_pod_that_may_not_preempt_waits(make_world):
    urgent(world := make_world(FRAGMENTED), preemptionPolicy="Never")
    world.advance(60)
    assert (world.api.evictions, waiting_count(world)) == ([], 1)


@BOTH_WAYS
def test_no_pod_is_evicted_on_a_stale_object_and_the_pod_preempts_once_it_is_renewed(make_world, held):
    world = make_world(held)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": {"nrt-operator.io/problem": "stale"}}})
    world.advance(1)
    urgent(world)
    world.advance(60)
    assert (world.api.evictions, waiting_count(world)) == ([], 1)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": None}})
    world.advance(20)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


@BOTH_WAYS
def test_no_pod_is_evicted_on_a_copy_that_is_behind(make_world, held):
    world = make_world(held, drain_seconds=FOREVER)
    world.lags["pods"] = 30
    world.api.delete_pod("n0-low0")
    urgent(world)
    world.advance(90)
    assert world.api.evictions == []


@BOTH_WAYS
@pytest.mark.parametrize("seconds", [0.31, 0.32, 1])
@pytest.mark.parametrize("fault", ["restart", "new leader"])
def test_a_fault_in_mid_preemption_evicts_no_second_set(make_world, held, seconds, fault):
    urgent(world := make_world(held, nodes=2, drain_seconds=40))
    world.advance(seconds)
    if fault == "restart":
        world.kill_extender()
        world.advance(3)
        world.start_extender()
    else:
        world.restart_scheduler(on_other_host=True)
    world.advance(90)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


def test_a_pod_that_pins_nothing_leaves_the_preemptor_its_totals(make_world):
    """The failed Binding ends the nomination, by which kube-scheduler would keep them."""
    world = make_world(FULL)
    world.api.binding_faults.extend(["fails"] * 2)
    urgent(world)
    world.create_pod(pod("plain", container(10, guaranteed=False)))
    world.advance(60)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


def test_after_another_scheduler_has_taken_the_room_the_pod_backs_off(make_world):
    urgent(world := make_world((9, 9), drain_seconds=1))
    for round_ in range(300):  # it takes each zone that is freed
        world.advance(0.2)
        if world.kubelets["n0"].surely_admits(pod("", container(9))) and not is_running(world):
            place(world, f"other{round_}", "n0", 9, drain_seconds=1)
    assert 2 <= len(world.api.evictions) <= 3


def test_two_pods_that_exclude_each_other_preempt_on_different_nodes(make_world):
    world = make_world(FRAGMENTED, nodes=2)
    for name in ("first", "second"):
        world.create_pod(pod(name, container(12, ports=[{"hostPort": 80}])), priority=1000)
    world.advance(90)
    assert sorted(each.node for each in world.api.evictions) == ["n0", "n1"]
    assert (is_running(world, "first"), is_running(world, "second")) == (True, True)


@BOTH_WAYS
def test_an_object_that_is_stale_for_a_while_causes_no_second_set(make_world, held):
    urgent(world := make_world(held, nodes=2, drain_seconds=60))
    world.advance(2)
    (eviction,) = world.api.evictions
    for labels in ({"nrt-operator.io/problem": "stale"}, None):
        world.api.patch(TOPOLOGIES, eviction.node, {"metadata": {"labels": labels}})
        world.add_node(f"wakes-the-pod-{bool(labels)}", memory="None")
        world.remove_node(f"wakes-the-pod-{bool(labels)}")
        world.advance(45)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


def test_on_nodes_without_an_object_the_schedulers_one_set_of_victims_stands(make_world):
    world = make_world((7, 7, 8, 8), nodes=2, drain_seconds=60, priorities=[0] * 4, numa_nodes="pool=numa")
    for name, kubelet in world.kubelets.items():
        kubelet.tasks[1].cancel()
        world.api.remove(TOPOLOGIES, name)
    world.advance(1)
    urgent(world)
    world.advance(2)
    world.api.remove("pods", world.api.evictions[0].victim)
    world.advance(50)
    assert len({each.node for each in world.api.evictions}) == 1


@BOTH_WAYS
def test_a_new_leader_does_not_give_the_room_to_a_gated_pod(make_world, held):
    world = make_world(held, nodes=2, drain_seconds=60)
    world.create_pod(pod("gated", container(12), schedulingGates=[{"name": "example.com/wait"}]), priority=1500)
    urgent(world)
    world.advance(2)
    world.restart_scheduler(on_other_host=True)
    world.advance(90)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


def test_an_old_proposal_evicts_nothing_once_a_pod_that_leaves_makes_the_room(make_world):
    world = make_world((8, 4, 10), priorities=(1000, 0, 1000), drain_seconds=20)
    world.create_pod(pod("urgent", container(9, ports=[{"hostPort": 80}])), priority=1000)
    world.advance(5)
    world.api.delete_pod("n0-low2")
    world.advance(60)
    assert (world.api.evictions, is_running(world)) == ([], True)


def test_after_a_stale_object_only_one_of_two_pods_counts_on_a_pod_that_leaves(make_world):
    world = make_world(FULL, drain_seconds=FOREVER)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": {"nrt-operator.io/problem": "stale"}}})
    world.api.delete_pod("n0-low0")
    world.advance(1)
    urgent(world, "first")
    urgent(world, "second")
    world.advance(30)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": None}})
    world.advance(30)
    assert [each.victim for each in world.api.evictions] == ["n0-low1"]


def test_a_more_urgent_pod_that_takes_over_the_awaited_room_is_nominated_there(make_world):
    world = make_world(FRAGMENTED, drain_seconds=FOREVER, priorities=(0, 5000))
    urgent(world)
    world.advance(2)
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    world.create_pod(pod("finished", container(None, None, guaranteed=False), nodeName="n0"), drain_seconds=FOREVER)
    world.advance(1)
    world.api.delete_pod("finished")
    world.api.patch("pods", "finished", {"status": {"phase": "Failed", "conditions": [preempted]}})
    world.add_node("full")
    for zone, cpus in enumerate(FULL):
        place(world, f"full{zone}", "full", cpus)
    world.advance(1)
    world.create_pod(pod("most-urgent", container(12)), priority=2000)
    world.advance(0.1)
    assert world.pods["most-urgent"]["status"].get("nominatedNodeName") == "n0"


def test_a_pod_that_loses_the_room_of_a_leaving_pod_preempts_elsewhere(make_world):
    world = make_world((8, 9), drain_seconds=FOREVER, priorities=(0, 5000))
    world.add_node("other")
    for zone, cpus in enumerate(FRAGMENTED):
        place(world, f"other{zone}", "other", cpus)
    world.api.delete_pod("n0-low0")
    world.advance(2)
    urgent(world)
    world.advance(30)
    assert world.api.evictions == []
    place(world, "intruder", "n0", 5, priority=5000)
    world.advance(30)
    assert is_running(world)


@pytest.mark.parametrize(("repelled", "evictions"), [(None, 1), ("another", 1), ("urgent", 0)])
def test_a_proposal_that_comes_while_the_extender_reads_the_cluster_is_taken_up(make_world, repelled, evictions):
    world = make_world(FULL)
    world.kill_extender()
    world.create_pod(pod("urgent", container(12)) | {"metadata": {"name": "urgent", "labels": {"app": "urgent"}}}, 1000)
    world.advance(1)
    world.start_extender()
    world.restart_scheduler()
    world.advance(0.02)
    assert "it is reading the cluster" in world.pods["urgent"]["status"]["conditions"][0]["message"]
    if repelled:  # its binding also has the scheduler try the pod again
        affinity = {"podAntiAffinity": {REQUIRED: [term("kubernetes.io/hostname", app=repelled)]}}
        newcomer = pod("newcomer", container(None, None, guaranteed=False), nodeName="n0", affinity=affinity)
        world.create_pod(newcomer, 5000)
    world.advance(30)
    assert (len(world.api.evictions), is_running(world)) == (evictions, bool(evictions))


def test_the_proposal_for_a_pod_that_was_deleted_just_before_is_dropped(make_world):
    urgent(world := make_world(FULL, drain_seconds=FOREVER))
    body = world.pods["urgent"]
    world.advance(2)
    world.api.remove("pods", "urgent")
    world.advance(1)
    proposal = {"Pod": body, "NodeNameToMetaVictims": {"n0": {"Pods": [{"UID": world.api.evictions[0].victim}]}}}
    world.loop.run_until_complete(world.call("preempt", proposal))
    world.advance(40)
    writes = world.api.writes.total()
    world.advance(40)
    assert (world.api.writes.total(), world.leader.extender.cache.reserved) == (writes, {})


def test_room_that_comes_only_after_another_preemptor_does_not_void_a_proposal(make_world):
    world = make_world(FULL)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": {"nrt-operator.io/problem": "stale"}}})
    world.add_node("lax", "none")
    place(world, "slow", "lax", 14, drain_seconds=FOREVER)
    world.advance(2)
    world.create_pod(pod("wide", container(20, "40Gi")), priority=2000)
    world.advance(10)
    world.create_pod(pod("urgent", container(9)), priority=1000)
    world.advance(30)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": None}})
    world.advance(30)
    assert (world.pods["wide"]["status"]["nominatedNodeName"], is_running(world)) == ("lax", True)


def test_a_newcomer_must_leave_a_preemptor_its_room_also_once_its_init_container_has_ended(make_world):
    """While it holds 12Gi, the preemptor's memory goes to the second zone, like its CPUs. Later it does not."""
    world = make_world((), nodes=0)
    world.add_node("n0", "none")
    place(world, "stays", "n0", 6, priority=5000)
    world.advance(1)
    world.create_pod(pod("victim", container(8), init=[container(2, "12Gi")]), drain_seconds=1, init_seconds=2)
    world.advance(5)
    aligned = pod("urgent", container(2, "20Gi"))
    aligned["metadata"]["annotations"] = {"nrt-operator.io/alignment": "required"}
    world.create_pod(aligned, priority=1000)
    world.scheduler.attempts["urgent"] = 5  # for a long back-off
    world.advance(100)
    assert (len(world.api.evictions), is_running(world)) == (1, True)


def test_an_old_proposal_evicts_nothing_for_a_pod_that_has_been_woken_for_another_node(make_world):
    world = make_world(FULL)
    world.api.patch(TOPOLOGIES, "n0", {"metadata": {"labels": {"nrt-operator.io/problem": "stale"}}})
    world.add_node("empty")
    world.advance(1)
    world.api.patch(TOPOLOGIES, "empty", {"metadata": {"labels": {"nrt-operator.io/problem": "stale"}}})
    world.advance(1)
    urgent(world)
    world.scheduler.attempts["urgent"] = 5  # for a long back-off
    world.advance(0.1)
    for name in ("empty", "n0"):
        world.api.patch(TOPOLOGIES, name, {"metadata": {"labels": None}})
        world.advance(0.1)
    world.advance(30)
    assert (world.api.evictions, is_running(world)) == ([], True)


def test_a_pod_whose_failed_binding_is_made_again_elsewhere_leaves_no_trace_on_the_first_node(make_world):
    world = make_world(FRAGMENTED, nodes=2, drain_seconds=FOREVER, priorities=(0, 5000))
    urgent(world, "first")
    urgent(world, "second")
    world.advance(2)
    assert world.leader.extender.cache.reserved.keys() == {"n0", "n1"}
    world.create_pod(pod("plain", container("100m", guaranteed=False), schedulingGates=[{"name": "by-hand"}]), 2000)
    world.advance(1)
    world.api.binding_faults.append("fails")
    binding = {"PodName": "plain", "PodNamespace": "default", "PodUID": "plain"}
    with pytest.raises(ExtenderError):
        world.loop.run_until_complete(world.call("bind", binding | {"Node": "n0"}))
    world.loop.run_until_complete(world.call("bind", binding | {"Node": "n1"}))
    world.advance(30)

    async def nodes_with_the_pod():
        return [name for name, node in world.leader.extender.cache.items() if "plain" in (p.uid for p in node.pods)]

    assert world.loop.run_until_complete(nodes_with_the_pod()) == ["n1"]


def test_the_schedulers_victim_is_spared_if_its_devices_would_let_a_pod_lose_its_alignment(make_world):
    """Under the policy none the kubelet takes any free NICs, and so far all of those are in the second zone."""
    world = make_world((), nodes=0)
    world.add_node("n0", "none", "pod", "None")
    with mock.patch("random.randrange", return_value=0):
        for name, cpus, nics, priority in (("stays", 29, 2, 5000), ("low", 1, 2, 0)):
            world.create_pod(pod(name, container(cpus, "1Gi", {NIC: nics}, guaranteed=False)), priority)
            world.advance(2)
    aligned = pod("urgent", container(1, "1Gi", {NIC: 2}, guaranteed=False))
    aligned["metadata"]["annotations"] = {"nrt-operator.io/alignment": "required"}
    world.create_pod(aligned, priority=1000)
    world.advance(30)
    assert (world.api.evictions, list(world.waiting)) == ([], ["urgent"])


def test_a_nomination_is_cleared_once_its_room_is_lost_for_good(make_world):
    urgent(world := make_world((14, 10, 6), priorities=(0, 1000, 0), drain_seconds=1))
    world.advance(1.02)
    place(world, "other", "n0", 4, priority=1000)
    world.advance(1)
    place(world, "filler", "n0", 8)
    world.advance(60)
    assert (is_running(world), world.pods["urgent"]["status"].get("nominatedNodeName")) == (False, None)


def test_a_pod_whose_volume_never_comes_gives_way_to_an_urgent_one(make_world):
    world = make_world((14,), priorities=(1000,))
    world.lags["provisioner"] = FOREVER
    world.create_pod(with_volume(world.api, pod("stuck", container(4))))
    world.advance(1)
    world.create_pod(pod("urgent", container(13)), priority=1000)
    world.advance(10)
    assert not is_running(world)
    world.advance(40)
    assert is_running(world)


def test_a_restart_does_not_give_a_preemptors_room_to_a_pod_with_a_volume(make_world):
    world = make_world((), drain_seconds=20)
    world.create_pod(tied := with_volume(world.api, pod("tied", container(12))))
    world.advance(10)
    world.api.delete_pod("tied")
    world.advance(1)
    place(world, "victim", "n0", 8, drain_seconds=20)
    place(world, "keeper", "n0", 9, priority=1000)
    world.advance(1)
    world.create_pod(tied | {"metadata": {"name": "tied-again"}})
    urgent(world)
    world.advance(3)
    world.kill_extender()
    world.start_extender()
    world.advance(40)
    assert ([each.victim for each in world.api.evictions], is_running(world)) == (["victim"], True)


def test_the_rate_of_our_own_evictions_is_bounded(make_world, monkeypatch):
    monkeypatch.setattr("nrt_operator.extender.evictor._EVICTIONS_AT_ONCE", 2)
    monkeypatch.setattr("nrt_operator.extender.evictor._BETWEEN_EVICTIONS", 30)
    world = make_world(FRAGMENTED, nodes=4, priorities=(0, 1000), drain_seconds=FOREVER)
    for index in range(4):
        urgent(world, f"urgent{index}")
    counts = []
    for seconds in (20, 30, 30):
        world.advance(seconds)
        counts.append(len(world.api.evictions))
    assert counts == [2, 3, 4]
