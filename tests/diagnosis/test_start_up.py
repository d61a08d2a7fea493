"""Start-up checks that the sandbox's kubelet cannot show. tests/e2e/test_start_up.py has those that it can."""

from dataclasses import replace

import pytest

from nrt_operator.diagnosis.kubelet import check_managers
from nrt_operator.diagnosis.policy_options import check_options
from nrt_operator.diagnosis.state_files import check_state_files
from nrt_operator.model.kubelet import CPU_STATE, Resources, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig
from tests.support.captured import CAPTURES, MACHINE, captured_inputs


@pytest.mark.parametrize("capture", CAPTURES)
def test_what_a_running_kubelet_wrote_is_accepted(capture):
    view = captured_inputs(capture).kubelet
    assert list(check_state_files(view.config, MACHINE, view.files)) == []


def test_memory_that_has_moved_between_zones():
    view, moved = captured_inputs("idle").kubelet, 42 * 2**20
    zones = tuple(
        replace(zone, memory=zone.memory + shift) for zone, shift in zip(MACHINE.nodes, (moved, -moved), strict=True)
    )
    (finding,) = check_state_files(view.config, replace(MACHINE, nodes=zones), view.files)
    assert finding.message.startswith(
        "memory_manager_state has 32Gi of memory in NUMA zone 0, but the machine has 32810Mi"
    )


def test_a_reserved_cpu_that_a_container_holds():
    file = StateFile({"uid": {"app": Resources(frozenset({0}))}}, "static", shared_cpus=frozenset(range(1, 32)))
    (finding,) = check_state_files(captured_inputs("idle").kubelet.config, MACHINE, {CPU_STATE: file})
    assert "gives the reserved CPUs 0 to a container" in finding.message


@pytest.mark.parametrize(("minor", "words"), [(31, "does not have the option"), (32, "AlphaOptions"), (33, "accepts")])
def test_an_option_matures_with_the_kubelet(minor, words):
    config = KubeletConfig(cpu_manager_policy="static", cpu_manager_policy_options={"strict-cpu-reservation": "true"})
    assert words in check_options(config, MACHINE, minor)[0].message


@pytest.mark.parametrize("policy", ["none", "restricted"])
@pytest.mark.parametrize("minor", [None, 34])
def test_no_advice_makes_a_kubelet_stall_on_34_zones(policy, minor):
    config = KubeletConfig(cpu_manager_policy="static", topology_manager_policy=policy)
    fixes = " ".join(finding.fix or "" for finding in check_managers(config, 34, minor))
    assert [word for word in ("Static", "single-numa-node", "max-allowable") if word in fixes] == []
    assert "max-allowable" in " ".join(finding.fix or "" for finding in check_managers(config, 34, 36))
