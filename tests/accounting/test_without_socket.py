from dataclasses import replace

import pytest

from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.accounting.without_socket import without_socket
from nrt_operator.accounting.zones import numa_zones
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet import CPU_STATE, Resources
from tests.support.captured import CAPTURES, captured_inputs


def figures(inputs):
    return [zone.resources for zone in numa_zones(inputs, build_ledger(inputs), ())]


@pytest.mark.parametrize("capture", CAPTURES)
def test_cpus_and_memory_are_what_the_socket_gives(capture):
    inputs = captured_inputs(capture)
    blind = replace(inputs, kubelet=replace(inputs.kubelet, allocatable=Resources(), listed={}))
    but_devices = [{name: value for name, value in zone.items() if "/" not in name} for zone in figures(inputs)]
    assert figures(without_socket(blind)) == but_devices


def test_without_a_state_file_nothing_is_known():
    inputs = captured_inputs("idle")
    with pytest.raises(NrtError, match="cpu_manager_state cannot be read"):
        without_socket(replace(inputs, kubelet=replace(inputs.kubelet, unread_files=(CPU_STATE,))))
