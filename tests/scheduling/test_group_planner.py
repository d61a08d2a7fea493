"""The room of groups and preemptors, beside other pods' reservations."""

import pytest

from nrt_operator.scheduling.groups import GroupPlanner, Member
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.reservation import Cause, Reservation
from sandbox import NIC, container, pod
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound
from tests.support.extender_scene import terminating


def pending(name, asked):
    return pod_info(pod(name, asked) | {"metadata": {"name": name, "uid": name}})


@pytest.mark.parametrize(("cpus", "placed"), [(6, 1), (4, 2)])
def test_a_group_leaves_the_zones_of_preemptors_free_whenever_their_victim_ends(cpus, placed):
    """Beside the victim two members of 6 CPUs would share zone 1. Once it has ended, they would fill zone 0."""
    victim = terminating(bound("victim", "n1", 14))
    node = NodeInfo.of(holding_node(victim)).with_bound_pods([pod_info(victim)], 0)
    preemptors = [pending(name, container(4, extra={NIC: 3})) for name in "pq"]
    node = node.with_reservations(Reservation(each, Cause.PREEMPTION) for each in preemptors)
    members = [Member(pending(name, container(cpus)), [node.name]) for name in "ab"]
    *_, places = GroupPlanner({node.name: node}, [node.name], Protection(), []).place(members, 2)
    assert len(places) == placed


@pytest.mark.parametrize(("cause", "is_admitted"), [(Cause.GROUP, False), (Cause.PREEMPTION, True)])
def test_a_starting_group_keeps_the_totals_that_are_free_now(cause, is_admitted):
    leaving = terminating(bound("leaving", "n1", 14))
    node = NodeInfo.of(holding_node(leaving)).with_bound_pods([pod_info(leaving)], 0)
    node = node.with_reservations(Reservation(pending(name, container(6)), cause) for name in "ab")
    assert node.judge_managers(pending("plain", container(6, guaranteed=False))).admitted == is_admitted


@pytest.mark.parametrize(("priority", "has_room"), [(0, True), (1, False)])
def test_a_pod_in_the_queue_of_bind_takes_a_preemptors_room_only_if_it_outranks_it(priority, has_room):
    node = NodeInfo.of(holding_node(running := bound("running", "n1", 14))).with_bound_pods([pod_info(running)], 0)
    preemptor, queued = pending("preemptor", container(14)), pending("queued", container(4))._replace(priority=priority)
    node = node.with_reservations([Reservation(preemptor, Cause.PREEMPTION), Reservation(queued, Cause.BINDING)])
    assert node.judge_managers(preemptor).admitted == has_room
