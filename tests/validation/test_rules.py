import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.nrt.topology import Topology
from nrt_operator.validation.faults import Fault, Rule, format_reasons, recorded_fault
from nrt_operator.validation.rules import find_faults
from nrt_operator.validation.writer_conflict import after_turn, writer_conflict_fault


def resource(name="cpu", capacity="8", allocatable="7", available="6"):
    return {"name": name, "capacity": capacity, "allocatable": allocatable, "available": available}


def zone(name="node-0", *resources, type="Node", **fields):
    return {"name": name, "type": type, "resources": list(resources or [resource()]), **fields}


def pairs(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def topology(*zones, annotations=None, **fields):
    return {"metadata": {"name": "n1", "annotations": annotations or {}}, "zones": list(zones or [zone()]), **fields}


CPU = "zone 'node-0', resource 'cpu'"
BROKEN = {
    f"available-above-allocatable: {CPU}: available 7001m is above allocatable 7": topology(
        zone("node-0", resource(available="7.001"))
    ),
    "allocatable-above-capacity: zone 'node-0', resource 'memory': allocatable 1Gi is above capacity 1000000000": (
        topology(zone("node-0", resource("memory", "1G", "1Gi", 0)))
    ),
    f"negative-quantity: {CPU}: available -1 is below 0": topology(zone("node-0", resource(available=-1))),
    f"negative-quantity: {CPU}: capacity -8 is below 0": topology(zone("node-0", resource(capacity="-8"))),
    f"unreadable-quantity: {CPU}: capacity is missing": topology(zone("node-0", resource(capacity=None))),
    f"unreadable-quantity: {CPU}: available '2GB' is not a quantity, so write it like 2Gi (binary) or 2G (decimal)": (
        topology(zone("node-0", resource(available="2GB")))
    ),
    "duplicate-zone: zone 'node-0' is listed 2 times": topology(zone(), zone()),
    f"duplicate-resource: {CPU} is listed 2 times": topology(zone("node-0", resource(), resource())),
    "unknown-parent: zone 'node-0': its parent 'socket-0' is not listed": topology(zone(parent="socket-0")),
    "parent-cycle: zone 'a' is its own ancestor": topology(
        zone(parent="a"), zone("a", type="die", parent="b"), zone("b", type="socket", parent="a")
    ),
    "unknown-cost-target: zone 'node-0': it has a cost to 'node-1', which is not listed": topology(
        zone(costs=pairs(**{"node-0": 10, "node-1": 20}))
    ),
    "zone-name: zone 'numa0': schedulers need a zone of type Node to be named node-ID": topology(zone("numa0")),
    "zone-name: zone 'node-64': this one id crashes the upstream scheduler": topology(zone(), zone("node-64")),
    "zone-gap: the zone ids skip 1-7, which crashes the upstream scheduler": topology(zone(), zone("node-8")),
    "zone-gap: the zone ids skip 0, which crashes the upstream scheduler": topology(zone("node-1")),
    "unknown-policy: topologyPolicies has 'Strict', which no scheduler knows": topology(topologyPolicies=["Strict"]),
    "unknown-policy: topologyManagerScope is 'Pod', not one of container, pod": topology(
        attributes=pairs(topologyManagerScope="Pod")
    ),
    "policy-mismatch: topologyPolicies says None, but topologyManagerPolicy is restricted": topology(
        topologyPolicies=["None"], attributes=pairs(topologyManagerPolicy="restricted")
    ),
    "policy-mismatch: topologyPolicies says RestrictedPodLevel, but topologyManagerScope is container": topology(
        topologyPolicies=["RestrictedPodLevel"],
        annotations={"nrt-operator.io/attributes": '{"topologyManagerScope": "container"}'},
    ),
    "malformed: zones is missing": {"metadata": {"name": "n1"}},
    "malformed: zone 'node-0': resources[0] needs a name": topology(zone("node-0", {"capacity": "1"})),
    "malformed: zone 'node-0': type is missing": topology(zone(type=None)),
}
SOUND = {
    "NFD, whose zones come in any order": topology(
        zone("node-1", resource("memory", "68719476736", "67645734912", 1e9), costs=pairs(**{"node-0": 21})),
        zone("node-0"),
        topologyPolicies=["Restricted"],
        attributes=pairs(topologyManagerPolicy="restricted", topologyManagerScope="pod", cpu_atom="8-15"),
    ),
    "RTE, without topologyPolicies": topology(attributes=pairs(topologyManagerPolicy="single-numa-node")),
    "Koordinator, which cannot have gaps filled": topology(
        zone("node-0", resource("kubernetes.io/batch-cpu", "4k", "4000", 4000)),
        zone("node-8"),
        topologyPolicies=["None"],
        annotations={"node.koordinator.sh/cpu-topology": "{}"},
    ),
    "nri-plugins' pools": topology(
        zone("root", type="virtual node"),
        zone("socket #0", type="socket", parent="root"),
        zone("NUMA node #1", type="numa node", parent="socket #0"),
        attributes=pairs(TopologyPolicy="topology-aware"),
    ),
    "nri-plugins' balloons": topology(
        zone("default[0]", type="balloon"),
        zone("a/p/c", resource("cpu", "1", "1500m", "0"), type="allocation for container", parent="default[0]"),
    ),
    "an id that schedulers skip": topology(zone(), zone("node-250")),
    "no zones": topology() | {"zones": []},
}


@pytest.mark.parametrize("expected", BROKEN)
def test_each_fault_breaks_one_rule_and_says_where(expected):
    assert list(map(str, find_faults(BROKEN[expected]))) == [expected]


@pytest.mark.parametrize("publisher", SOUND)
def test_being_different_is_no_fault(publisher):
    assert find_faults(SOUND[publisher]) == []


def test_one_bad_entry_hides_no_other_fault():
    body = topology("text", zone("node-0", resource(available="x"), resource("memory", available=9)))
    assert [fault.rule for fault in find_faults(body)] == [
        "malformed",
        "unreadable-quantity",
        "available-above-allocatable",
    ]


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "value", "x"]), inner),
    max_leaves=4,
)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@given(st.sampled_from([*SOUND.values(), *BROKEN.values()]), st.data(), JUNK)
def test_any_damage_gives_faults_or_an_object_that_can_be_read(body, data, junk):
    body = copy.deepcopy(body)
    owner, key = data.draw(st.sampled_from(list(slots(body))))
    owner[key] = junk
    if not find_faults(body) and junk is not None:
        assert Topology.from_wire(body, "").name == body["metadata"]["name"]


def test_reasons_are_bounded_and_can_be_read_back():
    fight = Fault(Rule.RIVAL_PUBLISHERS, "'a' and 'b'")
    reasons = format_reasons([fight, *find_faults(topology(*(zone(f"z{index}") for index in range(500))))])
    assert reasons.endswith("; and 491 more")
    assert recorded_fault(reasons, Rule.RIVAL_PUBLISHERS) == fight
    assert recorded_fault(reasons, Rule.AGENT_SILENT) is None


@pytest.mark.parametrize(
    ("other", "count", "gap", "fights"),
    [("nfd", 6, 60, True), ("nfd", 5, 1, False), ("nfd", 20, 301, False), ("koordinator-manager", 20, 1, False)],
)
def test_a_fight_is_many_turns_in_close_succession(other, count, gap, fights):
    turns, writers = None, ["ours", other]
    for turn in range(count):
        turns = after_turn(turns, *writers, turn * gap, patience=300)
        writers.reverse()
    assert bool(writer_conflict_fault(turns, (count - 1) * gap)) == fights
    assert writer_conflict_fault(turns, count * gap + 300) is None
