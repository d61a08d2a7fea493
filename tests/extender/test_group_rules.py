"""Groups whose members have affinities, spread constraints or devices, among the simulated scheduler and kubelets."""

import random

import pytest

from sandbox import Hardware, container, pod
from sandbox.made_up_nodes import idle_object
from sandbox.workloads import member
from tests.support.simulation.kubelet import Kubelet
from tests.support.simulation.placement_rules import REQUIRED, term
from tests.support.simulation.world import World

HOST = "kubernetes.io/hostname"


@pytest.fixture
def world():
    random.seed(1)
    yield (world := World(scheduler_name="numa"))
    assert world.rejected == []
    world.close()


def add_nodes(world, *labels):
    for index, each in enumerate(labels):
        world.add_node(name := f"n{index:02}")
        world.api.patch("nodes", name, {"metadata": {"labels": each}})
    world.advance(2)


def submit(world, name, size, asked, role="worker", priority=0, **spec):
    body = member(pod(name, asked, **{"schedulerName": "numa"} | spec), "g", size)
    body["metadata"]["labels"]["role"] = role
    world.create_pod(body, priority)


def affinity(kind, key, role):
    return {kind: {REQUIRED: [term(key, role=role)]}}


def test_a_member_that_another_scheduler_has_bound_counts(world):
    add_nodes(world, {}, {})
    submit(world, "a", 3, container(9), schedulerName="default-scheduler", nodeName="n00")
    for name in "bc":
        submit(world, name, 3, container(9))
    world.advance(30)
    assert not world.waiting


def test_a_pod_that_repels_the_group_is_among_its_victims(world):
    add_nodes(world, {})
    world.create_pod(pod("big", container(9), nodeName="n00", schedulerName="numa"), 0, 3)
    repels = affinity("podAntiAffinity", HOST, "worker")
    world.create_pod(pod("shy", container(1, guaranteed=False), nodeName="n00", affinity=repels), 5, 3)
    world.advance(2)
    for name in "ab":
        submit(world, name, 2, container(9), priority=1000)
    world.advance(60)
    assert sorted(each.victim for each in world.api.evictions) == ["big", "shy"]
    assert not {"a", "b"} & set(world.waiting)


def test_a_new_leader_reserves_only_nodes_that_have_the_device(world):
    class Plain(Hardware):
        def default_devices(self):
            return {}

    world.lags["binding"] = 0.5
    world.kubelets["cpu"] = Kubelet(world.api, "cpu", idle_object(Plain()), world.lag)
    add_nodes(world, {}, {})
    for name in "abcd":
        submit(world, name, 4, container(2, extra={"example.com/nic": 4}))
    while len(world.waiting) == 4:
        world.advance(0.005)
    world.scheduler.stop()
    world.api.leader = "second"
    world.advance(1.5)
    assert set() < {name for name, each in world.leader.extender.cache.reserved.items() if each} <= {"n00", "n01"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("nodes", "asked"), [(6, container(20, guaranteed=False)), (4, container(9))])
def test_a_group_whose_spread_constraint_can_be_met_is_bound_whole(world, seed, nodes, asked):
    random.seed(seed)
    add_nodes(world, *({"zone": str(2 * index // nodes)} for index in range(nodes)))
    spread = term("zone", role="worker") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    for name in "abcdef":
        submit(world, name, 6, asked, topologySpreadConstraints=[spread])
    world.advance(30)
    assert not world.waiting


@pytest.mark.parametrize(("cpus", "waiting"), [(4, 0), (13, 3)])
def test_workers_that_need_the_node_of_their_leader_start_with_it_or_not_at_all(world, cpus, waiting):
    add_nodes(world, {}, {})
    submit(world, "leader", 3, container(5), role="leader")
    for name in "ab":
        submit(world, name, 3, container(cpus), affinity=affinity("podAffinity", HOST, "leader"))
    world.advance(30)
    assert len(world.waiting) == waiting


def test_an_affinity_among_the_workers_does_not_bind_the_launcher(world):
    add_nodes(world, {"rack": "1"}, {"pool": "cpu"})
    submit(world, "launcher", 3, container(2), role="launcher", nodeSelector={"pool": "cpu"})
    for name in "ab":
        submit(world, name, 3, container(4), affinity=affinity("podAffinity", "rack", "worker"))
    world.advance(30)
    assert not world.waiting


def test_members_that_repel_each_other_by_rack_find_the_last_rack(world):
    add_nodes(world, *({"rack": str(index // 30)} for index in range(31)))
    for name in "ab":
        submit(world, name, 2, container(9), affinity=affinity("podAntiAffinity", "rack", "worker"))
    world.advance(30)
    assert not world.waiting


def test_a_group_preempts_on_more_nodes_than_one_proposal_names(world):
    add_nodes(world, *[{}] * 6)
    world.scheduler.most_candidates = 3
    for name in world.kubelets:
        for index in range(2):
            world.create_pod(pod(f"{name}-low{index}", container(14), nodeName=name), 0, 3)
    world.advance(2)
    for index in range(10):
        submit(world, f"a{index}", 10, container(14), priority=1000)
    world.advance(90)
    assert (len(world.api.evictions), [name for name in world.waiting if name.startswith("a")]) == (10, [])


def test_a_burst_of_pods_that_pin_nothing_leaves_a_starting_group_its_totals(world):
    add_nodes(world, {})
    world.create_pod(pod("blocker", container(10, guaranteed=False), nodeName="n00"), 0)
    for name in "ab":
        submit(world, name, 2, container(12, guaranteed=False))
    world.advance(20)
    world.scheduler.stop()
    world.api.remove("pods", "blocker")
    world.advance(2)
    for index in range(6):
        world.create_pod(pod(f"plain{index}", container(4, guaranteed=False), schedulerName="numa"), 1)
    world.lags["binding"] = 0.5
    world.restart_scheduler()
    world.advance(25)
    assert not {"a", "b"} & set(world.waiting)


@pytest.mark.parametrize(("size", "evicted", "waiting"), [(4, 0, 4), (2, 2, 0)])
def test_a_group_evicts_only_if_its_spread_constraint_can_be_met(world, size, evicted, waiting):
    add_nodes(world, *({HOST: f"n{index:02}"} for index in range(3)))
    world.create_pod(pod("peer", container(28, guaranteed=False), nodeName="n02"), 1000)
    for index in range(4):
        world.create_pod(pod(f"low{index}", container(12), nodeName=f"n0{index % 2}", schedulerName="numa"), 0, 3)
    world.advance(2)
    spread = term(HOST, role="worker") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    for index in range(size):
        submit(world, f"w{index}", size, container(9), priority=1000, topologySpreadConstraints=[spread])
    world.advance(40)
    assert (len(world.api.evictions), sum(name.startswith("w") for name in world.waiting)) == (evicted, waiting)


def test_the_leader_is_among_the_first_of_a_group_that_needs_only_some_of_its_pods(world):
    add_nodes(world, {})
    for name in "abc":
        submit(world, name, 2, container(4), affinity=affinity("podAffinity", HOST, "leader"))
    submit(world, "leader", 2, container(1), role="leader")
    world.advance(25)
    assert not world.waiting
