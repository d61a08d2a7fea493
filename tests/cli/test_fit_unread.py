"""`fit` says yes only to what it has read."""

import pytest
import yaml

from sandbox import NIC, container, pod
from sandbox.made_up_nodes import holding_node, made_up_node
from tests.support.commands import bound, fit_on, node, run_command, saved

T = {"spec": pod("", container(1))["spec"]}
BARE = {"spec": {"containers": [{"name": "main", "image": "example.com/main"}]}}
SIZE = {"limits": {"cpu": "12", "memory": "8Gi"}}


def custom(spec, kind="Thing", group="example.com"):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def deployment(cpus, replicas, **fields):
    template = {"metadata": {"labels": {"app": "db"}}, "spec": pod("", container(cpus))["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "db"}}, "template": template, **fields}
    return {"kind": "Deployment", "metadata": {"name": "db"}, "spec": spec}


@pytest.fixture
def fit(capsys, tmp_path):
    def run(manifest, *flags, items=None):
        result = fit_on(capsys, tmp_path, manifest, items or [made_up_node()], *flags)
        return result if "json" in flags else (result.status, " ".join((result.out + result.err).split()))

    return run


@pytest.mark.parametrize(
    ("manifest", "named", "admitted"),
    [
        (
            custom({"predictor": {"model": {"resources": SIZE}}, "transformer": T["spec"]}),
            "role predictor: cannot tell: spec.predictor.model.resources.limits.cpu",
            [True, False],
        ),
        (custom({"worker": {"resource": {"cpu": 12}, "podTemplate": BARE}}), "spec.worker.resource.cpu", [False]),
        (custom({"resources": SIZE, "template": BARE}), "spec.resources.limits.cpu", [False]),
        (custom({"resources": {"limits": {NIC: 1}}, "template": BARE}), f"spec.resources.limits.{NIC}", [False]),
        (custom({"executor": {"cores": 4, "instances": 9}}), "spec.executor.cores", [False]),
        (custom({"executor": {"cores": 64}}, group="sparkoperator.k8s.io"), "spec.executor.cores", [False]),
        (custom({"predictor": T["spec"] | {"model": {"resources": SIZE}}}), "spec.predictor.model.resources", [False]),
        (custom({"parallelism": {"pipeline": 8}, "template": T}), "spec.parallelism", [False]),
        (custom({"scalerOptions": {"resources": SIZE}, "template": T}), "spec.scalerOptions.resources", [True, False]),
        (custom({"shardCount": 4, "template": T}), "spec.shardCount", [False]),
        (custom({"replicas": "4", "template": T}), "spec.replicas", [False]),
        (custom({"template": T, "workers": {"replicas": 4}}), "spec.workers.replicas", [True, False]),
        (custom({"instancetype": {"name": "large"}}, "VirtualMachine", "kubevirt.io"), "virt-launcher", [False]),
    ],
)
def test_a_size_or_count_that_belongs_to_no_template_is_named(fit, manifest, named, admitted):
    status, text = fit(manifest)
    assert (status, named in text, "kubectl nrt fit pod/NAME" in text, "fit together" in text) == (1, True, True, False)
    assert [row["admitted"] for row in fit(manifest, "-o", "json").json] == admitted


@pytest.mark.parametrize(
    "other",
    [
        {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"cpu": "10"}}},
        {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": {"minReplicas": 3}},
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "overhead": {"podFixed": {"cpu": "1"}}},
        custom({"minMember": 4, "minResources": {"cpu": "4"}}, "PodGroup"),
        custom({"limits": {"cpu": 1000}}, "NodePool"),
        custom(
            {"replicas": 1, "maxReplicas": 9, "template": T, "storage": {"resources": {"requests": {"storage": "1Gi"}}}}
        ),
    ],
)
def test_quotas_and_storage_put_nothing_in_doubt(fit, other):
    assert fit([pod("p"), other])[0] == 0


@pytest.mark.parametrize(("cpus", "status"), [(1, 0), (20, 1)])
def test_only_a_custom_kind_may_leave_its_containers_unnamed(fit, cpus, status):
    unnamed = {"image": "example.com/main", "resources": container(cpus)["resources"]}
    spec = {"template": {"spec": {"initContainers": [unnamed], "containers": [unnamed, unnamed]}}}
    assert fit(custom(spec, "Service", "serving.knative.dev"))[0] == status
    assert fit(custom(spec, "Deployment", "apps"))[0] == 2


def test_a_role_without_a_count_is_said_to_be_one_pod(fit):
    status, text = fit(custom({"head": {"template": T}, "worker": {"replicas": 2, "template": T}}))
    assert (status, "each is taken to be one pod: head." in text) == (0, True)


@pytest.mark.parametrize(("fields", "count"), [({"parallelism": 8}, 8), ({"parallelism": 8, "completions": 3}, 3)])
@pytest.mark.parametrize("kind", ["Job", "CronJob"])
def test_a_parallel_job_gets_the_hint_with_its_count(fit, kind, fields, count):
    spec = fields | {"template": T}
    manifest = {"kind": kind, "spec": spec if kind == "Job" else {"jobTemplate": {"spec": spec}}}
    assert f"Add --replicas {count} to see whether {count} of them fit" in fit(manifest)[1]


