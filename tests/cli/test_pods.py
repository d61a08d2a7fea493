import pytest

from nrt_operator.cli.pods.output import container_json
from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer
from nrt_operator.diagnosis.containers import containers_on_node, with_ignored_devices
from nrt_operator.inventory.containers.koordinator import as_koordinator_runs
from nrt_operator.inventory.containers.published import by_placement
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.nrt.numaplacement import ContainerName
from nrt_operator.nrt.topology import Topology
from sandbox import NIC, container
from tests.support.captured import captured_inputs
from tests.support.commands import HOSTILE, is_inert, run_command, running, saved, topology, zone
from tests.support.dra import DRIVER, device, resource_slice
from tests.support.koordinator_nodes import cpus, make_pod, node_with, publish
from tests.support.koordinator_peers import QOS, bound

RESOURCES = {"cpu": (4, 8), "memory": ("8Gi", "16Gi"), NIC: (1, 2)}
UPSTREAM = "ns1/pod1", "ns2/pod1", "ns2/pod2", "ns2/pod3"


def as_rte_publishes(resources=RESOURCES, counted=UPSTREAM):
    """With a placement from upstream's tests: ns1/pod1 is in zone 0, and the others are in zone 1."""
    attributes = {
        "topology.node.k8s.io/numaplacement-metadata": "npv0v001::ve=leb89::cc=4::nn=2::bn=1",
        "nodeTopologyPodsFingerprint": fingerprint(PodName(*name.split("/")) for name in counted),
    }
    vector = {"topology.node.k8s.io/numaplacement-vector": "$"}
    return topology(
        "n1", [zone("node-0", resources, attributes=vector), zone("node-1", resources)], attributes=attributes
    )


@pytest.fixture
def pods(capsys, tmp_path):
    return lambda items, *flags: run_command(capsys, "pods", "-f", saved(tmp_path, *items), *flags)


def test_another_publishers_placement_is_decoded(pods):
    items = [as_rte_publishes(), *map(running, UPSTREAM), running("ns1/done", phase="Succeeded")]
    assert pods(items).out.splitlines()[:3] == [
        "NAMESPACE   POD    CONTAINER   NODE   CPUS         MEMORY         DEVICES   ALIGNED",
        "ns1         pod1   cnt1        n1     1 (node-0)   1Gi (node-0)   -         yes",
        "ns2         pod1   cnt1        n1     1 (node-1)   1Gi (node-1)   -         yes",
    ]
    assert [each["cpus"]["zones"] for each in pods(items, "-n", "ns2", "pod/pod3", "-o", "json").json] == [["node-1"]]


def test_misaligned_says_what_it_could_not_judge(pods):
    assert (
        "zones of 4 containers are not known" in pods([topology("n2", []), *map(running, UPSTREAM)], "--misaligned").err
    )


def test_misaligned_names_a_pod_whose_containers_are_in_different_zones(pods):
    published = as_rte_publishes(counted=["ns1/pair", "ns2/pair"])
    items = [running(name, container(), container()) for name in ("ns1/pair", "ns2/pair")]
    assert "in different zones: ns1/pair. " in pods([published, *items], "--misaligned").err


def test_a_publisher_that_lists_no_memory_pins_none(pods):
    halves = running("ns1/half", container("500m"))
    items = [as_rte_publishes({"cpu": (4, 8)}, (*UPSTREAM, "ns1/half")), halves, *map(running, UPSTREAM)]
    found = pods(items, "-n", "ns1", "-o", "json").json
    assert [(each["cpus"] and each["cpus"]["zones"], each["memory"]) for each in found] == [
        (None, []),
        (["node-0"], []),
    ]


