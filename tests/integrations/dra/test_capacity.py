"""Devices that claims share by capacity, as dra-driver-cpu publishes them."""

from nrt_operator.accounting.dra.counting import count_devices
from nrt_operator.accounting.dra.locations import locate_slice
from nrt_operator.accounting.dra.objects import Claim
from tests.support.dra import RESOURCE, allocated, device, resource_slice, result


def test_consumed_capacity_is_subtracted():
    shared = {"allowMultipleAllocations": True, "capacity": {"dra.cpu/cpu": {"value": "16"}}}
    located = locate_slice(
        resource_slice(device("zone0", 0, **shared), device("zone1", 1, **shared)), None, lambda _: None
    )
    shares = [result("zone0", shareID=str(cpus), consumedCapacity={"dra.cpu/cpu": str(cpus)}) for cpus in (4, 6)]
    figures = count_devices([located], [Claim.parse(allocated(each), "") for each in shares], {0, 1})
    assert {zone: (each.allocatable, each.available) for zone, each in figures[f"{RESOURCE}_cpu"].items()} == {
        0: (16, 6),
        1: (16, 16),
    }
    assert figures[RESOURCE][0].available == 1


def test_a_list_of_pcie_roots_gives_a_zone_if_they_agree():
    def rooted(name, *roots):
        return {
            "name": name,
            "attributes": {"resource.kubernetes.io/pcieRoot": {"strings": [f"pci0000:{root}" for root in roots]}},
        }

    zones = {"0000:00": 0, "0000:3a": 0, "0000:80": 1}
    located = locate_slice(resource_slice(rooted("one", "00", "3a"), rooted("both", "00", "80")), None, zones.get)
    assert (located.zones, located.skipped) == ({"one": 0}, ())
