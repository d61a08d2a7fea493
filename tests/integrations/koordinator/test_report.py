import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.cpus import packed_cpus
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.errors import NrtError
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet import KubeletView, MemoryBlock, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.validation.rules import find_faults
from sandbox import GIB, amounts
from tests.support.captured import CAPTURES, MACHINE, captured_inputs
from tests.support.koordinator_nodes import cpus, make_pod, node_with, publish
from tests.support.koordinator_peers import QOS, RESERVATION, SYSTEM, bound, ids, reported, schedulable_cpus


def pools(body, key="cpu-shared-pools"):
    return [pool.get("cpuset") for pool in reported(body)[key]]


def bare(machine):
    return Inputs(machine, KubeletView(KubeletConfig()))


def test_the_annotations_are_spelled_as_koordlet_spells_them():
    body = publish(node_with(make_pod("db"), held={"db": cpus(1, 17)}))
    annotations = body["metadata"]["annotations"]
    del annotations["node.koordinator.sh/cpu-basic-info"]
    topology = annotations.pop("node.koordinator.sh/cpu-topology")
    assert topology.startswith('{"detail":[{"id":0,"core":0,"socket":0,"node":0},{"id":1,"core":1,')
    assert topology.endswith('{"id":31,"core":15,"socket":1,"node":1}]}')
    shared = '[{"socket":0,"node":0,"cpuset":"0,2-7,16,18-23"},{"socket":1,"node":1,"cpuset":"8-15,24-31"}]'
    assert annotations == {
        "kubelet.koordinator.sh/cpu-manager-policy": '{"policy":"static","reservedCPUs":"0,16"}',
        "node.koordinator.sh/pod-cpu-allocs": (
            '[{"namespace":"default","name":"db","uid":"uid-db","cpuset":"1,17","managedByKubelet":true}]'
        ),
        "node.koordinator.sh/cpu-shared-pools": shared,
        "node.koordinator.sh/be-cpu-shared-pools": shared,
        RESERVATION: "{}",
        SYSTEM: "null",
    }


def test_without_the_cpu_manager_nothing_is_reserved_or_pinned():
    report = reported(publish(node_with(capture="managers-off")))
    assert (report["cpu-manager-policy"], report["pod-cpu-allocs"]) == ({"policy": "none"}, None)


@pytest.mark.parametrize("capture", sorted(CAPTURES.keys() - {"managers-off"}))
def test_the_scheduler_arrives_at_what_a_real_kubelet_had_free(capture):
    inputs = captured_inputs(capture)
    plain = draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1")).to_wire("v1alpha2")
    body = publish(inputs)
    assert amounts(body, "cpu", "allocatable") == [16, 16]
    assert schedulable_cpus(body) == amounts(body, "cpu") == amounts(plain, "cpu")
    assert amounts(body, "memory") == amounts(plain, "memory")


def test_the_scheduler_counts_a_pod_that_only_the_kubelet_names():
    assert schedulable_cpus(publish(node_with(held={"stranger": cpus(8, 24)}))) == [14, 14]


@pytest.mark.parametrize("cpuset", ["1,17", "2,18", ""])
def test_a_pod_that_both_have_placed_is_lost_once(cpuset):
    binding = bound(cpuset, node0={"cpu": "2"})
    body = publish(node_with(make_pod("db", annotations=binding), held={"db": cpus(1, 17)}))
    assert reported(body)["pod-cpu-allocs"] is None
    assert schedulable_cpus(body, [binding]) == amounts(body, "cpu") == [12, 16]


def test_what_the_kubelet_holds_for_an_ls_pod_is_shared_yet_not_available():
    body = publish(node_with(make_pod("web", labels={QOS: "LS"}), held={"web": cpus(1, 17)}))
    assert (pools(body)[0], amounts(body, "cpu")) == ("0-7,16-23", [12, 16])


def test_be_pods_share_the_cpus_of_lsr_pods_but_not_of_lse_pods():
    body = publish(
        node_with(
            make_pod("lsr", labels={QOS: "LSR"}, annotations=bound("8-9")),
            make_pod("lse", labels={QOS: "LSE"}, annotations=bound("10-11")),
            make_pod("ended", labels={QOS: "LSE"}, annotations=bound("12-13"), phase="Succeeded"),
        )
    )
    assert (pools(body)[1], pools(body, "be-cpu-shared-pools")[1]) == ("12-15,24-31", "8-9,12-15,24-31")
    assert amounts(body, "cpu") == [14, 12]


def test_a_pinned_zone_has_no_pool_and_a_reserved_one_an_empty_pool():
    reservation = {RESERVATION: '{"reservedCPUs": "0-7,16-23"}'}
    body = publish(node_with(make_pod(annotations=bound("8-15,24-31")), annotations=reservation))
    assert reported(body)["cpu-shared-pools"] == [{"socket": 0, "node": 0}]


