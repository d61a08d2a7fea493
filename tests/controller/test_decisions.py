"""Staleness and the wake-up, on a made-up clock."""

from itertools import count, cycle

import pytest

from nrt_operator.controller.lease_tracker import LeaseTracker
from nrt_operator.controller.records import ObjectRecord, waiting_pod
from nrt_operator.controller.room import may_fit
from nrt_operator.controller.wakeup import WakeSchedule
from sandbox import NIC, container, pod


def record(
    name="n1", uid="u", manager="nrt-operator", problem=None, free=(3, 3), policy="SingleNUMANodePodLevel", **attributes
):
    metadata = {
        "name": name,
        "uid": uid,
        "resourceVersion": "1",
        "labels": {"nrt-operator.io/problem": problem} if problem else {},
        "managedFields": [{"manager": manager, "fieldsV1": {"f:zones": {}}}],
    }
    cpus = [{"name": "cpu", "capacity": 8, "allocatable": 8, "available": available} for available in free]
    zones = [{"name": f"node-{index}", "type": "Node", "resources": [cpu]} for index, cpu in enumerate(cpus)]
    listed = [{"name": name, "value": value} for name, value in attributes.items()]
    return ObjectRecord.of({"metadata": metadata, "topologyPolicies": [policy], "attributes": listed, "zones": zones})


def refused(*containers, message="1 cannot align pod.", uid="p", init=()):
    body = pod("p", *containers)
    body["metadata"]["uid"] = uid
    body["spec"]["initContainers"] = list(init)
    return waiting_pod(
        body | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}}
    )


class Sweeper:
    def __init__(self, *records, delete_after=3600):
        self.leases, self.objects = LeaseTracker(300, delete_after), {each.name: each for each in records}
        self.now, self.renewals, self._stamps = 0, {}, count()
        self.leases.sweep(self.objects, self.renewals, 0)

    def run(self, minutes, alive=()):
        for _ in range(minutes):
            self.now += 60
            self.renewals |= {name: str(next(self._stamps)) for name in alive}
            self.leases.sweep(self.objects, self.renewals, self.now)
        return self

    def state(self, name="n1"):
        each = self.objects[name]
        return "expired" if self.leases.has_expired(each) else "stale" if self.leases.is_stale(each) else "alive"


def test_both_delays_count_from_the_last_renewal_seen():
    sweeper = Sweeper(record()).run(10, ["n1"])
    assert [sweeper.run(minutes).state() for minutes in (4, 1, 54, 1)] == ["alive", "stale", "stale", "expired"]
    assert sweeper.run(1, ["n1"]).state() == "alive"


def test_zero_never_deletes():
    assert Sweeper(record(), delete_after=0).run(1000).state() == "stale"


def test_a_lease_that_vanishes_is_no_sign_of_life():
    sweeper = Sweeper(record()).run(1, ["n1"]).run(4)
    sweeper.renewals.clear()
    assert sweeper.run(1).state() == "stale"


def test_time_without_sweeps_does_not_count():
    sweeper = Sweeper(record())
    sweeper.now += 86400
    assert sweeper.run(1).state() == "alive"


def test_a_new_controller_keeps_the_stale_label_until_it_sees_a_renewal():
    assert LeaseTracker(300, 3600).is_stale(record(problem="stale"))
    sweeper = Sweeper(record(problem="stale"))
    assert [sweeper.run(1).state(), sweeper.run(1, ["n1"]).state()] == ["stale", "alive"]


@pytest.mark.parametrize("successor", [record(uid="new"), record(manager="nfd", problem="stale")])
def test_an_object_made_anew_or_taken_over_does_not_inherit_the_silence(successor):
    silence = Sweeper(record()).run(100).leases
    assert not silence.is_stale(successor)
    assert not silence.has_expired(successor)


def test_neither_the_first_to_fall_silent_nor_the_last_to_return_from_an_outage_is_deleted():
    sweeper = Sweeper(*map(record, "abc"), delete_after=300).run(1, "abc").run(1, "bc")
    assert {sweeper.run(1).state("a") for _ in range(30)} == {"alive", "stale"}
    assert [sweeper.run(minutes, "bc").state("a") for minutes in (4, 1)] == ["stale", "expired"]


def writes(schedule, until, event=lambda now: None):
    made = []
    for now in range(until):
        event(now)
        if schedule.due is not None and now >= schedule.due:
            made += [now] if schedule.needs_write(now) else []
            schedule.advance(now)
    return made


def test_a_pod_that_can_never_fit_costs_seven_writes_however_the_objects_change():
    schedule, waiting = WakeSchedule(), [refused(container(20))]
    schedule.restart(0)
    made = writes(schedule, 20_000, lambda now: now % 50 == 49 and schedule.published(record(), record(), waiting, now))
    assert made == [2, 6, 14, 30, 62, 126, 254]


