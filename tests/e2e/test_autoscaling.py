"""Placeholders and guards on the real API server, under the chart's roles and admission policy."""

import time
from types import SimpleNamespace

import pytest

from nrt_operator.model.autoscaling import GUARD_ANNOTATION, PLACEHOLDER_LABEL, PRESENT_LABEL, SCALE_DOWN_ANNOTATIONS
from sandbox import NRT_OPERATOR, PODS, ApiError, Hardware, create_pod, wait_until
from sandbox.api import NODES
from sandbox.chart import Release
from sandbox.workloads import refusal
from tests.support.autoscaling import (
    INSTANCE_TYPE,
    add_bare_node,
    guarded,
    pinned,
    placeholders,
    publish,
    saved_template,
)

pytestmark = pytest.mark.timeout(400)
OUR_PODS, SCHEDULER = "/api/v1/namespaces/nrt-operator/pods", "deployments/nrt-operator-scheduler"
FOREIGN = {SCALE_DOWN_ANNOTATIONS[0]: "true"}
LONGER_THAN_A_PASS = 2.5


def values(**autoscaler):
    return {"scheduler": {"enabled": True, "routing": {"enabled": False}, "autoscaler": autoscaler}}


@pytest.fixture
def cluster(fresh_cluster):
    return fresh_cluster


@pytest.fixture
def scene(cluster):
    """The node `full` has 10 CPUs free, but in two zones. Only `host`, which runs our scheduler, has a kubelet."""
    release = Release(cluster)
    release.install(values(enabled=True, maxNewNodes=4, templates={"spare": saved_template({INSTANCE_TYPE: "spare"})}))
    cluster.add_node("host")
    add_node_with_pods(cluster, "full", 10, 10)
    cluster.api.patch(f"{NODES}/full", {"metadata": {"annotations": FOREIGN}})
    (running,) = release.start_ready(in_pod := release.create_pod(SCHEDULER, "host"))
    return SimpleNamespace(cluster=cluster, release=release, pod=in_pod, extender=running.process, port=running.port)


def add_node_with_pods(cluster, name, *sizes):
    add_bare_node(cluster, name)
    for index, cpus in enumerate(sizes):
        create_pod(cluster, pinned(f"{name}-{index}", cpus, nodeName=name))
    publish(cluster, name)


def restart_extender(scene):
    """With the arguments that the Deployment has now."""
    scene.extender.kill()
    deployment = scene.cluster.api.get(f"/apis/apps/v1/namespaces/nrt-operator/{SCHEDULER}")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    scene.extender = scene.release.execute(scene.pod, [NRT_OPERATOR, *arguments, "--http-port", scene.port])


