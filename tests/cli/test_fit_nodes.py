"""Where `fit` lets a pod go, when it cannot tell, and what its reasons name."""

import pytest

from sandbox import NIC, container, pod
from sandbox.made_up_nodes import made_up_node
from tests.support.commands import GPU, fit_on, gb200, node, topology, zone

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


@pytest.fixture
def fit(capsys, tmp_path):
    return lambda manifest, *items, flags=("-o", "json"): fit_on(capsys, tmp_path, manifest, items, *flags)


def affinity(*terms):
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}}


def term(key, operator, *values, of="matchExpressions"):
    return {of: [{"key": key, "operator": operator, "values": list(values)}]}


def with_attributes(made, **attributes):
    return made.model_copy(update={"attributes": made.attributes | attributes})


@pytest.mark.parametrize(
    ("spec", "of_node", "obstacle"),
    [
        ({}, {"unschedulable": True}, "the node is cordoned"),
        ({"tolerations": [{"operator": "Exists"}]}, {"unschedulable": True, "taints": [TAINT]}, ""),
        ({}, {"taints": [TAINT]}, "taint gpu=yes:NoSchedule"),
        ({}, {"taints": [TAINT | {"effect": "PreferNoSchedule"}]}, ""),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, {"taints": [TAINT]}, ""),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, {"taints": [TAINT]}, "taint"),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, {"taints": [TAINT]}, "taint"),
        ({"nodeName": "n2"}, {}, "the pod's nodeName is n2"),
        ({"nodeName": "n1"}, {"unschedulable": True, "taints": [TAINT]}, ""),
        ({"nodeName": "n1"}, {"taints": [TAINT | {"effect": "NoExecute"}]}, "taint"),
        ({"nodeName": "n1", "nodeSelector": {"rack": "8"}}, {}, "label rack=8"),
        ({"nodeSelector": {"rack": "7"}}, {}, ""),
        ({"affinity": affinity(term("rack", "Gt", "7"))}, {}, "node affinity"),
        ({"affinity": affinity(term("rack", "Lt", "7"), term("pool", "NotIn", "a"))}, {}, ""),
        ({"affinity": affinity(term("metadata.name", "NotIn", "n1", of="matchFields"))}, {}, "node affinity"),
        ({"affinity": affinity({})}, {}, "node affinity"),
    ],
)
def test_where_a_pod_may_go(fit, spec, of_node, obstacle):
    result = fit(pod("p", **spec), made_up_node(), node("n1", rack="7") | {"spec": of_node})
    (row,) = result.json
    assert (result.status, row["admitted"], result.err) == (bool(obstacle), not obstacle, "")
    assert obstacle in row["reason"]


def test_a_daemon_set_runs_on_a_cordoned_node(fit):
    daemons = {"kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": pod("")}}
    assert fit(daemons, made_up_node(), node("n1") | {"spec": {"unschedulable": True}}).status == 0


def test_a_scale_up_passes_over_cordons_and_not_over_labels_or_taints(fit):
    status = {"capacity": {"cpu": "32"}, "allocatable": {"cpu": "30", "memory": "57Gi", "pods": "110"}}
    nodes = [
        node("cordoned", disk="ssd") | {"spec": {"unschedulable": True}, "status": status},
        node("tainted", disk="ssd") | {"spec": {"taints": [TAINT]}, "status": status},
        node("other", disk="hdd") | {"status": status},
    ]
    objects = [made_up_node(name=each["metadata"]["name"]) for each in nodes]
    flags = "--replicas=4", "--scale-up", "-o", "json"
    rows = fit(pod("p", container(12), nodeSelector={"disk": "ssd"}), *objects, *nodes, flags=flags).json
    assert {row["like"]: row["newNodes"] for row in rows if "like" in row} == {
        "cordoned": 2,
        "tainted": None,
        "other": None,
    }
    assert [row["replicas"] for row in rows if "like" not in row] == [0, 0, 0]


def test_the_footer_names_only_what_the_pod_uses(fit):
    volumes = [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]
    manifest = pod("p", container(ports=[{"hostPort": 80}]), volumes=volumes)
    assert fit(manifest, made_up_node(), node("n1")).err == "Not judged: persistent volumes and host ports.\n"


def test_a_stale_object_gives_no_answer(fit):
    stale = made_up_node().to_wire("v1alpha2")
    stale["metadata"]["labels"] = {"nrt-operator.io/problem": "stale"}
    assert fit(pod("p"), stale, flags=()).out.splitlines()[1].split()[1] == "unknown"


@pytest.mark.parametrize(
    ("config", "manifest", "is_known"),
    [
        ({"cpu_manager_policy_options": {"align-by-socket": "true"}}, pod("p"), False),
        ({"cpu_manager_policy_options": {"align-by-socket": "false"}}, pod("p"), True),
        ({"cpu_manager_policy_options": {"from-the-future": "7"}}, pod("p"), False),
        ({"cpu_manager_policy_options": {"from-the-future": "7"}}, pod("p", container("500m")), True),
        ({"topology_manager_policy_options": {"from-the-future": "true"}}, pod("p"), False),
        (
            {"cpu_manager_policy_options": {"distribute-cpus-across-cores": "true"}},
            pod("p", container(), container()),
            True,
        ),
        (
            {"cpu_manager_policy_options": {"distribute-cpus-across-cores": "true"}},
            pod("p", init=[container(4)]),
            False,
        ),
    ],
)
def test_an_option_that_is_not_modelled_matters_only_where_it_could_decide(fit, config, manifest, is_known):
    (row,) = fit(manifest, made_up_node(topology_manager_policy="restricted", **config)).json
    assert (row["admitted"], row["reason"].startswith("cannot tell")) == (is_known, not is_known)