def test_room_for_a_pod_that_has_waited_long_starts_a_new_series():
    schedule, waiting = WakeSchedule(), [refused(container(4))]
    schedule.restart(0)
    made = writes(
        schedule, 1010, lambda now: now == 1000 and schedule.published(record(), record(free=(3, 4)), waiting, now)
    )
    assert made[7:] == [1002, 1006]


FULL, FREE = record(free=(0, 0)), record()


@pytest.mark.parametrize("every", [3, 10, 60, 300])
@pytest.mark.parametrize("before", [[FREE], [FULL], [FREE, FULL]], ids=["old room", "new room", "both"])
def test_a_pod_that_a_selector_keeps_from_the_room_is_backed_off(every, before):
    schedule, waiting, olds = WakeSchedule(), [refused(container(1))], cycle(before)
    schedule.restart(0)
    made = writes(schedule, 10_800, lambda now: now % every or schedule.published(next(olds), FREE, waiting, now))
    assert sum(now < 3600 for now in made) <= 7 * (1 + 6 * len(before))  # the first series, and one for each hold
    assert sum(now >= 7200 for now in made) <= 7 * len(before)


def held_back(waiting, old):
    schedule = WakeSchedule()
    writes(schedule, 3000, lambda now: now % 10 or schedule.published(old, FREE, waiting, now))
    assert schedule.due is None
    return schedule


def test_new_room_is_prompt_however_often_other_nodes_had_room():
    waiting = [refused(container(1))]
    schedule = held_back(waiting, FREE)
    schedule.published(FULL, FREE, waiting, 3000)
    assert schedule.due == 3002


def test_one_pods_back_off_does_not_delay_another():
    waiting = [refused(container(1)), refused(container(4), uid="large")]
    schedule = held_back(waiting, FULL)
    schedule.published(FULL, record(free=(4, 0)), waiting, 3000)
    assert schedule.due == 3002


def test_pods_that_queue_for_the_same_room_are_not_backed_off():
    waiting = [refused(container(1))]
    schedule = held_back(waiting, FULL)
    schedule.pod_left()
    schedule.published(FULL, FREE, waiting, 3000)
    assert schedule.due == 3002


def test_a_stream_of_refused_pods_neither_starves_the_first_nor_floods_the_server():
    schedule = WakeSchedule()
    assert writes(schedule, 10, schedule.restart) == [2, 5, 8]


def test_busy_publishers_make_writes_needless():
    schedule, waiting = WakeSchedule(), [refused(container(1))]
    assert writes(schedule, 100, lambda now: schedule.published(record(), record(), waiting, now)) == []


@pytest.mark.parametrize(
    ("asked", "policy", "fits"),
    [
        (container(3, extra={NIC: 1}), "SingleNUMANodePodLevel", True),
        (container(4), "SingleNUMANodePodLevel", False),
        (container(4, guaranteed=False), "SingleNUMANodePodLevel", True),
        (container(6), "Restricted", True),
        (container(7), "Restricted", False),
    ],
)
def test_only_what_the_plugin_compares_rules_a_pod_out(asked, policy, fits):
    assert may_fit(refused(asked).requests, record(policy=policy).room) == fits


@pytest.mark.parametrize(
    ("scope", "free", "init", "cpus", "fits"),
    [
        ("pod", (7, 7), (), (5, 5), False),
        ("pod", (7, 7), (7,), (3, 4), True),
        ("pod", (7, 7), (8,), (1,), False),
        ("container", (7, 7), (), (5, 5), True),
        ("container", (7, 7), (), (5, 5, 5), False),
        ("container", (7, 7), (7, 7), (7, 7), True),
        ("container", (7, 7), (8,), (1,), False),
        ("container", (7, 3), (), (3, 7), False),  # each container takes the lowest zone that has room
        ("container", (3, 7), (), (3, 7), True),
    ],
)
def test_containers_add_up_as_the_scope_says(scope, free, init, cpus, fits):
    demand = refused(*map(container, cpus), init=map(container, init)).requests
    by_attribute = record(free=free, topologyManagerScope=scope)
    by_policy = record(free=free, policy=f"SingleNUMANode{scope.capitalize()}Level")
    assert [may_fit(demand, each.room) for each in (by_attribute, by_policy)] == [fits, fits]


@pytest.mark.parametrize(
    ("manager", "more", "fits"), [("nrt-operator", "", False), ("nrt-operator", f",{NIC}=1", True), ("nfd", "", True)]
)
def test_a_device_that_the_node_is_known_to_lack_rules_a_pod_out(manager, more, fits):
    room = record(manager=manager, nodeFree=f"cpu=6,memory=8Gi{more}").room
    assert may_fit(refused(container(1, extra={NIC: 1})).requests, room) == fits


def test_pods_that_other_plugins_refused_are_not_ours_to_wake():
    assert refused(message="0/3 nodes are available: 3 Insufficient cpu.") is None