def metric(scene, name):
    lines = scene.cluster.http_get(scene.port, "/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"nrt_extender_{name} "))


def told(cluster, reason, name=None):
    fields = f"reason={reason}" + (f",involvedObject.name={name}" if name else "")

    def messages():
        return [each["message"] for each in cluster.api.items(f"/api/v1/events?fieldSelector={fields}")]

    return wait_until(messages, f"an Event {reason}", 60, 0.2)[0]


def asked_for(cluster, count):
    def arrived():
        return len(found := placeholders(cluster)) == count and all(map(refusal, found))

    wait_until(arrived, lambda: f"{count} placeholders, not {len(placeholders(cluster))}", 60, 0.2)
    return placeholders(cluster)


def asked_kinds(cluster):
    return [kind for each in placeholders(cluster) for kind in ("metal", "spare") if f"'{kind}'" in str(each["spec"])]


def wait_for_guards(cluster, *names):
    def now():
        return guarded(cluster.api.items(NODES))

    wait_until(lambda: now() == set(names), lambda: f"guards on {names}, not on {now()}", 60, 0.2)


def marks(cluster):
    nodes = [each["metadata"] for each in cluster.api.items(NODES)]
    keys = PRESENT_LABEL, GUARD_ANNOTATION, *SCALE_DOWN_ANNOTATIONS
    return {
        (each["name"], key) for each in nodes for key in keys if key in each["labels"] | each.get("annotations", {})
    }


def delete(cluster, *names):
    for name in names:
        cluster.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")


def writes(cluster):
    """To the kinds that the feature writes, but for the kubelet's reports."""
    lines = [each for each in cluster.api.request("GET", "/metrics").splitlines() if "apiserver_request_total{" in each]
    ours = [each for each in lines if any(f'resource="{kind}",' in each for kind in ("nodes", "pods"))]
    changing = [each for each in ours if any(f'verb="{verb}"' in each for verb in ("POST", "PATCH", "DELETE"))]
    return sum(float(each.split()[-1]) for each in changing if 'subresource=""' in each)


def check_guards(cluster):
    """The pod of either `a` or `b` would fit on the other."""
    wait_for_guards(cluster, "full")
    add_node_with_pods(cluster, "a", 10)
    wait_for_guards(cluster, "full", "a")
    annotations = cluster.api.get(f"{NODES}/a")["metadata"]["annotations"]
    assert [annotations[key] for key in SCALE_DOWN_ANNOTATIONS] == ["true", "true"]
    add_node_with_pods(cluster, "b", 9)
    wait_for_guards(cluster, "full", "a")
    before = writes(cluster)
    time.sleep(LONGER_THAN_A_PASS)
    assert (writes(cluster), guarded(cluster.api.items(NODES))) == (before, {"full", "a"})
    for name, cpus in (("a", 10), ("b", 11)):
        create_pod(cluster, pinned(f"{name}-1", cpus, nodeName=name))
        publish(cluster, name)
    wait_for_guards(cluster, "full", "a", "b")


def check_policy(cluster, api, placeholder):
    def create(path=OUR_PODS, finalizers=(), **spec):
        metadata = {"name": "tried", "labels": placeholder["metadata"]["labels"], "finalizers": finalizers}
        api.create(f"{path}?dryRun=All", {"metadata": metadata, "spec": placeholder["spec"] | spec})

    (only,) = placeholder["spec"]["containers"]
    create()
    create(containers=[only | {"imagePullPolicy": "Always"}])
    for change in (
        {"schedulerName": "default-scheduler"},
        {"nodeName": "host"},
        {"containers": [{"name": "app", "image": "sandbox.invalid/nothing:1"}]},
        {"initContainers": [{"name": "init", "image": "sandbox.invalid/nothing:1"}]},
        {"automountServiceAccountToken": True},
        {"volumes": [{"name": "scratch", "emptyDir": {}}]},
        {"finalizers": ["example.com/stay"]},
        {"containers": [only | {"ports": [{"containerPort": 80, "hostPort": 80}]}]},
    ):
        with pytest.raises(ApiError, match="only placeholders that cannot run"):
            create(**change)
    with pytest.raises(ApiError, match="cannot create resource"):
        create(PODS)
    for change in (
        {"metadata": {"labels": {"team": "web"}}},
        {"metadata": {"labels": {INSTANCE_TYPE: "other"}}},
        {"metadata": {"labels": {INSTANCE_TYPE: None}}},
        {"metadata": {"annotations": {"team": "web"}}},
        {"metadata": {"finalizers": ["example.com/stay"]}},
        {"spec": {"unschedulable": True}},
    ):
        with pytest.raises(ApiError, match="only its own label and annotations"):
            api.patch(f"{NODES}/full?dryRun=All", change)


def check_requests(scene):
    cluster = scene.cluster
    for index in range(6):
        create_pod(cluster, pinned(f"p{index}"))
    create_pod(cluster, pinned("wide", 17))
    first = asked_for(cluster, 3)
    assert told(cluster, "NodeRequested", "p5").endswith(f" of {INSTANCE_TYPE}=metal.")
    assert told(cluster, "NoNodeWouldHelp", "wide").startswith(
        f"No new node would help: on a new node of {INSTANCE_TYPE}"
    )
    assert (metric(scene, "placeholders"), metric(scene, "waiting_pods")) == (3, 7)
    check_policy(cluster, cluster.api_as(scene.release.token(scene.pod)), first[0])

    restart_extender(scene)
    add_bare_node(cluster, "coming")
    for index in range(6, 12):
        create_pod(cluster, pinned(f"p{index}"))
    at_limit = asked_for(cluster, 4)
    assert at_limit[:3] == first
    assert not any(each["spec"].get("nodeName") for each in at_limit)
    assert {name for name, key in marks(cluster) if key == PRESENT_LABEL} == {"full", "a", "b"}
    delete(cluster, "wide", *(f"p{index}" for index in range(6, 12)))
    assert asked_for(cluster, 3) == first

    publish(cluster, "coming", Hardware(sockets=4, cores_per_zone=4))
    assert "The node coming does not take the pod" in told(cluster, "NodeKindDropped")
    wait_until(lambda: asked_kinds(cluster) == ["spare"] * 3, "the kind that has only a template", 60, 0.2)
    delete(cluster, *(f"p{index}" for index in range(6)))
    asked_for(cluster, 0)
    assert "forbidden" not in scene.extender.log.lower()
    return {"metadata": {key: first[0]["metadata"][key] for key in ("name", "labels")}, "spec": first[0]["spec"]}


def test_from_the_first_guard_to_the_cleanup(scene):
    cluster = scene.cluster
    check_guards(cluster)
    placeholder = check_requests(scene)

    scene.extender.kill()
    cluster.api.create(OUR_PODS, placeholder)
    scene.release.install(values(enabled=False))
    restart_extender(scene)
    foreign = {("full", SCALE_DOWN_ANNOTATIONS[0])}
    wait_until(lambda: marks(cluster) == foreign, lambda: f"the end of {marks(cluster)}", 60, 0.2)
    assert placeholders(cluster) == []
    api, label = cluster.api_as(scene.release.token(scene.pod)), {"labels": {PRESENT_LABEL: "true"}}
    with pytest.raises(ApiError, match="may remove only its own"):
        api.patch(f"{NODES}/a", {"metadata": label})
    with pytest.raises(ApiError, match="cannot create resource"):
        api.create(OUR_PODS, placeholder)

    scene.extender.kill()
    cluster.api.create(OUR_PODS, placeholder)
    create_pod(cluster, pinned("theirs") | {"metadata": {"name": "theirs", "labels": {PLACEHOLDER_LABEL: "copied"}}})
    guard = {GUARD_ANNOTATION: SCALE_DOWN_ANNOTATIONS[1], SCALE_DOWN_ANNOTATIONS[1]: "true"}
    cluster.api.patch(f"{NODES}/full", {"metadata": label | {"annotations": guard}})
    assert "node/full unlabelled" in cluster.run(NRT_OPERATOR, "cleanup").stdout
    assert (marks(cluster), [each["metadata"]["name"] for each in placeholders(cluster)]) == (foreign, ["theirs"])
