"""Laws of the accounting, on random holdings. tests/e2e/test_kubelet_agrees.py asks the kubelet itself."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MemoryBlock, Resources, StateFile
from nrt_operator.model.pod import Pod
from tests.support.captured import MACHINE, captured_inputs
from tests.support.drafts import GIB, NIC, available, draft, with_view

IDLE = captured_inputs("idle")
NICS = IDLE.kubelet.allocatable.devices[NIC]
HOLDINGS = st.builds(
    lambda cpus, memory, nics: Resources(cpus, tuple(memory), {NIC: {nic: NICS[nic] for nic in nics}} if nics else {}),
    st.frozensets(st.sampled_from(sorted(MACHINE.cpus)), max_size=6),
    st.lists(
        st.builds(MemoryBlock, st.just("memory"), st.integers(1, 20 * GIB), st.sampled_from([(0,), (1,)])), max_size=1
    ),
    st.sets(st.sampled_from(sorted(NICS)), max_size=2),
)
PODS = st.lists(
    st.tuples(st.sampled_from(["Running", "Pending", "Succeeded", "Failed"]), HOLDINGS, HOLDINGS), max_size=6
)


def node_with(numbered, unhealthy=frozenset()):
    """Each pod has a phase, an app container that `List` shows, and an init container that only the files show."""
    pods, listed, cpus, devices = [], {}, {}, {}
    for number, (phase, app, init) in numbered:
        pods.append(pod := Pod(name=f"p{number}", uid=f"u{number}", phase=phase, containers=[{"name": "app"}]))
        listed[pod.key] = {"app": app}
        cpus[pod.uid] = {"app": Resources(app.cpus), "init": Resources(init.cpus)}
        devices[pod.uid] = {"app": Resources(devices=app.devices), "init": Resources(devices=init.devices)}
    healthy = {NIC: {nic: zones for nic, zones in NICS.items() if nic not in unhealthy}}
    return with_view(
        replace(IDLE, pods=tuple(pods)),
        allocatable=replace(IDLE.kubelet.allocatable, devices=healthy),
        listed=listed,
        files={CPU_STATE: StateFile(cpus), DEVICE_STATE: StateFile(devices)},
    )


@given(PODS, st.frozensets(st.sampled_from(sorted(NICS)), max_size=3))
def test_an_id_is_available_if_it_is_offered_and_no_live_pod_holds_it(pods, unhealthy):
    live = [held for phase, *containers in pods if phase in ("Running", "Pending") for held in containers]
    figures = available(node_with(enumerate(pods), unhealthy))
    for node in MACHINE.nodes:
        cpus = [cpu for cpu in node.cpus - {0, 16} if not any(cpu in held.cpus for held in live)]
        offered = [nic for nic in NICS.keys() - unhealthy if node.id in NICS[nic]]
        nics = [nic for nic in offered if not any(nic in held.devices.get(NIC, ()) for held in live)]
        assert (figures["cpu"][node.id], figures[NIC][node.id]) == (len(cpus), len(nics))


@given(PODS)
def test_the_three_figures_are_in_order(pods):
    for zone in draft(node_with(enumerate(pods))).zones:
        assert all(0 <= each.available <= each.allocatable <= each.capacity for each in zone.resources.values())


@given(PODS)
def test_one_more_pod_frees_nothing(pods):
    fewer, more = available(node_with(enumerate(pods[:-1]))), available(node_with(enumerate(pods)))
    assert all(after <= before for name in more for before, after in zip(fewer[name], more[name], strict=True))


@given(PODS.flatmap(lambda pods: st.permutations(list(enumerate(pods)))))
def test_the_order_of_the_pods_changes_no_byte(shuffled):
    in_order = sorted(shuffled, key=lambda pair: pair[0])
    assert draft(node_with(shuffled)).to_wire("v1alpha2") == draft(node_with(in_order)).to_wire("v1alpha2")
