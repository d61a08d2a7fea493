"""The accounting, on what a real kubelet answered."""

from dataclasses import replace

import pytest

from nrt_operator.accounting.consistency import still_starting
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.pod import Pod
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import fingerprint
from tests.support.captured import CAPTURES, captured_inputs
from tests.support.drafts import GIB, NIC, WIDE, available, draft, with_view

IDLE = {
    "cpu": [14, 16],
    "memory": [28 * GIB, 29 * GIB],
    "hugepages-1Gi": [2 * GIB] * 2,
    "hugepages-2Mi": [GIB] * 2,
    NIC: [4, 4],
    WIDE: [2, 2],
}


def first_zone(cpu, gibibytes, nics=4):
    return {"cpu": [cpu, 16], "memory": [gibibytes * GIB, 29 * GIB], NIC: [nics, 4]}


EXPECTED = {
    "dra-claim": first_zone(12, 27),
    "finished-job": {},
    "guaranteed-nic": first_zone(10, 26, 3) | {"hugepages-2Mi": [896 * 2**20, GIB]},
    "idle": {},
    "init-larger": first_zone(4, 26, 1),
    "init-larger-restarted": first_zone(4, 16, 1),
    "managers-off": {NIC: [3, 4]},
    "rejected-pod": {},
    "sidecar": first_zone(8, 25),
    "spanning-memory": {"cpu": [10, 0], "memory": [0, 17 * GIB]},
    "static-pod": first_zone(12, 27),
    "unhealthy-device": first_zone(10, 26, 2),
    "wide-and-zoneless-devices": first_zone(12, 27) | {WIDE: [1, 1]},
}


def in_phase(inputs, phase):
    return replace(inputs, pods=tuple(pod.model_copy(update={"phase": phase}) for pod in inputs.pods))


@pytest.mark.parametrize("capture", CAPTURES)
def test_what_is_available(capture):
    assert available(captured_inputs(capture)) == IDLE | EXPECTED[capture]


@pytest.mark.parametrize("capture", CAPTURES)
def test_the_same_without_a_cluster_to_ask(capture):
    assert available(replace(captured_inputs(capture), node=None, pods=())) == IDLE | EXPECTED[capture]


@pytest.mark.parametrize("capture", ["guaranteed-nic", "init-larger-restarted", "spanning-memory"])
def test_an_older_kubelet_that_lists_a_finished_pod_holds_nothing_for_it(capture):
    assert available(in_phase(captured_inputs(capture), "Succeeded")) == IDLE


def test_the_files_carry_a_live_pod_that_list_lacks():
    inputs = with_view(captured_inputs("init-larger"), listed={})
    assert available(inputs) == IDLE | EXPECTED["init-larger"]
    assert still_starting(inputs) == "it does not list every running pod yet"
    assert available(replace(inputs, pods=())) == IDLE


def test_a_pod_that_the_kubelet_is_done_with_holds_nothing():
    inputs = with_view(captured_inputs("init-larger"), listed={})
    assert available(replace(inputs, ended=frozenset({inputs.pods[0].key}))) == IDLE


def test_a_static_policy_with_nothing_allocatable_is_not_believed():
    assert still_starting(captured_inputs("idle")) is None
    assert still_starting(with_view(captured_inputs("idle"), allocatable=Resources())) == "it offers no CPUs yet"


def test_without_the_files_list_is_used_and_an_attribute_says_so():
    inputs = with_view(captured_inputs("init-larger"), files={}, unread_files=("cpu_manager_state",))
    assert available(inputs) == IDLE | first_zone(12, 26, 3)
    assert draft(inputs).attributes[names.UNREAD_STATE_FILES] == "cpu_manager_state"


def test_excluded_resources_are_left_out_and_pods_are_not():
    settings = {"exclude_list": {"*": ["memory"]}, "pod_exclude": [{}]}
    figures = available(captured_inputs("sidecar"), **settings)
    assert "memory" not in figures
    assert figures["cpu"] == [8, 16]


def test_the_fingerprint_counts_the_pods_that_the_scheduler_counts():
    running, finished = captured_inputs("sidecar"), captured_inputs("finished-job").pods
    inputs = replace(running, pods=running.pods + finished)
    keys = [pod.key for pod in inputs.pods]
    assert draft(inputs).attributes[names.FINGERPRINT] == fingerprint(keys)
    assert draft(inputs, informer_mode="Shared").attributes[names.FINGERPRINT] == fingerprint(keys[:1])


def test_the_fingerprint_matches_nothing_while_a_bound_pod_is_not_in_the_figures():
    bound = Pod(name="new", uid="new", containers=[{"name": "app"}])
    published = draft(replace(captured_inputs("idle"), pods=(bound,))).attributes[names.FINGERPRINT]
    assert published not in (fingerprint([]), fingerprint([bound.key]))
