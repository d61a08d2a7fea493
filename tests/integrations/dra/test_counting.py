from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.dra.counting import count_devices, published_figures, skipped, with_devices
from nrt_operator.accounting.dra.locations import locate_slice
from nrt_operator.accounting.dra.objects import Claim
from nrt_operator.nrt.topology import Topology, Zone
from tests.support.dra import DRIVER, RESOURCE, allocated, device, resource_slice, result

located = partial(locate_slice, numa_attribute=None, pci_zone=lambda _: None)


def count(slices, *results):
    """(capacity, allocatable, available) by zone."""
    figures = count_devices(list(map(located, slices)), [Claim.parse(allocated(*results), "")], {0, 1})
    return {zone: (each.capacity, each.allocatable, each.available) for zone, each in figures.get(RESOURCE, {}).items()}


def test_only_the_newest_generation_of_each_pool_counts():
    slices = [
        resource_slice(device("old", 0), device("older", 0), name="a"),
        resource_slice(device("new", 0), name="b", generation=2),
        resource_slice(device("more", 0), name="c", generation=2),
        resource_slice(device("new", 1), name="d", pool="second"),
        resource_slice(device("new", 1), name="e", driver="nic.example.com", generation=9),
    ]
    assert count(slices, result("old"), result("new", pool="second")) == {0: (2, 2, 2), 1: (1, 1, 0)}


def test_admin_access_holds_nothing():
    assert count([resource_slice(device("a", 0))], result("a", adminAccess=True)) == {0: (1, 1, 1)}


@pytest.mark.parametrize(("effect", "usable"), [("NoSchedule", 0), ("NoExecute", 0), ("None", 2)])
def test_a_tainted_device_leaves_once_even_when_held(effect, usable):
    taints = [{"key": "broken", "effect": effect}]
    slices = [resource_slice(device("a", 0, taints=taints), device("b", 0, taints=taints))]
    assert count(slices, result("a")) == {0: (2, usable, usable // 2)}


def test_partitions_are_free_only_while_their_counters_fit():
    def part(name, memory, counter_set="card"):
        return device(
            name, 0, consumesCounters=[{"counterSet": counter_set, "counters": {"memory": {"value": memory}}}]
        )

    slices = [
        resource_slice(name="counters", sharedCounters=[{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]),
        resource_slice(part("whole", "80Gi"), part("left", "40Gi"), part("right", "40Gi"), part("lost", "1", "none")),
    ]
    assert count(slices) == {0: (4, 3, 3)}
    assert count(slices, result("left")) == {0: (4, 3, 1)}
    assert count(slices, result("whole")) == {0: (4, 3, 0)}


@pytest.mark.parametrize(
    ("policy", "shares", "available"),
    [({}, [4, 3], 1), ({}, [4, 4], 0), ({"validRange": {"min": "2"}}, [7], 0), ({"validValues": ["2", "4"]}, [6], 1)],
)
def test_a_shareable_device_is_available_until_no_share_fits(policy, shares, available):
    shareable = device("a", 0, allowMultipleAllocations=True, capacity={"cpu": {"value": "8", "requestPolicy": policy}})
    taken = [result("a", shareID=f"s{n}", consumedCapacity={f"{DRIVER}/cpu": size}) for n, size in enumerate(shares)]
    assert count([resource_slice(shareable)], *taken) == {0: (1, 1, available)}


def test_a_zone_that_the_machine_lacks_is_named_once():
    body = resource_slice(device("a", 7), device("b", 7), device("zoneless"))
    assert count([body]) == {}
    assert list(skipped([located(body)], {0, 1})) == [
        "skipping device a and 1 more in ResourceSlice slice: this machine has no NUMA node 7"
    ]


def test_every_numa_zone_lists_the_driver_unless_it_is_excluded():
    draft = Topology(name="n1", zones=[Zone(name="node-0"), Zone(name="node-1"), Zone(name="socket-0", type="Socket")])
    figures = count_devices([located(resource_slice(device("a", 1)))], [], {0, 1})
    extended = with_devices(draft, figures)
    assert [[each.capacity for each in zone.resources.values()] for zone in extended.zones] == [[0], [1], []]
    assert with_devices(draft, published_figures(extended)) == extended
    assert with_devices(draft, figures, {RESOURCE}) == draft


@given(st.dictionaries(st.sampled_from("abcdef"), st.sampled_from([0, 1, -1])), st.lists(st.sampled_from("abcdefg")))
def test_available_is_the_set_of_devices_that_no_claim_names(zones, held):
    figures = count([resource_slice(*(device(name, zone) for name, zone in zones.items()))], *map(result, held))
    for zone in (0, 1):
        here = {name for name in zones if zones[name] == zone}
        assert figures.get(zone, (0, 0, 0)) == (len(here), len(here), len(here - set(held)))
