from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.dra.locations import NUMA_ATTRIBUTES, PCI_ATTRIBUTES, locate_slice
from nrt_operator.errors import InputError
from nrt_operator.integrations.dra.pci import pci_zone
from nrt_operator.model.cpuset import parse_cpu_list
from tests.support.dra import DRIVER, NUMA, device, resource_slice

PCI = "resource.kubernetes.io/pciBusID"


def locate(attributes, driver=DRIVER, configured=None, lookup={"0000:3b:00.0": 3, "0000:3a": 4}.get):
    body = resource_slice(device("a", attributes=attributes), device("b", attributes=attributes), driver=driver)
    found = locate_slice(body, configured, lookup)
    return found.zones.get("a"), found.skipped


@pytest.mark.parametrize(
    ("driver", "attributes", "zone"),
    [
        ("gpu.nvidia.com", {NUMA: {"int": 0}}, 0),
        ("gpu.nvidia.com", {NUMA: {"ints": [2, 0, 1]}}, 2),
        ("gpu.nvidia.com", {"numa": {"int": 1}}, 1),
        ("gpu.nvidia.com", {PCI: {"string": "00000000:3B:00.0"}}, 3),
        ("dra.net", {"numaNode": {"int": 1}}, 1),
        ("dra.cpu", {"dra.cpu/numaNodeID": {"int": 1}}, 1),
        ("sriovnetwork.k8snetworkplumbingwg.io", {"dra.net/numaNode": {"int": -1}}, None),
        ("sriovnetwork.k8snetworkplumbingwg.io", {"dra.net/numaNode": {"int": -1}, PCI: {"string": "3b:00.0"}}, 3),
        ("gaudi.intel.com", {"resource.kubernetes.io/pcieRoot": {"string": "pci0000:3a"}}, 4),
        ("gpu.amd.com", {"gpu.amd.com/numaNode": {"int": 1}, "pciAddr": {"string": "0000:3b:00.0"}}, 1),
        ("gpu.amd.com", {"pciAddr": {"string": "0000:3b:00.0"}}, 3),
        (DRIVER, {"other.example.com/numaNode": {"int": 1}}, None),
    ],
)
def test_the_names_that_drivers_use(driver, attributes, zone):
    assert locate(attributes, driver) == (zone, ())


@pytest.mark.parametrize("configured", ["cell", f"{DRIVER}/cell"])
def test_the_configured_attribute_comes_first(configured):
    assert locate({NUMA: {"int": 0}, "cell": {"string": "1"}}, configured=configured) == (1, ())


@pytest.mark.parametrize("value", [{"bool": True}, {"string": "left"}, {"int": -2}, {"ints": []}, {"int": True}, 1])
def test_a_malformed_attribute_is_named_once_and_the_next_one_used(value):
    zone, [message] = locate({"numaNode": value, PCI: {"string": "0000:3b:00.0"}}, "dra.net")
    assert zone == 3
    assert "attribute dra.net/numaNode of device a and 1 more in ResourceSlice slice" in message


def test_only_a_pci_address_reaches_sysfs():
    zone, [message] = locate({PCI: {"string": "../node0"}}, lookup=pytest.fail)
    assert zone is None and "is not a PCI address" in message


def test_a_root_that_devices_share_is_looked_up_once():
    asked = []
    locate({"pcieRoot": {"string": "pci0000:3a"}}, lookup=asked.append)
    assert asked == ["0000:3a"]


def test_a_malformed_slice_is_named():
    with pytest.raises(InputError, match=r"ResourceSlice slice: spec.devices\[0\].capacity.memory.value: '2GB'"):
        locate_slice(resource_slice(device("a", capacity={"memory": {"value": "2GB"}})), None, pytest.fail)


_SCALARS = st.integers(-3, 3) | st.text("0a:.pci-", max_size=12) | st.booleans()
_VALUES = st.dictionaries(st.sampled_from(["int", "ints", "string"]), _SCALARS | st.lists(_SCALARS), max_size=1)


@given(st.dictionaries(st.sampled_from(NUMA_ATTRIBUTES + PCI_ATTRIBUTES), _VALUES))
def test_any_attributes_give_a_zone_or_none(attributes):
    zone, messages = locate(attributes)
    assert (zone is None or zone >= 0) and len(messages) <= len(attributes)


def test_a_recorded_pci_device_is_in_the_zone_of_its_local_cpus(machine):
    cpus = {node["id"]: set(node["cpus"]) for node in machine.facts.get("nodes", ())}
    lookup = partial(pci_zone, machine.sysfs)
    assert lookup("ffff:ff:1f.7") is None
    for function in machine.sysfs.glob("bus/pci/devices/*"):
        zone, _ = locate({PCI: {"string": function.name}}, lookup=lookup)
        if zone is None:
            assert not (function / "numa_node").exists() or int((function / "numa_node").read_text()) < 0
        elif (function / "local_cpulist").exists():
            assert cpus[zone] <= parse_cpu_list((function / "local_cpulist").read_text())
            root = next(part for part in function.resolve().parts if part.startswith("pci0"))
            assert locate({"pcieRoot": {"string": root}}, lookup=lookup)[0] in (zone, None)
