"""What the agent writes in countedPods, and that a reader who releases those holdings gets the agent's figures."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.admission.reading import read_state
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, MemoryBlock, Resources, StateFile
from nrt_operator.model.pod import Pod
from nrt_operator.nrt.counted_pods import CountedPod, HeldDevices, pod_hash
from nrt_operator.nrt.decoded import decode
from nrt_operator.scheduling.usage import Usage
from tests.support.captured import CAPTURES, MACHINE, captured_inputs
from tests.support.drafts import GIB, NIC, draft, with_view

IDLE = captured_inputs("idle")
NICS = IDLE.kubelet.allocatable.devices[NIC]


def without_pods(state, pods, leaving):
    usage = Usage(state, pods.encode()).without(leaving)
    return usage and usage.state


def counted(inputs, **settings):
    return decode(draft(inputs, **settings)).counted_pods


def free(state):
    memory = state.memory and (state.memory.free, state.memory.groups)
    return state.cpus and state.cpus.free, memory, {name: pool.free for name, pool in state.devices.items()}


def test_an_init_container_lists_only_what_was_not_taken_over():
    inputs = captured_inputs("init-larger")
    app, init = counted(inputs).get(inputs.pods[0].uid).holdings
    assert (app.long_running, len(app.cpus), app.devices) == (True, 2, (HeldDevices(NIC, (0,), 1),))
    assert (init.long_running, len(init.cpus), init.devices) == (False, 8, (HeldDevices(NIC, (0,), 2),))
    assert app.cpus.isdisjoint(init.cpus)


@pytest.mark.parametrize("capture", CAPTURES)
def test_it_names_the_pods_that_have_not_ended(capture):
    inputs = captured_inputs(capture)
    assert counted(inputs).pods.keys() == {pod_hash(pod.uid) for pod in inputs.pods if not pod.finished}


@pytest.mark.parametrize("capture", CAPTURES)
def test_releasing_every_pod_gives_the_figures_of_the_node_after_they_end(capture):
    inputs = captured_inputs(capture)
    pods = counted(inputs)
    ended = replace(inputs, pods=tuple(pod.model_copy(update={"phase": "Succeeded"}) for pod in inputs.pods))
    assert free(without_pods(read_state(draft(inputs)), pods, pods.pods)) == free(read_state(draft(ended)))


def test_an_excluded_resource_is_left_out():
    inputs = captured_inputs("guaranteed-nic")
    (holding,) = counted(inputs, exclude_list={"*": ["cpu", NIC]}).get(inputs.pods[0].uid).holdings
    assert (holding.cpus, holding.devices, bool(holding.memory)) == (frozenset(), (), True)


def pending(*containers):
    specs = [{"name": name, "resources": {"limits": limits}} for name, limits in containers]
    return Pod(name="new", uid="new", containers=specs)


def test_a_pending_pod_is_counted_once_each_manager_has_recorded_its_last_container():
    limits = {"cpu": 1, "memory": "1Gi"}
    pod = pending(("a", limits | {NIC: 1}), ("b", limits))
    memory, nic = Resources(memory=(MemoryBlock("memory", GIB, (0,)),)), min(NICS)
    steps = [
        (DEVICE_STATE, "a", Resources(devices={NIC: {nic: NICS[nic]}})),
        (CPU_STATE, "a", Resources(frozenset({1}))),
        (MEMORY_STATE, "a", memory),
        (CPU_STATE, "b", Resources(frozenset({2}))),
        (MEMORY_STATE, "b", memory),
    ]

    def is_counted(done):
        files = {
            file: StateFile({"new": {name: held for where, name, held in done if where == file}})
            for file in (CPU_STATE, MEMORY_STATE, DEVICE_STATE)
        }
        return counted(with_view(replace(IDLE, pods=(pod,)), files=files)).get("new").admitted

    assert is_counted(steps)
    assert not any(is_counted(steps[:index] + steps[index + 1 :]) for index in (0, 3, 4))


def test_what_the_kubelet_lists_for_a_deleted_pod_of_the_same_name_does_not_count_the_new_one():
    pod = pending(("a", {"cpu": 1, "memory": "1Gi"}))
    held = Resources(frozenset({1}), (MemoryBlock("memory", GIB, (0,)),))
    assert not counted(with_view(replace(IDLE, pods=(pod,)), listed={pod.key: {"a": held}})).get("new").admitted


def test_a_pod_that_pins_nothing_is_counted_at_once():
    assert counted(replace(IDLE, pods=(pending(("a", {"cpu": "500m"})),))).get("new") == CountedPod(True)


@st.composite
def nodes(draw):
    """Pods with holdings that do not overlap, as a kubelet gives them, and some pods that leave."""
    cpus = draw(st.permutations(sorted(IDLE.kubelet.allocatable.cpus)))
    nics = draw(st.permutations(sorted(NICS)))
    pods, listed = [], {}
    for number in range(draw(st.integers(1, 6))):
        pods.append(pod := Pod(name=f"p{number}", uid=f"u{number}", phase="Running", containers=[{"name": "app"}]))
        own = frozenset(cpus.pop() for _ in range(draw(st.integers(0, 4))))
        block = MemoryBlock("memory", draw(st.integers(1, 4 * GIB)), (draw(st.sampled_from(MACHINE.nodes)).id,))
        devices = {NIC: {(nic := nics.pop()): NICS[nic]}} if draw(st.booleans()) else {}
        listed[pod.key] = {"app": Resources(own, (block,), devices)}
    failed = draw(st.sets(st.sampled_from(sorted(NICS)), max_size=2))
    healthy = {NIC: {nic: zones for nic, zones in NICS.items() if nic not in failed}}
    inputs = with_view(
        replace(IDLE, pods=tuple(pods)),
        listed=listed,
        files={},
        allocatable=replace(IDLE.kubelet.allocatable, devices=healthy),
    )
    return inputs, draw(st.sets(st.sampled_from([pod.uid for pod in pods])))


@given(nodes())
def test_releasing_some_pods_gives_the_figures_of_the_node_after_they_end(node):
    inputs, leaving = node
    pods = tuple(pod.model_copy(update={"phase": "Failed"}) if pod.uid in leaving else pod for pod in inputs.pods)
    predicted = without_pods(read_state(draft(inputs)), counted(inputs), set(map(pod_hash, leaving)))
    assert free(predicted) == free(read_state(draft(replace(inputs, pods=pods))))