@pytest.mark.parametrize("networks", ["fast,a/fast@net2", '[{"name": "fast"}, {"name": "fast"}]'])
def test_multus_networks(fit, networks):
    def upf(more):
        return pod("", container(4, "1Gi", more)) | {
            "metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": networks}}
        }

    annotations = {"k8s.v1.cni.cncf.io/resourceName": NIC}
    fast = {"kind": "NetworkAttachmentDefinition", "metadata": {"name": "fast", "annotations": annotations}}
    status, text = fit([fast, upf(None)])
    assert (status, f"take 2 {NIC}, which an injector will add" in text, "--dry-run=server" in text) == (1, True, True)
    assert fit([fast, upf({NIC: 2})])[0] == 0
    status, text = fit(upf(None))
    assert (status, "Not judged: devices that are injected for its Multus networks" in text) == (0, True)


def test_a_taint_with_the_name_of_a_requested_device(fit):
    items = [
        made_up_node(),
        node("n1") | {"spec": {"taints": [{"key": NIC, "value": "present", "effect": "NoSchedule"}]}},
    ]
    status, text = fit(pod("p", container(1, "1Gi", {NIC: 1})), items=items)
    assert (status, "only if the API server has the plugin ExtendedResourceToleration" in text) == (0, True)
    assert (
        "ExtendedResource"
        not in fit(pod("p", container(1, "1Gi", {NIC: 1}), tolerations=[{"operator": "Exists"}]), items=items)[1]
    )
    assert fit(pod("p"), items=items)[0] == 1


def test_a_saved_template_is_no_node(capsys, tmp_path, fit):
    template = run_command(
        capsys, "template", "n1", "-f", saved(tmp_path, holding_node().to_wire("v1alpha2")), "-ojson"
    ).json
    status, text = fit(pod("p", container(10)), "--replicas=5", "--scale-up", items=[template])
    assert (status, "Add 3 nodes" in text) == (0, True)


@pytest.mark.parametrize(
    ("flags", "admitted", "words"),
    [
        (None, False, "our scheduler keeps a pinned pod off it"),
        (["--when-unknown=allow"], False, "every scheduler binds a pinned pod there unchecked"),
        (["--numa-nodes=pool=numa"], True, "our scheduler is set to expect none"),
    ],
)
def test_a_node_without_an_object_is_listed(fit, flags, admitted, words):
    plain = node("plain") | {"status": {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "110"}}}
    scheduler = bound("scheduler", "plain", 1)
    if flags:
        scheduler["metadata"]["labels"] = {
            "app.kubernetes.io/name": "nrt-operator",
            "app.kubernetes.io/component": "scheduler",
        }
        scheduler["spec"]["containers"][0] |= {"name": "extender", "args": flags}

    def row(held):
        return fit(pod("p", held), "-o", "json", items=[made_up_node(), plain, scheduler]).json[1]

    assert (row(container(2))["admitted"], words in row(container(2))["reason"]) == (admitted, True)
    assert [row(container(cpus, guaranteed=False))["admitted"] for cpus in (7, 8)] == [True, False]


def test_a_pod_that_cannot_be_read_stops_no_answer_about_another(capsys, tmp_path):
    mine = bound("mine", "n1", 20) | {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
    file = saved(tmp_path, holding_node().to_wire("v1alpha2"), mine, bound("odd", "n1", "1e200"))
    for words in (["fit", "pod/mine"], ["fit", "pod/mine", "--replicas=2", "--scale-up"], ["template", "n1"]):
        result = run_command(capsys, *words, "--objects", file)
        assert (result.status < 2, "warning:" in result.err and "odd" in result.err) == (True, True)


def test_a_folder_is_read_as_in_kubectl(capsys, tmp_path):
    objects, folder = saved(tmp_path, made_up_node().to_wire("v1alpha2")), tmp_path / "app"
    (folder / "more").mkdir(parents=True)
    for name, body in {
        "a.yaml": pod("a"),
        "service.yml": {"kind": "Service"},
        "b.txt": pod("b"),
        "more/c.json": pod("c"),
    }.items():
        (folder / name).write_text(yaml.safe_dump(body))

    def judged(*flags):
        result = run_command(capsys, "fit", "-f", folder, "--objects", objects, *flags)
        return [line.split()[0] for line in result.out.splitlines() if "admitted on" in line]

    assert (judged(), judged("-R")) == (["pod/a"], ["pod/a", "pod/c"])


@pytest.mark.parametrize(
    ("manifest", "running", "stalls"),
    [
        (deployment(9, 2), 0, True),
        (deployment(9, 2), 2, True),
        (deployment(9, 1), 1, False),
        (deployment(9, 3), 0, False),
        (deployment(7, 4), 0, False),
        (deployment(7, 4, strategy={"rollingUpdate": {"maxUnavailable": 0}}), 0, True),
        (deployment(9, 2, strategy={"rollingUpdate": {"maxUnavailable": 1}}), 0, False),
        (deployment(9, 2, strategy={"type": "Recreate"}), 0, False),
    ],
)
def test_a_rolling_update_that_would_stall(fit, manifest, running, stalls):
    pods = [bound(f"db{index}", "n1", 9, labels={"app": "db"}) for index in range(running)]
    assert ("maxSurge" in fit(manifest, items=[holding_node(*pods), *pods])[1]) == stalls