@pytest.mark.parametrize(
    ("published", "cause"),
    [
        (as_rte_publishes(counted=["ns1/gone", *UPSTREAM[1:]]), "does not count the pods"),
        (topology("n1", [zone("node-0", RESOURCES)]), "its publisher gives none"),
        (topology("n1", [zone("node-0", RESOURCES)], "restricted"), "its policy is restricted"),
        (topology("n1", None), "cannot be read"),
        (topology("n2", []), "there is no object"),
    ],
)
def test_a_zone_that_is_not_known_is_not_guessed(pods, published, cause):
    result = pods([published, *map(running, UPSTREAM)], "-o", "json")
    assert [(each["cpus"]["zones"], each["aligned"]) for each in result.json] == [(None, None)] * 4
    assert (result.err.count("\n"), cause in result.err) == (1, True)


def test_dra_devices_from_a_saved_file(pods):
    user = container(name="cnt1")
    user["resources"]["claims"] = [{"name": "gpu"}]
    resources = resource_slice(device("gpu0", 1)) | {"kind": "ResourceSlice"}
    result = {"request": "any", "driver": DRIVER, "pool": resources["spec"]["pool"]["name"], "device": "gpu0"}
    claim = {
        "kind": "ResourceClaim",
        "metadata": {"namespace": "ns1", "name": "gpu"},
        "status": {"allocation": {"devices": {"results": [result]}}},
    }
    first = running(UPSTREAM[0], user, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    items = [as_rte_publishes(), first, *map(running, UPSTREAM[1:])]
    (found,) = pods([*items, resources, claim], "-n", "ns1", "-o", "json").json
    assert (found["devices"][0]["zones"], found["reason"]) == (["node-1"], "CPUs and memory away from devices")
    assert "save resourceclaims" in pods(items).err
    assert "skipping ResourceSlice" in pods([*items, resources | {"metadata": None}, claim]).err
    odd = resource_slice(device("gpu0", "left")) | {"kind": "ResourceSlice"}
    assert "skipping the attribute" in pods([*items, odd, claim]).err


@pytest.mark.parametrize("tier", ["mid", "batch"])
def test_a_be_pod_of_either_tier_shows_its_cgroup_values(pods, tier):
    asks = container(None, None, {f"kubernetes.io/{tier}-cpu": 500, f"kubernetes.io/{tier}-memory": "2Gi"})
    items = [as_rte_publishes(), running("a/be", asks, labels={"koordinator.sh/qosClass": "BE"}), running("a/plain")]
    rows = [row.split()[-5:] for row in pods(items).out.splitlines()[1:]]
    assert rows == [[tier, "BE", "512", "50000us", "2Gi"], ["prod", "LSR", "-", "-", "-"]]
    cgroup = {"cpuShares": 512, "cpuQuota": 50_000, "memoryLimit": 2**31}
    assert pods(items, "-o", "json").json[0]["koordinator"] == {"tier": tier, "qosClass": "BE", "cgroup": cgroup}


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--cpus", "4-7"], "kubectl exec"), (["--cpus", "x"], "not a CPU list"), (["pod7"], "did you mean pod")],
)
def test_mistakes(pods, flags, words):
    result = pods([as_rte_publishes(), *map(running, UPSTREAM)], *flags)
    assert (result.status, words in result.err) == (2, True)


@pytest.mark.parametrize("style", ["table", "wide", "json", "yaml"])
def test_names_cannot_reach_the_terminal(pods, style):
    odd = running(f"{HOSTILE}/{HOSTILE}", container(extra={f"a/{HOSTILE}": 1}, name=HOSTILE))
    odd["spec"]["nodeName"] = HOSTILE
    result = pods([topology(HOSTILE, [], HOSTILE), odd], "-o", style)
    assert ("[red]x" in result.out, is_inert(result.out + result.err)) == (True, True)


def test_on_a_node_an_init_container_shows_what_it_keeps():
    found = {each.is_init: len(each.cpu_ids) for each in containers_on_node(captured_inputs("init-larger"), "n1")}
    assert found == {False: 2, True: 10}


PINNED = {"resource": "cpu", "amount": "2", "zones": ["node-1"], "ids": "8-9"}


