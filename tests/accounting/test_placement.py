from dataclasses import replace

import pytest

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.accounting.placement import placed_containers
from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import Resources
from nrt_operator.nrt import names
from nrt_operator.settings.agent import AgentSettings
from tests.support.captured import CAPTURES, captured_inputs

PLACING = [name for name, capture in CAPTURES.items() if "single-numa-node" in capture["config"].values()]


def drafted(inputs):
    return draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1"))


@pytest.mark.parametrize("capture", PLACING)
def test_a_reader_outside_finds_each_container_where_the_kubelet_has_it(capture):
    inputs = captured_inputs(capture)
    placed = placed_containers(drafted(inputs), inputs.pods)
    running = {pod.key for pod in inputs.pods if pod.phase == "Running"}
    by_memory = {
        (pod, name): held.memory[0].zones[0]
        for pod in running
        for name, held in inputs.kubelet.listed[pod].items()
        if held.memory
    }
    assert by_memory.items() <= placed.items()
    assert {name.pod for name in placed} <= running


def test_a_sidecar_counts_and_an_init_container_does_not():
    counts = [
        drafted(captured_inputs(name)).attributes[names.PLACEMENT_METADATA] for name in ("sidecar", "init-larger")
    ]
    assert counts == ["npv0v001::ve=leb89::cc=2::nn=2::bn=0", "npv0v001::ve=leb89::cc=1::nn=2::bn=0"]


def test_a_pod_counts_only_once_the_scheduler_counts_it():
    inputs = captured_inputs("guaranteed-nic")
    starting = replace(inputs, pods=tuple(pod.model_copy(update={"phase": "Pending"}) for pod in inputs.pods))
    assert "cc=0" in drafted(starting).attributes[names.PLACEMENT_METADATA]


def test_other_policies_have_no_placement():
    inputs = captured_inputs("spanning-memory")
    with pytest.raises(InputError, match="since its policy is"):
        placed_containers(drafted(inputs), inputs.pods)


def test_a_container_in_two_zones_withholds_the_placement():
    inputs = captured_inputs("guaranteed-nic")
    view = replace(inputs.kubelet, listed={inputs.pods[0].key: {"app": Resources(cpus=frozenset({1, 9}))}})
    assert names.PLACEMENT_METADATA not in drafted(replace(inputs, kubelet=view)).attributes


def test_as_many_other_pods_are_not_given_the_old_ones_zones():
    inputs = captured_inputs("guaranteed-nic")
    successor = captured_inputs("guaranteed-nic").pods[0].model_copy(update={"name": "successor"})
    with pytest.raises(InputError, match="does not count the pods"):
        placed_containers(drafted(inputs), [successor])


def test_a_pod_admitted_since_is_not_given_the_zone_of_one_that_has_ended():
    inputs = captured_inputs("guaranteed-nic")
    [first] = inputs.pods
    ended = first.model_copy(update={"phase": "Succeeded"})
    admitted = first.model_copy(update={"name": "next", "phase": "Pending", "started_at": "2026-01-01T00:00:00Z"})
    with pytest.raises(InputError, match="not what the node's pods pin"):
        placed_containers(drafted(inputs), [ended, admitted])
