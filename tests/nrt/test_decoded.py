import random
from fractions import Fraction

import pytest

from nrt_operator.errors import InputError
from nrt_operator.model.policies import CpuPolicy, MemoryPolicy, TopologyPolicy, TopologyScope
from nrt_operator.nrt import attributes, names
from nrt_operator.nrt.counted_pods import CountedPod, CountedPods, Holding, pod_hash
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.layout import DeviceGroup
from nrt_operator.nrt.pinning import Managers
from nrt_operator.nrt.topology import Topology, Zone, ZoneResource

RESOURCES = ("cpu", "memory", "hugepages-2Mi", "example.com/nic", "pods")
ALL = [each for each in vars(attributes).values() if isinstance(each, attributes.Attribute)]


def some(rng, choices):
    return rng.sample(choices, rng.randint(0, min(len(choices), 12)))


def ids(rng):
    return frozenset(some(rng, range(40)))


def cores(rng):
    threads, count = rng.randint(1, 4), rng.randint(1, 8)
    return tuple(tuple(core + thread * count for thread in range(threads)) for core in range(count))


def device_groups(rng):
    counts = [rng.randint(0, 99) for _ in range(3)]
    return tuple(sorted(DeviceGroup(name, tuple(sorted(ids(rng))), *counts) for name in some(rng, RESOURCES)))


VALUES = {
    (attributes.COUNTED_PODS,): lambda rng: CountedPods(
        {pod_hash(uid): CountedPod(rng.random() < 0.5, (Holding("db", cpus=ids(rng)),)) for uid in some(rng, "abc")}
    ),
    (attributes.POLICY,): lambda rng: rng.choice(list(TopologyPolicy)),
    (attributes.SCOPE,): lambda rng: rng.choice(list(TopologyScope)),
    (attributes.CPU_POLICY,): lambda rng: rng.choice(list(CpuPolicy)),
    (attributes.MEMORY_POLICY,): lambda rng: rng.choice(list(MemoryPolicy)),
    (attributes.KUBELET_MINOR,): lambda rng: rng.randrange(100),
    (attributes.MAX_NUMA_NODES,): lambda rng: rng.randrange(10**6),
    (attributes.TOPOLOGY_OPTIONS, attributes.CPU_OPTIONS): lambda rng: {
        name: rng.choice(["true", "16", ""]) for name in some(rng, ["a-b", "c", "full-pcpus-only"])
    },
    (
        attributes.MEMORY_GROUPS_ENFORCED,
        attributes.POD_LEVEL_MANAGERS,
        attributes.KUBELET_DOWN,
        attributes.EXCLUSIVE_CPUS,
        attributes.EXCLUSIVE_MEMORY,
        attributes.EXCLUSIVE_DEVICES,
    ): lambda rng: rng.random() < 0.5,
    (attributes.NODE_FREE, attributes.UNLOCATED_DEVICES, attributes.MEMORY_GROUP_FREE): lambda rng: {
        name: Fraction(rng.randrange(2**20) << rng.randrange(30), rng.choice([1, 1000]))
        for name in some(rng, RESOURCES)
    },
    (attributes.CPU_CORES,): cores,
    (attributes.CPU_SOCKETS,): lambda rng: tuple(ids(rng) for _ in range(rng.randint(1, 4))),
    (attributes.RESERVED_CPUS, attributes.FREE_CPUS, attributes.CPUSET, attributes.MEMORY_GROUP): ids,
    (attributes.DEVICE_GROUPS,): device_groups,
    (attributes.EXCLUDED_RESOURCES, attributes.UNREAD_STATE_FILES, attributes.PARTIAL_PAGE_SIZES): lambda rng: (
        frozenset(some(rng, RESOURCES))
    ),
}


@pytest.mark.parametrize("attribute", ALL, ids=lambda attribute: attribute.name)
def test_a_value_survives_the_round_trip_and_damaged_text_gets_only_an_input_error(attribute):
    rng = random.Random(attribute.name)
    (make,) = (make for group, make in VALUES.items() if attribute in group)
    for _ in range(100):
        value = make(rng)
        text = attribute.encode(value)
        assert attribute.decode(text) == value
        cut = rng.randint(0, len(text))
        damaged = text[:cut] + rng.choice(",;=@/+-9x\n") + text[cut + rng.randint(0, 1) :]
        try:
            expected = attribute.decode(damaged)
        except InputError:
            expected = None
        assert attribute.get({attribute.name: damaged}) == expected


def topology(stated, **allocatable):
    resources = {name: ZoneResource(capacity=8, allocatable=n, available=n) for name, n in allocatable.items()}
    return Topology(name="a", attributes=stated, zones=(Zone(name="node-0", resources=resources),))


def test_one_unreadable_attribute_hides_no_other():
    decoded = decode(topology({names.POLICY: "restricted", names.NODE_FREE: "cpu=lots", names.FREE_CPUS: "1-2"}))
    assert (decoded.policy, decoded.node_free, decoded.free_cpus) == (TopologyPolicy.RESTRICTED, None, {1, 2})
    assert list(decoded.unreadable) == [names.NODE_FREE]
    assert "'lots' is not a quantity" in decoded.unreadable[names.NODE_FREE]


@pytest.mark.parametrize(
    ("stated", "allocatable", "managers"),
    [
        ({names.EXCLUSIVE_CPUS: "false", names.EXCLUSIVE_MEMORY: "true"}, {"cpu": 4}, Managers(False, True)),
        ({}, {"cpu": 4, "memory": 0}, Managers(True, False)),
        ({}, {"memory": 4}, Managers(False, True)),
    ],
)
def test_a_manager_is_on_if_the_object_says_so_or_else_lists_something_allocatable(stated, allocatable, managers):
    assert decode(topology(stated, **allocatable)).managers == managers


def test_devices_in_a_group_are_not_counted_again_in_each_zone():
    decoded = decode(topology({names.DEVICE_GROUPS: "a.io/b@0-1=2/2/1;a.io/b@=5/5/5"}, **{"a.io/b": 4}))
    assert decoded.outside_groups("a.io/b", 0) == ZoneResource(capacity=6, allocatable=2, available=3)