@pytest.mark.parametrize(
    ("marks", "by_the_kubelet", "shown"),
    [
        ({"annotations": bound("8-9")}, (), PINNED),
        ({"annotations": bound("8-9")}, (1, 17), PINNED),
        ({"annotations": bound(node0={"memory": "1Gi"})}, (8, 9), PINNED),
        ({"annotations": bound(node1={"cpu": "2"})}, (1, 17), None),
        ({"labels": {QOS: "LS"}}, (1, 17), None),
    ],
)
def test_on_a_node_koordinators_choice_of_cpus_is_shown(marks, by_the_kubelet, shown):
    inputs = node_with(make_pod("db", **marks), held={"db": cpus(*by_the_kubelet)})
    (found,) = as_koordinator_runs(list(containers_on_node(inputs, "n1")), inputs.machine.cpu_zones, [])
    assert container_json(found)["cpus"] == shown


def test_from_outside_koordinators_choice_of_cpus_is_shown(pods):
    published, lsr, odd = publish(node_with()), running("a/lsr"), running("a/odd")
    lsr["metadata"]["annotations"], odd["metadata"]["annotations"] = bound("8-9"), bound("9-8")
    result = pods([published, lsr, odd], "-o", "json")
    assert (result.json[0]["cpus"], result.json[1]["cpus"]["ids"]) == (PINNED, None)
    assert result.err.count("resource-status of pod a/odd") == 1
    published["metadata"]["annotations"]["node.koordinator.sh/cpu-topology"] = "{"
    assert "cpu-topology of the object n1: it is not JSON" in pods([published, lsr]).err


@pytest.mark.parametrize(
    ("cpus", "memory", "nic", "annotations", "aligned", "reason"),
    [
        ({0}, {0}, {0}, {}, True, None),
        ({0}, {0}, {0, 1}, {}, True, None),
        ({0}, {0}, set(), {}, True, None),
        ({0, 1}, {0, 1}, {0, 1}, {}, True, None),
        ({0}, {1}, {1}, {}, False, "CPUs away from devices"),
        ({0, 1}, {0}, set(), {}, False, "CPUs and memory apart"),
        ({0}, {0}, {1}, {"topologyhints.resource-policy.nri.io": "false"}, True, None),
        (set(), set(), {1}, {}, None, None),
    ],
)
def test_lining_up(cpus, memory, nic, annotations, aligned, reason):
    shares = [Allocation(name, 1, frozenset(zones)) for name, zones in (("cpu", cpus), ("memory", memory), (NIC, nic))]
    spec = Pod(containers=[], annotations=annotations)
    placed = PlacedContainer(spec.key, "app", "n1", spec, shares[0], memory=(shares[1],), devices=(shares[2],))
    placed = with_ignored_devices(placed)
    assert (placed.aligned, placed.misalignment) == (aligned, reason)


@pytest.mark.parametrize(
    ("groups", "figures", "expected"),
    [
        ("", (1, 2), {0}),
        (f"{NIC}@0-1=2/2/1", (1, 2), {0, 1}),
        (f"{NIC}@0-1=2/2/1", (3, 4), {0, 1}),
        (f"{NIC}@0-1=2/2/2", (3, 4), {0}),
        (f"{NIC}@0-1=2/2/1", (2, 4), None),
        (f"{NIC}@=2/2/1", (2, 2), set()),
        (f"{NIC}@=2/2/1", (1, 2), None),
        (f"{NIC}@1-2=2/2/1", (1, 2), {0}),
        ("nonsense", (1, 2), None),
    ],
)
def test_from_outside_a_device_lies_where_its_group_does(groups, figures, expected):
    body = topology("n1", [zone("node-0", RESOURCES | {NIC: figures})], attributes={"deviceGroups": groups})
    holder = Pod.parse(running("ns/net", container(2, "1Gi", {NIC: 1}, name="main")), "pod")
    (found,) = by_placement(holder, decode(Topology.from_wire(body, "n1")), {ContainerName(holder.key, "main"): 0})
    assert (found.devices[0].zones, found.aligned) == (expected, None if expected is None else True)