def test_granted_memory_counts_unless_the_memory_manager_has_placed_the_pod():
    pod = make_pod("db", annotations=bound(node1={"cpu": "1500m", "memory": "4Gi", "hugepages-1Gi": "1Gi"}, node7={}))
    body = publish(node_with(pod))
    assert (amounts(body, "cpu"), amounts(body, "memory")) == ([14, 14], [28 * GIB, 25 * GIB])
    assert amounts(body, "hugepages-1Gi") == [2 * GIB, GIB]
    placed = node_with(pod, held={"db": Resources(memory=(MemoryBlock("memory", 4 * GIB, (1,)),))})
    assert amounts(publish(placed), "memory") == [28 * GIB, 25 * GIB]


def test_whole_cores_stay_whole():
    inputs = node_with(make_pod(annotations=bound(node1={"cpu": "1"})))
    options = {"full-pcpus-only": "true"}
    config = inputs.kubelet.config.model_copy(update={"cpu_manager_policy_options": options})
    body = publish(replace(inputs, kubelet=replace(inputs.kubelet, config=config)))
    assert (reported(body)["cpu-manager-policy"]["options"], amounts(body, "cpu")) == (options, [14, 14])


def test_a_reservation_by_number_gets_its_cpus():
    given = {"resources": {"cpu": "2500m", "memory": "1Gi"}, "applyPolicy": "ReservedCPUsOnly"}
    body = publish(node_with(annotations={RESERVATION: json.dumps(given)}))
    assert reported(body)["reservation"] == given | {"reservedCPUs": "0-1,16"}
    assert schedulable_cpus(body) == amounts(body, "cpu") == [13, 16]


@pytest.mark.parametrize(
    ("extra", "free"), [({}, 14), ({"cpusetExclusive": True}, 14), ({"cpusetExclusive": False}, 16)]
)
def test_system_cpus_are_exclusive_by_default(extra, free):
    body = publish(node_with(annotations={SYSTEM: json.dumps({"cpuset": "8-9", **extra})}))
    assert reported(body)["system-qos-resource"] == {"cpuset": "8-9", **extra}
    assert schedulable_cpus(body) == amounts(body, "cpu") == [14, free]
    assert len(ids(pools(body)[1])) == free


@pytest.mark.parametrize(
    ("count", "expected"), [(0, ""), (1, "0"), (4, "0-1,16-17"), (16, "0-7,16-23"), (19, "0-9,16-24"), (33, "")]
)
def test_reserved_cpus_are_packed(count, expected):
    assert packed_cpus(MACHINE, count) == ids(expected)


@given(
    st.lists(
        st.sampled_from(["free", "kubelet", "koordinator", "both", "reserved", "system"]), min_size=30, max_size=30
    )
)
def test_each_taken_cpu_is_lost_exactly_once(uses):
    use_of = dict(zip(sorted(set(range(32)) - {0, 16}), uses, strict=True))
    bindings = {
        f"p{cpu}": bound(str(cpu), **{f"node{cpu % 16 // 8}": {"cpu": "1"}})
        for cpu, use in use_of.items()
        if use in ("koordinator", "both")
    }
    held = {f"p{cpu}": cpus(cpu) for cpu, use in use_of.items() if use in ("kubelet", "both")}
    pods = [make_pod(name, annotations=bindings.get(name)) for name in sorted({*bindings, *held})]
    reserved, system = (
        ",".join(["0", *(str(c) for c in use_of if use_of[c] == use)]) for use in ("reserved", "system")
    )
    annotations = {RESERVATION: json.dumps({"reservedCPUs": reserved}), SYSTEM: json.dumps({"cpuset": system})}
    body = publish(node_with(*pods, annotations=annotations, held=held))
    free = [sum(use_of.get(cpu) == "free" for cpu in zone.cpus) for zone in MACHINE.nodes]
    assert schedulable_cpus(body, bindings.values()) == amounts(body, "cpu") == free


def test_gaps_stay_open_and_the_object_is_sound():
    nodes = (replace(MACHINE.nodes[0], distances={}), replace(MACHINE.nodes[1], id=4, distances={}))
    body = publish(bare(replace(MACHINE, nodes=nodes)))
    assert ([zone["name"] for zone in body["zones"]], find_faults(body)) == (["node-0", "node-4"], [])


def test_recorded_machines(machine):
    read = MachineReader(machine.sysfs).read()
    body = publish(replace(bare(read), node=node_with(annotations={RESERVATION: '{"resources":{"cpu":1}}'}).node))
    sizes = [len(node.cpus) for node in read.nodes]
    assert amounts(body, "cpu", "allocatable") == sizes
    assert sum(schedulable_cpus(body)) == sum(sizes) - 1
    assert set().union(*map(ids, filter(None, pools(body)))) < read.cpus.keys()


def test_a_report_that_the_api_server_would_refuse_is_withheld():
    many = {cpu: Cpu(cpu, cpu, 0) for cpu in range(8192)}
    with pytest.raises(NrtError, match="8192 CPUs does not fit"):
        publish(bare(Machine((NumaZone(0, frozenset(many), GIB, {}, {}),), many)))
