"""`fit` and `template` on saved objects: manifests as people write them, and what is printed."""

import io
import json
import textwrap

import pytest
import yaml

from nrt_operator.cli.main import main
from sandbox import Hardware, container, pod
from sandbox.made_up_nodes import made_up_node

SPEC = """\
containers:
- name: db  # the server
  resources:
    requests: &size {cpu: 12, memory: 1Gi}
    limits: *size
"""
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: db}\nspec:\n" + textwrap.indent(SPEC, "  ")
BODY = yaml.safe_load(POD)
BUSY = made_up_node(pod("a", container(8)), pod("b", container(7)), name="busy")
ANSWER = [
    {
        "node": "busy",
        "admitted": False,
        "zones": [],
        "reason": "needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 9",
    },
    {"node": "idle", "admitted": True, "zones": ["node-0"], "reason": ""},
]


def workload(kind, version="apps/v1"):
    spec = {"template": {"metadata": {"creationTimestamp": None}, "spec": BODY["spec"]}}
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    return yaml.safe_dump({"apiVersion": version, "kind": kind, "metadata": {"name": "db"}, "spec": spec})


@pytest.fixture
def fit(tmp_path, capsys):
    def run(manifest, *flags, nodes=None, others=(), target=None):
        items = [node.to_wire("v1alpha2") for node in nodes or (BUSY, made_up_node(name="idle"))]
        (tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": [*items, *others]}))
        (tmp_path / "db.yaml").write_bytes(manifest.encode() if isinstance(manifest, str) else manifest)
        words = target or [str(tmp_path / "db.yaml")]
        status = main(["fit", *words, "--objects", str(tmp_path / "nodes.json"), *flags])
        return status, *capsys.readouterr()

    return run


SAME = {
    "plain": POD,
    "JSON": json.dumps(BODY, indent="\t"),
    "BOM and CRLF": "\ufeff" + POD.replace("\n", "\r\n"),
    "UTF-16": POD.encode("utf-16"),
    "documents": f"---\nkind: Service\n---\n# nothing\n---\n{POD}---\nkind: Job\napiVersion: batch.volcano.sh/v1\n",
    "List": json.dumps({"kind": "List", "items": [{"kind": "ConfigMap"}, BODY]}),
    "empty pod resources": POD + "  resources: {}\n",
    "limits alone": POD.replace("requests: &size", "limits:").replace("limits: *size", "requests:"),
    **{f"cpu {text}": POD.replace("12", text) for text in ('"12"', "12000m", "12.0", "1.2e1", "'+12'")},
    **{f"memory {text}": POD.replace("1Gi", text) for text in ("1e9", "1.0e+9", "1G", "1073741824", "1.5Gi")},
    **{kind: workload(kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")},
    **{kind: workload(kind, "batch/v1") for kind in ("Job", "CronJob")},
}


@pytest.mark.parametrize("manifest", SAME.values(), ids=SAME)
def test_every_spelling_gets_the_same_answer(fit, manifest):
    expected = 1 if manifest is SAME["DaemonSet"] else 0  # it must fit on every node
    status, out, err = fit(manifest, "-o", "json")
    assert (status, json.loads(out)) == (expected, ANSWER)
    assert "Cordons, taints and the nodes' labels are not judged: the files hold no nodes" in err


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
BAD = {
    "2GB": (POD.replace("1Gi", "2GB"), "Pod db: spec.containers[0].resources.requests.memory: '2GB' is not a quantity"),
    "in a template": (
        workload("CronJob", "batch/v1").replace("1Gi", "2GB"),
        "spec.jobTemplate.spec.template.spec.containers[0].resources.requests.memory",
    ),
    "tab": (POD.replace("    limits", "\tlimits"), "does not allow a tab"),
    "no workload": ("kind: Service\n", "no workload in it (found: 'service/unnamed'); give a Pod"),
    "empty": ("", "no workload in it"),
    "no template": ("kind: Deployment\nspec: {}\n", "spec.template: is missing"),
    "no container": ("kind: Pod\nspec: {containers: []}\n", "spec.containers: needs at least one"),
    "not a container": ("kind: Pod\nspec: {containers: [3]}\n", "spec.containers[0]: must be a mapping"),
    "limit": (POD.replace("limits", "limit"), "resources.limit: is not a field of resources"),
    "resource": (POD.replace("resources", "resource"), "containers[0].resource: is not a field of a container"),
    "cpus": (POD.replace("cpu:", "cpus:"), "cpus: is not a resource; write cpu"),
    "negative": (POD.replace("12", "-1"), "must not be negative"),
    "above": (POD.replace("*size", "{cpu: 2}"), "requests.cpu: 12 is above the limit of 2"),
    "half a device": (POD.replace("cpu: 12", "a.io/gpu: 0.5"), "must be a whole number"),
    "device without limit": (POD.replace("cpu", "a.io/gpu").replace("*size", "{}"), "needs an equal limit"),
    "pod limit": (POD + "  resources: {limit: {cpu: 99}}", "spec.resources.limit: is not a field of resources"),
    "pod claims": (POD + "  resources: {claims: [{name: a}]}", "spec.resources.claims: is not a field"),
    "limits in spec": (POD + "  limits: {cpu: 99}", "spec.limits: is not a field of a pod"),
    "initcontainers": (POD + "  initcontainers: []", "spec.initcontainers: is not a field of a pod; write initC"),
    "pod request": (POD + "  resources: {requests: {cpu: 1}}", "spec.resources.requests.cpu: 1 is below the 12 that"),
    "pod limit below the sum": (
        json.dumps(pod("p", container(2), container(2), resources={"limits": {"cpu": 3}})),
        "spec.resources.limits.cpu: 3 is below the 4 that",
    ),
    "above the pod": (POD + "  resources: {limits: {cpu: 2}}", "limits.cpu: 12 is above the pod's limit of 2"),
    "pod device": (POD + "  resources: {limits: {a.io/gpu: 1}}", "a.io/gpu: a pod's own resources are cpu"),
    "overhead": (POD + "  overhead: {cpu: -1}", "spec.overhead.cpu: must not be negative"),
    "part of a page": (POD.replace("cpu: 12", "hugepages-1Gi: 1500Mi"), "1500Mi is not a whole number of pages"),
    "no page size": (POD.replace("cpu: 12", "hugepages-1GB: 1Gi"), "hugepages-1GB: names no page size"),
    "pages alone": (POD.replace("cpu: 12, memory", "hugepages-1Gi"), "hugepages need cpu or memory"),
    "endless integer": (POD.replace("12", "0x" + "f" * 5000), "requests.cpu: '0xfff"),
    "endless integer in a list": (POD.replace("12", f"[0x{'f' * 5000}]"), "is not a quantity"),
    "aliases": (BOMB, "which is the limit"),
    "nesting": ("a: " + "[" * 200 + "]" * 200, "which is the limit"),
    "size": (b"#" * (16 * 2**20 + 1), "larger than 16 MiB"),
    "containers": (json.dumps(pod("p", *[container()] * 257)), "more than 256"),
}


@pytest.mark.parametrize(("manifest", "words"), BAD.values(), ids=BAD)
def test_a_bad_manifest_is_named_with_its_field(fit, manifest, words):
    status, out, err = fit(manifest)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "db.yaml" in err
    assert words in err


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--scale-up"], "needs --replicas"), (["--replicas", "0"], "from 1 to"), (["-f", "x"], "give one manifest")],
)
def test_bad_flags(fit, flags, words):
    status, _, err = fit(POD, *flags)
    assert status == 2
    assert words in err


def test_every_manifest_after_f_is_read(fit, tmp_path):
    first = tmp_path / "first.yaml"
    both = ["-f", str(first), "-f", str(tmp_path / "db.yaml")]
    first.write_text(workload("Deployment").replace("cpu: 12", "cpu: 17"))
    status, out, _ = fit(POD, "-o", "json", target=both)
    admitted = [(row["workload"], row["admitted"]) for row in json.loads(out) if row["node"] == "idle"]
    assert (status, admitted) == (1, [("deployment/db", False), ("pod/db", True)])
    first.write_text(POD.replace("1Gi", "2GB"))
    status, _, err = fit(POD, target=both)
    assert status == 2
    assert "first.yaml" in err


def test_the_table_and_the_exit_status(fit, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(POD.encode())))
    status, out, _ = fit("", "-o", "wide", nodes=[BUSY], target=["-f", "-"])
    assert status == 1
    assert out.splitlines()[1].split()[:6] == [
        "busy",
        "no",
        "-",
        "single-numa-node",
        "container",
        "TopologyAffinityError",
    ]
    assert "pod/db (Guaranteed): admitted on 0 of 1 node." in out


def test_several_workloads_are_judged_apart(fit):
    status, out, _ = fit(f"{POD}---\n{workload('Deployment')}", "--replicas", "2", "-o", "json")
    assert status == 0
    assert [(row["workload"], row["replicas"]) for row in json.loads(out)] == [
        (name, count) for name in ("pod/db", "deployment/db") for count in (0, 2)
    ]


def test_scale_up_counts_by_zone_for_each_kind(fit):
    nodes = [BUSY, made_up_node(name="idle"), made_up_node(name="small", hardware=Hardware(cores_per_zone=4))]
    assert fit(POD, "--replicas", "7", nodes=nodes)[0] == 1
    status, out, _ = fit(POD, "--replicas", "7", "--scale-up", "-o", "json", nodes=nodes)
    plans = [(row["like"], row["replicas"], row["newNodes"]) for row in json.loads(out) if "like" in row]
    assert (status, plans) == (0, [("busy", 2, 3), ("small", 0, None)])
    assert "No new node is needed" in fit(POD, "--replicas", "2", "--scale-up", nodes=nodes)[1]
    status, out, _ = fit(POD.replace("12", "20"), "--replicas", "1", "--scale-up", nodes=nodes)
    assert status == 1
    assert "No number of such nodes would help" in out


@pytest.mark.parametrize(
    ("node", "status", "words", "on_busy"),
    [
        ("busy", {"phase": "Running"}, "The kubelet of busy has admitted it", "yes"),
        ("busy", {"phase": "Failed", "reason": "TopologyAffinityError"}, "with TopologyAffinityError", "no"),
        (None, {"conditions": [{"type": "PodScheduled", "message": "0/2 nodes"}]}, "says: 0/2 nodes", "no"),
    ],
)
def test_a_live_pod_is_explained(fit, node, status, words, on_busy):
    live = BODY | {"spec": BODY["spec"] | {"nodeName": node}, "status": status}
    _, out, _ = fit("", others=[live], target=["pod/db"])
    assert words in out
    assert next(line for line in out.splitlines() if line.startswith("busy ")).split()[1] == on_busy
    assert "there is no Pod 'other'" in fit("", others=[live], target=["po/other"])[2]


def test_dra_devices_are_shown_and_not_aligned(fit):
    node = made_up_node()
    gpus = [{"dra.nrt-operator.io/gpu.io": zone.resources["example.com/nic"]} for zone in node.zones]
    zones = [
        zone.model_copy(update={"resources": zone.resources | gpu}) for zone, gpu in zip(node.zones, gpus, strict=True)
    ]
    manifest = POD + "  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]\n"
    status, out, _ = fit(manifest, nodes=[node.model_copy(update={"zones": tuple(zones)})])
    assert status == 0
    assert "dra.nrt-operator.io/gpu.io, which the kubelet does not align: node-0 has 4, node-1 has 4" in out
    assert "The kubelet does not align DRA devices" in out


@pytest.mark.parametrize("style", ["table", "wide", "json", "yaml"])
def test_names_cannot_reach_the_terminal(fit, style):
    evil = "x\x1b[2J\x9b\n"
    manifest = json.dumps(pod(evil, container(name=evil), container(99, name=f"{evil}2")))
    _, out, err = fit(manifest, "-o", style, "--replicas=2", "--scale-up", nodes=[made_up_node(name=evil)])
    assert "[2J" in out
    assert not {"\x1b", "\x9b"} & set(out + err)


@pytest.mark.parametrize(("limit", "status"), [("2Gi", 0), ("8Gi", 1)])
def test_the_pods_hugepage_limit_is_its_request(fit, limit, status):
    own = {"limits": {"cpu": 2, "memory": "1Gi", "hugepages-1Gi": limit}}
    result, out, _ = fit(json.dumps(pod("p", container(1, "1Gi", {"hugepages-1Gi": "1Gi"}), resources=own)))
    assert (result, "requests 8Gi of hugepages-1Gi in all" in out) == (status, bool(status))


def with_cpu_figures(**figures):
    node = made_up_node(name="odd")
    first, *others = node.zones
    resources = first.resources | {"cpu": first.resources["cpu"].model_copy(update=figures)}
    return node.model_copy(update={"zones": (first.model_copy(update={"resources": resources}), *others)})


@pytest.mark.parametrize("figures", [{"available": 12, "allocatable": 8}, {"capacity": 2}, {"available": -1}])
def test_figures_that_contradict_each_other_give_no_answer(fit, figures):
    status, out, _ = fit(POD, "-o", "json", nodes=[with_cpu_figures(**figures)])
    (row,) = json.loads(out)
    assert (status, row["admitted"]) == (1, False)
    assert row["reason"].startswith("cannot tell: the object's figures contradict each other: node-0 has cpu ")


def test_a_zone_that_is_listed_twice_gives_no_answer(fit):
    node = made_up_node(name="odd")
    status, out, _ = fit(POD, "-o", "json", nodes=[node.model_copy(update={"zones": (*node.zones, node.zones[0])})])
    assert (status, "cannot tell: the object lists node-0 twice" in out) == (1, True)


def test_no_replica_is_counted_on_an_invalid_object(fit):
    _, out, _ = fit(POD, "--replicas", "1", "--scale-up", nodes=[with_cpu_figures(available=12, allocatable=8)])
    assert "0 of 1" in out


@pytest.mark.parametrize("value", ["{{ .Values.cpu }}", '{{ include "cpu" . | quote }}', "{{- .Values.cpu -}}"])
def test_an_unrendered_template_is_named(fit, value):
    status, _, err = fit(POD.replace("cpu: 12", f"cpu: {value}"))
    assert (status, "helm template" in err) == (2, True)