def test_a_newer_kubelet_is_named(fit):
    (row,) = fit(pod("p"), with_attributes(made_up_node(), kubeletVersion="1.99")).json
    assert row["admitted"]
    assert "kubelet 1.99 is newer" in row["reason"]


@pytest.mark.parametrize("policy", ["single-numa-node", "restricted", "best-effort", "none"])
def test_every_resource_that_is_short_is_named(fit, policy):
    manifest = pod("p", container(40, "100Gi", {NIC: 9, GPU: 1}))
    (row,) = fit(manifest, made_up_node(topology_manager_policy=policy)).json
    assert [word for word in ("40 ", "100Gi of memory", f"9 {NIC}", f"1 {GPU}") if word not in row["reason"]] == []


@pytest.mark.parametrize(
    ("need", "free", "words"),
    [
        ("15G", "13Gi", "needs 15G (14Gi) of memory; node-0 has 13Gi"),
        ("1500Mi", "900Mi", "needs 1500Mi (1.5Gi) of memory; node-0 has 0.8Gi"),
    ],
)
def test_a_need_and_what_is_free_share_a_unit(fit, need, free, words):
    zones = [zone(f"node-{id}", {"cpu": (8, 8), "memory": (free, "32Gi")}) for id in (0, 1)]
    assert words in fit(pod("p", container(1, need)), topology("n1", zones)).json[0]["reason"]


@pytest.mark.parametrize(
    ("made", "manifest", "zones"),
    [
        (gb200(), pod("p", container(12)), ["node-0", "node-1"]),
        (gb200(exclusiveMemory="true"), pod("p", container(2)), None),
        (gb200(exclusiveMemory="true"), pod("p", container(2, guaranteed=False)), []),
        (gb200(kubeletVersion="1.35"), pod("p", container(2, "1Gi", {GPU: 1})), None),
        (gb200(kubeletVersion="1.36"), pod("p", container(2, "1Gi", {GPU: 1})), ["node-0"]),
        (gb200("none"), pod("p", container(2, "1Gi", {GPU: 1})), ["node-0"]),
    ],
)
def test_34_zones_are_judged_unless_the_kubelet_would_stall(fit, made, manifest, zones):
    (row,) = fit(manifest, made).json
    assert (row["admitted"], row["zones"], "would stall" in row["reason"]) == (
        zones is not None,
        zones or [],
        zones is None,
    )


@pytest.mark.parametrize(
    ("version", "served", "start"),
    [
        ("1.36", GPU, "DRA serves"),
        ("1.36", "other.io/gpu", "needs 1"),
        ("1.36", None, "cannot tell"),
        ("1.34", None, "needs 1"),
    ],
)
def test_an_extended_resource_that_dra_serves(fit, version, served, start):
    classes = [{"kind": "DeviceClass", "spec": {"extendedResourceName": served}}] if served else []
    made = with_attributes(made_up_node(), kubeletVersion=version)
    (row,) = fit(pod("p", container(2, "1Gi", {GPU: 1})), made, *classes).json
    assert (row["admitted"], row["reason"].startswith(start)) == (served == GPU, True)


@pytest.mark.parametrize(("name", "status"), [("windows", 1), ("linux", 0)])
def test_a_pod_for_another_operating_system(fit, name, status):
    result = fit(pod("p", os={"name": name}), made_up_node(), node("n1", **{"kubernetes.io/os": "linux"}))
    assert (result.status, "the node runs linux" in result.json[0]["reason"]) == (status, bool(status))


@pytest.mark.parametrize(
    ("spec", "of_small", "status"),
    [
        ({}, {}, 1),
        ({}, {"unschedulable": True}, 1),
        ({}, {"taints": [TAINT]}, 0),
        ({"nodeSelector": {"a": "b"}}, {}, 0),
    ],
)
def test_a_daemon_set_must_fit_on_each_of_its_nodes(fit, spec, of_small, status):
    daemons = {"kind": "DaemonSet", "metadata": {"name": "d"}, "spec": {"template": pod("", container(12), **spec)}}
    small = topology("small", [zone("node-0", {"cpu": (8, 8), "memory": ("32Gi", "32Gi")})])
    result = fit(daemons, made_up_node(), node("n1", a="b"), small, node("small") | {"spec": of_small})
    assert (result.status, "is not admitted on small." in result.err) == (status, bool(status))


@pytest.mark.parametrize(("ready", "hint"), [(4, None), (1, "--replicas 3"), (0, "--replicas 4")])
def test_a_deployment_that_already_runs(fit, ready, hint):
    spec = {"replicas": 4, "strategy": {"rollingUpdate": {"maxSurge": 0}}, "template": pod("")}
    body = {"kind": "Deployment", "metadata": {"name": "d"}, "spec": spec, "status": {"readyReplicas": ready}}
    said = fit(body, made_up_node(), node("n1")).err
    assert (f"already runs {ready} pod" in said, "may end an old pod first" in said) == (bool(ready),) * 2
    assert hint in said if hint else "--replicas" not in said


@pytest.mark.parametrize(("name", "is_listed"), [("other", True), ("numa-scheduler", False)])
def test_another_scheduler_is_not_judged(fit, name, is_listed):
    result = fit(pod("p", schedulerName=name), made_up_node(), node("n1"))
    assert (result.status, "Not judged: whether the scheduler" in result.err) == (0, is_listed)
