"""Requests for nodes and guards in the simulation, where their timers cost nothing."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from nrt_operator.errors import InputError
from nrt_operator.extender.autoscaling.pools import saved_templates
from nrt_operator.model.autoscaling import PLACEHOLDER_LABEL, PRESENT_LABEL, SCALE_DOWN_ANNOTATIONS
from sandbox import NIC, container, pod
from sandbox.workloads import member
from tests.support.autoscaling import INSTANCE_TYPE, allocatable, guarded, pinned, saved_template
from tests.support.simulation.kubelet import TOPOLOGIES
from tests.support.simulation.volumes import CLAIMS, with_volume
from tests.support.simulation.world import World

ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def start():
    worlds = []

    def start(**settings):
        worlds.append(World(**{"autoscaler": True} | settings))
        return worlds[-1]

    yield start
    for each in worlds:
        each.close()


@pytest.fixture
def world(start):
    add_node(world := start(), "full", 10, 10)
    return world


def minutes_ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def tainted(*keys):
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in keys]}}


def add_node(world, name, *sizes, kind="metal", labels=None, taints=(), **spec):
    """It has just joined, unless it has pods of these sizes."""
    world.add_node(name)
    metadata = {"labels": {INSTANCE_TYPE: kind} | (labels or {}), "creationTimestamp": minutes_ago(60 if sizes else 0)}
    world.api.patch("nodes", name, {"metadata": metadata} | tainted(*taints))
    for index, cpus in enumerate(sizes):
        world.create_pod(pinned(f"{name}-{index}", cpus, nodeName=name, **spec))


def create(world, count, **spec):
    for index in range(count):
        world.create_pod(pinned(f"p{index}", **spec))


def remove(world, *names):
    for name in names:
        world.api.remove("pods", name)


def placeholders(world):
    return [each for each in world.pods.values() if PLACEHOLDER_LABEL in each["metadata"].get("labels", {})]


def asked(world, seconds=15, key=INSTANCE_TYPE):
    """After so long, how many nodes are asked for, by their value of a label. None stands for its absence."""
    world.advance(seconds)
    terms = [each["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0] for each in placeholders(world)]
    return Counter(
        each.get("values", [None])[0] for term in terms for each in term["matchExpressions"] if each["key"] == key
    )


def told(world, reason):
    return [each["message"] for each in world.api.events if each["reason"] == reason]


def is_present(world, name):
    return PRESENT_LABEL in world.api.all("nodes")[name]["metadata"]["labels"]


def guards(world, seconds=20):
    world.advance(seconds)
    return guarded(world.api.all("nodes").values())


def test_each_node_that_comes_ends_one_request_and_then_nothing_is_written(world):
    create(world, 6)
    for left in (3, 2, 1):
        assert asked(world) == {"metal": left}
        add_node(world, f"new{left}")
    assert (asked(world, 60), world.waiting, world.rejected) == ({}, [], [])
    before = world.api.writes.total()
    world.advance(700)
    assert world.api.writes.total() == before


def test_the_limit_is_on_nodes_at_one_time(start):
    add_node(world := start(max_new_nodes=2), "full", 10, 10)
    create(world, 6)
    assert asked(world) == {"metal": 2}
    add_node(world, "new")
    assert (asked(world), is_present(world, "new")) == ({"metal": 2}, True)


def test_a_new_leader_keeps_the_placeholders(world):
    create(world, 6)
    assert asked(world) == {"metal": 3}
    before = placeholders(world)
    world.restart_scheduler(on_other_host=True)
    world.advance(120)
    assert placeholders(world) == before


def test_a_pod_that_can_preempt_asks_only_for_its_victim(world):
    world.create_pod(pinned("urgent"), priority=10)
    assert asked(world) == {"metal": 1}
    assert [each["involvedObject"]["name"][:4] for each in world.api.events if each["reason"] == "NodeRequested"] == [
        "full"
    ]


def test_selectors_and_tolerations_choose_the_kind(world):
    add_node(world, "fast", 10, 10, kind="storage", labels={"disk": "ssd"})
    add_node(world, "reserved", 10, 10, kind="dedicated", labels={"team": "db"}, taints=["team"])
    world.create_pod(pinned("on-ssd", nodeSelector={"disk": "ssd"}))
    world.create_pod(pinned("plain"))
    assert asked(world) == {"storage": 1}
    world.create_pod(pinned("db", nodeSelector={"team": "db"}, tolerations=[{"key": "team", "operator": "Exists"}]))
    assert asked(world) == {"storage": 1, "dedicated": 1}
    assert sorted(len(each["spec"]["tolerations"]) for each in placeholders(world)) == [0, 1]


def test_a_pod_that_is_tied_to_one_node_asks_for_none(world):
    create(world, 1, nodeSelector={"kubernetes.io/hostname": "full"})
    assert asked(world) == {}
    assert "nodeSelector" in told(world, "NoNodeWouldHelp")[0]


def test_a_volume_chooses_the_availability_zone(start):
    world = start()
    for zone in "abc":
        add_node(world, zone, 10, 10, labels={ZONE: zone})
    manifest = with_volume(world.api, pinned("db"))
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}]
    spec = {
        "claimRef": {"namespace": "default", "name": "db"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    world.api.put("persistentvolumes", {"metadata": {"name": "db"}, "spec": spec})
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    world.api.patch(CLAIMS, "db", {"metadata": completed, "spec": {"volumeName": "db"}})
    world.advance(1)
    world.create_pod(manifest)
    assert asked(world, key=ZONE) == {"b": 1}


def test_nodes_without_an_instance_type_do_not_stand_for_every_kind(start):
    add_node(world := start(), "full", 10, 10, kind=None)
    create(world, 1)
    assert asked(world) == {None: 1}


def test_a_saved_template_lets_a_pool_grow_from_zero(start, tmp_path):
    text, file = saved_template({INSTANCE_TYPE: "storage", "disk": "ssd"}), tmp_path / "templates.yaml"
    file.write_text(text.partition("\n---\n")[0])
    with pytest.raises(InputError, match="it lacks its Node"):
        saved_templates(file)
    file.write_text(text)
    add_node(world := start(node_templates=file), "full", 10, 10, labels={"disk": "ssd"}, kind="odd")
    world.advance(1)
    world.api.remove(TOPOLOGIES, "full")
    create(world, 3, nodeSelector={"disk": "ssd"})
    assert asked(world) == {"storage": 2}


def test_a_group_gets_all_its_nodes_though_the_first_stands_idle_for_long(world):
    for index in range(4):
        world.create_pod(member(pinned(f"p{index}"), "job", 4))
    assert asked(world) == {"metal": 2}
    add_node(world, "first")
    assert (asked(world, 200), told(world, "NodeKindDropped")) == ({"metal": 1}, [])
    add_node(world, "second")
    assert (asked(world, 30), world.waiting) == ({}, [])


def test_a_group_with_a_member_that_no_node_would_take_asks_for_none(world):
    add_node(world, "idle")  # the scheduler sends us only pods that fit some node's totals
    for name, cpus in (("w0", 10), ("w1", 10), ("w2", 10), ("chief", 17)):
        world.create_pod(member(pinned(name, cpus), "job", 4))
    assert asked(world, 60) == {}
    assert any("its group also needs chief" in each for each in told(world, "NoNodeWouldHelp"))


NO_NICS = {"status": {"allocatable": {NIC: "0"}}}


@pytest.mark.parametrize("unfinished", [tainted("node.cilium.io/agent-not-ready"), NO_NICS], ids=["taint", "devices"])
def test_a_node_counts_as_coming_until_it_is_like_the_others(world, unfinished):
    world.create_pod(pod("db", container(10, extra={NIC: 1})))
    assert asked(world) == {"metal": 1}
    add_node(world, "new")
    world.api.patch("nodes", "new", unfinished)
    assert (asked(world, 300), is_present(world, "new")) == ({"metal": 1}, False)
    world.lags["scheduler"] = 10
    world.api.patch("nodes", "new", tainted() | {"status": {"allocatable": allocatable()}})
    assert (asked(world, 30), world.waiting, told(world, "NodeKindDropped")) == ({}, [], [])


def test_a_kind_whose_node_never_gets_ready_is_dropped_for_an_hour(world):
    create(world, 1)
    assert asked(world) == {"metal": 1}
    add_node(world, "new", taints=["node.kubernetes.io/not-ready"])
    assert (asked(world, 300), is_present(world, "new")) == ({"metal": 1}, False)
    world.api.patch("nodes", "new", {"metadata": {"creationTimestamp": minutes_ago(16)}})
    assert (asked(world), len(told(world, "NodeKindDropped"))) == ({}, 1)
    assert asked(world, 3500) == {}
    assert asked(world, 200) == {"metal": 1}


def test_a_node_that_has_just_been_emptied_is_no_sign_of_a_useless_kind(world):
    add_node(world, "packed", 14, 16)
    create(world, 3)
    assert asked(world, 100) == {"metal": 2}
    world.lags["scheduler"] = 10
    remove(world, "packed-0", "packed-1")
    assert (asked(world, 60), told(world, "NodeKindDropped")) == ({"metal": 1}, [])


def test_guards_are_lifted_from_one_node_at_a_time(start):
    world = start()
    for name, cpus in (("a", 9), ("b", 10), ("c", 11)):
        add_node(world, name, cpus)
    assert guards(world) == {"b", "c"}
    world.kill_extender()
    world.start_extender()
    assert guards(world) == {"b", "c"}
    world.remove_node("a")
    assert guards(world, 5) == {"b", "c"}
    assert guards(world) == {"c"}


def test_nodes_that_the_autoscaler_keeps_take_turns(start):
    world = start()
    add_node(world, "a", 9)
    add_node(world, "b", 10)
    assert [guards(world, seconds) for seconds in (20, 1850, 1850, 1850)] == [{"b"}, {"a"}, {"b"}, {"a"}]


def test_no_second_guard_is_lifted_while_a_node_is_drained(start):
    world = start()
    add_node(world, "leaving", 14, 16, taints=["ToBeDeletedByClusterAutoscaler"])
    add_node(world, "a", 9)
    add_node(world, "b", 10)
    assert guards(world) == {"a", "b"}


def test_room_that_a_pod_may_not_use_lifts_no_guard(start):
    world = start()
    for name in "ab":
        add_node(world, name, 10, labels={"rack": name}, nodeSelector={"rack": name})
    assert guards(world) == {"a", "b"}


def test_a_node_that_someone_else_keeps_is_not_the_one_to_go(start):
    world, foreign = start(), {SCALE_DOWN_ANNOTATIONS[1]: "true"}
    add_node(world, "a", 9)
    add_node(world, "b", 10)
    world.api.patch("nodes", "a", {"metadata": {"annotations": foreign}})
    assert guards(world) == {"a"}
    remove(world, "a-0")
    assert guards(world) == {"b"}
    assert world.api.all("nodes")["a"]["metadata"]["annotations"] == foreign


def test_a_node_that_cannot_be_removed_does_not_keep_the_turn_from_fuller_ones(start):
    add_node(world := start(), "stuck", 2)
    for name in "bc":
        add_node(world, name, 8, 8)
    assert [guards(world, seconds) for seconds in (20, 1850)] == [{"b", "c"}, {"stuck", "c"}]


def test_a_node_that_someone_else_has_left_open_is_no_home_for_the_pods_of_another(start):
    add_node(world := start(), "a", 9)
    add_node(world, "b", 10)
    world.api.patch("nodes", "b", {"metadata": {"annotations": {SCALE_DOWN_ANNOTATIONS[0]: "false"}}})
    assert guards(world) == {"a"}


def test_a_groups_first_node_is_guarded_while_it_waits_for_the_rest(world):
    for index in range(4):
        world.create_pod(member(pinned(f"p{index}"), "job", 4))
    assert asked(world) == {"metal": 2}
    add_node(world, "first")
    assert [guards(world, seconds) for seconds in (10, 200)] == [{"full", "first"}] * 2
    world.api.patch("nodes", "first", {"metadata": {"creationTimestamp": minutes_ago(61)}})
    assert guards(world) == {"full"}


@pytest.mark.parametrize("values", [["n0"], ["id-0", "id-1", "id-2"]], ids=["its name", "all differ"])
def test_a_label_that_names_one_node_is_never_asked_for(start, values):
    world, key = start(), "example.com/node"
    for index, value in enumerate(values):
        add_node(world, f"n{index}", 10, 10, labels={key: value})
    world.create_pod(pinned("db", nodeSelector={key: values[0]}))
    assert (asked(world), "lacks the label" in told(world, "NoNodeWouldHelp")[0]) == ({}, True)
    create(world, 1)
    assert (asked(world), asked(world, key=key)) == ({"metal": 1}, {})


def test_the_guards_stay_on_a_group_that_is_below_its_size(start):
    world = start()
    for index, name in enumerate("abc"):
        add_node(world, name)
        world.create_pod(member(pinned(f"p{index}", 9 + index, nodeName=name), "job", 3))
    assert guards(world) == {"b", "c"}
    remove(world, "p2")
    assert guards(world) == {"a", "b"}


def test_no_pod_hears_that_no_node_would_help_while_the_first_node_starts(start):
    add_node(world := start(), "first")
    world.advance(1)
    world.api.remove(TOPOLOGIES, "first")
    create(world, 1)
    assert (asked(world), told(world, "NoNodeWouldHelp")) == ({}, [])
    world.api.patch("nodes", "first", {"metadata": {"creationTimestamp": minutes_ago(16)}})
    world.advance(15)
    assert "no kind of node is known" in told(world, "NoNodeWouldHelp")[0]
