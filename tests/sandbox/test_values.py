import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils.quantity import parse_quantity

from sandbox import Hardware, amounts, quantity
from sandbox.hardware import cpu_list

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3"]


@settings(derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["", ".5"]), st.sampled_from(SUFFIXES))
def test_quantities_agree_with_the_kubernetes_client(whole, fraction, suffix):
    text = f"{whole}{fraction}{suffix}"
    assert quantity(text) == pytest.approx(float(parse_quantity(text)), rel=1e-12, abs=0)


def test_amounts_are_in_numeric_order_and_tell_missing_from_zero():
    def zone(name, available, kind="Node"):
        return {"name": name, "type": kind, "resources": [{"name": "cpu", "available": available}]}

    zones = [zone("node-10", "0"), zone("socket-0", 9, "Socket"), zone("node-2", "1500m")]
    assert amounts({"zones": [*zones, {"name": "node-3", "type": "Node"}]}, "cpu") == [1.5, None, 0]


def test_cpu_lists_join_runs():
    assert cpu_list([5, 0, 2, 1, 7, 8]) == "0-2,5,7-8"


def test_sysfs_of_two_sockets_split_in_two(tmp_path):
    Hardware(zones_per_socket=2, cores_per_zone=5).write(tmp_path)
    zone = tmp_path / "sys/devices/system/node/node3"
    assert (zone / "cpulist").read_text() == "15-19,35-39\n"
    assert (zone / "cpumap").read_text() == "000000f8,000f8000\n"
    assert (zone / "distance").read_text() == "21 21 12 10\n"
    assert (zone / "cpu36/topology/thread_siblings_list").read_text() == "16,36\n"
    assert (zone / "cpu36/topology/physical_package_id").read_text() == "1\n"
