"""Groups among the simulated scheduler and kubelets. A node has room for two pods of 9 CPUs, and totals for three."""

import pytest

from nrt_operator.nrt import names
from sandbox import NIC, container, pod
from sandbox.workloads import member, refusal
from tests.support.simulation.volumes import with_volume
from tests.support.simulation.world import World

APART = {"ports": [{"hostPort": 80}]}


@pytest.fixture
def make_world():
    worlds = []

    def make(nodes, **settings):
        worlds.append(world := World(**settings))
        for index in range(nodes):
            world.add_node(f"n{index}")
        world.advance(2)
        return world

    yield make
    for world in worlds:
        assert world.rejected == []
        world.close()


def submit(world, group, count, size=None, cpus=9, priority=0, first=0, **fields):
    for index in range(first, first + count):
        world.create_pod(member(pod(f"{group}{index}", container(cpus, **fields)), group, size or count), priority)


def nodes_of(world, group):
    pods = [each for each in world.pods.values() if each["metadata"].get("labels", {}).get(names.GROUP_LABEL) == group]
    return sorted(each["spec"]["nodeName"] for each in pods if each["spec"].get("nodeName"))


def fill(world, priority, drain_seconds=3, nodes=None):
    for name in nodes or world.kubelets:
        for index in range(2):
            world.create_pod(pod(f"{name}-low{index}", container(9), nodeName=name), priority, drain_seconds)
    world.advance(2)


def test_of_two_groups_that_arrive_mixed_one_runs_whole_and_then_the_other(make_world):
    world = make_world(2)
    for index in range(4):
        for group in "ab":
            submit(world, group, 1, size=4, first=index)
    world.advance(30)
    first, second = sorted("ab", key=lambda group: -len(nodes_of(world, group)))
    assert (len(nodes_of(world, first)), nodes_of(world, second)) == (4, [])
    for index in range(4):
        world.api.delete_pod(f"{first}{index}")
    world.advance(30)
    assert len(nodes_of(world, second)) == 4


def test_a_group_that_does_not_fit_holds_no_room_and_says_how_many_would(make_world):
    submit(world := make_world(2), "a", 5)
    world.advance(30)
    assert all("it needs room for 5 pods at once, and 4 would fit" in refusal(each) for each in world.pods.values())
    assert (nodes_of(world, "a"), world.leader.extender.cache.reserved) == ([], {})
    world.add_node("n2")
    world.advance(30)
    assert len(nodes_of(world, "a")) == 5


def test_members_differ_in_shape_and_one_pins_nothing(make_world):
    submit(world := make_world(1), "a", 2, size=3)
    submit(world, "a", 1, size=3, first=2, cpus=13, guaranteed=False)
    world.advance(30)
    assert nodes_of(world, "a") == []
    world.api.delete_pod("a2")
    submit(world, "a", 1, size=3, first=3, cpus=2, guaranteed=False)
    world.advance(30)
    assert nodes_of(world, "a") == ["n0"] * 3


def test_members_beyond_the_size_and_replacements_join_the_running_group(make_world):
    submit(world := make_world(2), "a", 5, size=3)
    world.advance(30)
    assert len(nodes_of(world, "a")) == 4
    for name in [name for name, each in world.pods.items() if each["spec"].get("nodeName")][:2]:
        world.api.delete_pod(name)
    world.advance(30)
    assert len(nodes_of(world, "a")) == 3


@pytest.mark.parametrize(("count", "nodes"), [(2, ["n0", "n1"]), (3, [])])
def test_members_that_must_be_one_to_a_node(make_world, count, nodes):
    submit(world := make_world(2), "a", count, cpus=2, **APART)
    world.advance(60)
    assert nodes_of(world, "a") == nodes


def test_the_reservations_expire_if_a_member_fails_another_rule(make_world):
    submit(world := make_world(1), "a", 1, size=2, cpus=2, **APART)
    world.advance(20)
    world.create_pod(pod("rival", container(1, guaranteed=False, **APART), nodeName="n0"))
    submit(world, "a", 1, size=2, first=1)
    world.advance(10)
    assert world.leader.extender.cache.reserved
    world.advance(40)
    assert world.leader.extender.cache.reserved == {}


@pytest.mark.parametrize("cpus", [9, 14], ids=["the totals suffice", "they do not"])
@pytest.mark.parametrize(("count", "evictions"), [(3, 3), (5, 0)])
def test_a_group_preempts_only_if_the_whole_of_it_then_runs(make_world, cpus, count, evictions):
    fill(world := make_world(2), priority=0)
    submit(world, "a", count, cpus=cpus, priority=1000)
    world.advance(60)
    assert (len(world.api.evictions), len(nodes_of(world, "a"))) == (evictions, evictions)


def test_a_stream_of_single_pods_does_not_starve_a_group_of_higher_priority(make_world):
    fill(world := make_world(2), priority=0, drain_seconds=8)
    submit(world, "a", 4, priority=1000)
    for index in range(40):
        world.create_pod(pod(f"single{index}", container(9)), 0, 8)
        world.advance(1)
    assert (len(world.api.evictions), len(nodes_of(world, "a"))) == (4, 4)


