from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.koordinator.tiers import cgroup_values, pod_qos, pod_tier, tier_figures
from nrt_operator.integrations.koordinator.tier_accounts import TierRequests, split
from nrt_operator.nrt.topology import Topology
from sandbox import GIB, amounts
from tests.support.koordinator_nodes import make_pod, node_with, publish
from tests.support.koordinator_peers import (
    BATCH_CPU,
    BATCH_MEMORY,
    MID_CPU,
    MID_MEMORY,
    PRIORITY,
    QOS,
    bound,
    with_batch,
)

BE = {QOS: "BE"}
BY_ZONE = st.dictionaries(st.integers(0, 7), st.integers(0, 10**12), min_size=1)


def left(body, resource):
    return [tier_figures(zone)[resource].available for zone in Topology.parse(body, "").zones]


@pytest.mark.parametrize(
    ("pod", "tier", "qos"),
    [
        (make_pod(), "batch", "BE"),
        (make_pod("p", {"requests": {"cpu": 1}}), "prod", "LS"),
        (make_pod("p", {"limits": {"cpu": 1, "memory": 1}}, labels={QOS: "lse"}), "prod", "LSR"),
        (make_pod(labels={QOS: "SYSTEM"}, priority=2_000_000_000), "prod", "SYSTEM"),
        (make_pod(labels=BE, priority=7999), "mid", "BE"),
        (make_pod(priority=3000), "free", "BE"),
        (make_pod(labels={PRIORITY: "koord-mid"}, priority=5500), "mid", "BE"),
        (make_pod(labels={PRIORITY: "other", QOS: "LS"}, priority=7500), "prod", "LS"),
        (make_pod("p", {"limits": {MID_CPU: 1}}), "mid", "BE"),
    ],
)
def test_a_pods_tier_and_class(pod, tier, qos):
    assert (pod_tier(pod), pod_qos(pod)) == (tier, qos)


@pytest.mark.parametrize(("cpu", "memory"), [(BATCH_CPU, BATCH_MEMORY), (MID_CPU, MID_MEMORY)])
def test_cgroup_values_of_either_tier(cpu, memory):
    def values(*resources, labels=BE, **spec):
        return cgroup_values(make_pod("p", *resources, labels=labels, **spec))

    full = {"requests": {cpu: 500, memory: "1Gi"}, "limits": {cpu: "1k", memory: "2Gi"}}
    assert values(full) == (512, 100_000, 2 * GIB)
    assert values(full, full) == (1024, 200_000, 4 * GIB)
    assert values(full, {"limits": {memory: "1Gi"}}) == (512, None, 3 * GIB)
    assert values(full, {}, initContainers=[{"name": "i", "resources": full}]) == values(full)
    assert values({"limits": {cpu: 1}}) == (2, 1000, None)
    assert values({"requests": {cpu: 300_000}}) == (262_144, None, None)
    assert values(full, labels={QOS: "LS"}) is None
    assert values({"limits": {"cpu": 1}}) is None


def test_a_pod_that_names_both_tiers_is_given_the_values_of_its_own():
    both = {"limits": {MID_CPU: 1000, BATCH_CPU: 2000, BATCH_MEMORY: 5}}
    assert cgroup_values(make_pod("p", both, labels=BE, priority=7000)) == (1024, 100_000, None)
    assert cgroup_values(make_pod("p", both, labels=BE, priority=5000)) == (2048, 200_000, 5)


def test_mid_is_split_by_cpus_and_by_allocatable_memory():
    inputs = node_with(allocatable={MID_CPU: 8001, MID_MEMORY: 57 * GIB, BATCH_CPU: 9000})
    body = publish(inputs)
    assert (amounts(body, MID_CPU), amounts(body, MID_MEMORY)) == ([4001, 4000], [28 * GIB, 29 * GIB])
    assert amounts(body, BATCH_CPU) == [None, None]
    assert amounts(publish(inputs, exclude_list={"*": [MID_CPU]}), MID_CPU) == [None, None]
    assert amounts(publish(node_with(), body), MID_CPU) == [None, None]


def test_each_tier_pays_for_its_own_requests():
    inputs = node_with(
        make_pod("m", {"limits": {MID_CPU: 1500}}, annotations=bound(node1={MID_CPU: "1500"})),
        make_pod("b", {"limits": {BATCH_CPU: 2000, BATCH_MEMORY: "1Gi"}}, annotations=bound(node0={BATCH_CPU: "2k"})),
        make_pod("unbound", {"limits": {BATCH_CPU: 1000}}, priority=7500),
        make_pod("ended", {"limits": {BATCH_CPU: 700, MID_CPU: 700}}, phase="Failed"),
        allocatable={MID_CPU: 8000},
    )
    body = publish(inputs, with_batch(publish(inputs), ["6k", "6k"]))
    assert left(body, MID_CPU) == amounts(body, MID_CPU) == [4000, 2500]
    assert (left(body, BATCH_CPU), left(body, BATCH_MEMORY)) == ([3600, 5400], [7 * GIB, 8 * GIB])
    assert amounts(body, "cpu") == [14, 16]
    assert with_batch(body, ["6k", "6k"])["zones"] == body["zones"]
    assert publish(inputs, body) == body


@pytest.mark.parametrize("figure", ["lots", "-1", "7000"])
def test_an_unsound_batch_entry_is_dropped_alone(figure):
    live, messages = with_batch(publish(node_with()), [6000, 5000]), []
    next(entry for entry in live["zones"][0]["resources"] if entry["name"] == BATCH_CPU)["available"] = figure
    assert amounts(publish(node_with(), live, messages), BATCH_CPU) == [None, 5000]
    assert [message.split(":")[0] for message in messages] == [f"skipping the entry {BATCH_CPU} of zone node-0"]


@given(st.integers(0, 10**13), BY_ZONE.filter(lambda weights: any(weights.values())))
def test_shares_are_fair_and_add_up(total, weights):
    shares, whole = split(total, weights), sum(weights.values())
    assert sum(shares.values()) == total
    assert all(abs(shares[zone] * whole - total * weights[zone]) < whole for zone in weights)


@given(BY_ZONE, BY_ZONE, st.integers(0, 10**12))
def test_unbound_requests_leave_the_node_as_a_whole_exactly_once(offered, taken, anywhere):
    room = {zone: max(offered[zone] - taken.get(zone, 0), 0) for zone in offered}
    remainder = TierRequests(Counter(taken), anywhere).left_of(offered)
    assert sum(remainder.values()) == max(sum(room.values()) - anywhere, 0)
    assert all(0 <= remainder[zone] <= room[zone] for zone in offered)