@pytest.mark.parametrize("fault", ["restart", "new leader"])
@pytest.mark.parametrize("preempts", [False, True])
def test_a_fault_between_two_bindings_ends_with_the_whole_group_bound(make_world, fault, preempts):
    world = make_world(2)
    if preempts:
        fill(world, priority=0, drain_seconds=20)
    submit(world, "a", 4, priority=1000)
    while not (world.api.evictions if preempts else nodes_of(world, "a")):
        world.advance(0.005)
    world.advance(0.1 * preempts)
    assert len(nodes_of(world, "a")) < 4
    world.create_pod(pod("rival", container(9)), 1000)
    if fault == "restart":
        world.kill_extender()
        world.advance(2)
        world.start_extender()
    else:
        world.restart_scheduler(on_other_host=True)
    world.advance(90)
    assert (len(nodes_of(world, "a")), len(world.api.evictions)) == (4, 4 * preempts)


def test_after_a_restart_the_last_member_keeps_its_room(make_world):
    world = make_world(1)
    submit(world, "a", 2)
    while not nodes_of(world, "a"):
        world.advance(0.005)
    world.kill_extender()
    world.advance(1)
    assert nodes_of(world, "a") == ["n0"]
    world.start_extender()
    world.advance(0.1)
    world.create_pod(pod("rival", container(9)))
    world.advance(30)
    assert list(world.waiting) == ["rival"]


def test_an_urgent_pod_preempts_on_a_node_only_once_a_starting_group_is_bound_there(make_world):
    world = make_world(1)
    world.create_pod(pod("victim", container(14), nodeName="n0"), -1, 10**6)
    submit(world, "a", 1, size=2, cpus=4)
    world.advance(0.2)
    submit(world, "a", 1, size=2, cpus=4, first=1)
    world.advance(0.2)
    assert nodes_of(world, "a") == ["n0"]
    world.create_pod(pod("urgent", container(14)), 1000)
    world.advance(30)
    assert (nodes_of(world, "a"), [each.victim for each in world.api.evictions]) == (["n0", "n0"], ["victim"])


def test_without_our_own_evictions_a_starting_group_does_not_strand_a_preemptor(make_world):
    world = make_world(1, preempt=False)
    world.create_pod(pod("victim", container(14), nodeName="n0"), -1, 3)
    for first in range(2):
        submit(world, "a", 1, size=2, cpus=4, priority=2000, first=first)
        world.advance(0.2)
    world.create_pod(pod("urgent", container(14)), 1000)
    world.advance(60)
    assert "urgent" not in world.waiting


def test_a_group_must_fit_also_if_a_pod_with_a_slow_volume_comes_first(make_world):
    """With 8 and 16 CPUs free, that pod would take the first zone, whose NICs a member needs."""
    world = make_world(1)
    world.create_pod(pod("running", container(6), nodeName="n0"))
    world.advance(1)
    world.create_pod(with_volume(world.api, pod("slow", container(6))))
    world.advance(2.5)
    for index in range(2):
        world.create_pod(member(pod(f"a{index}", container(4, "1Gi", {NIC: 3})), "a", 2))
        world.advance(0.2)
    world.advance(60)
    assert nodes_of(world, "a") == []


def test_a_pod_group_gives_the_size_before_the_annotation(make_world):
    world = make_world(1)
    world.api.put("podgroups", {"metadata": {"name": "a", "namespace": "default"}, "spec": {"minMember": 3}})
    world.advance(10)
    submit(world, "a", 2)
    world.advance(30)
    assert (nodes_of(world, "a"), "it needs 3 pods at once" in refusal(world.pods["a0"])) == ([], True)
    world.api.patch("podgroups", "a", {"spec": {"minMember": 2}})
    world.advance(30)
    assert len(nodes_of(world, "a")) == 2


@pytest.mark.parametrize("size", ["0", "-1", "four", "2.5", "2001", "9" * 5000, None])
def test_a_size_that_cannot_be_used_gives_a_reason(make_world, size):
    (world := make_world(1)).create_pod(member(pod("p"), "a", size))
    world.advance(10)
    words = (
        "give a whole number from 1 to 2,000"
        if size
        else f"give its size in the annotation {names.MIN_MEMBER_ANNOTATION}"
    )
    assert words in refusal(world.pods["p"])


@pytest.mark.parametrize("nodes", [2, 3, 6])
def test_a_group_starts_as_soon_as_its_victims_have_ended_on_all_its_nodes(make_world, nodes):
    """For each member, the scheduler leaves out the nodes on which the others are nominated."""
    world = make_world(nodes)
    for name in world.kubelets:
        for index in range(2):
            world.create_pod(pod(f"{name}-low{index}", container(14), nodeName=name), 500 * index, 3)
    taken = sorted(world.kubelets)
    world.add_node("totals-alone")
    fill(world, priority=1000, nodes=["totals-alone"])
    submit(world, "a", nodes, priority=1000)
    world.advance(20)
    assert (len(world.api.evictions), nodes_of(world, "a")) == (nodes, taken)
