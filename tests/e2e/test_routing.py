"""The chart's webhook, through the real API server and under the scheduler's own token."""

import json
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from nrt_operator.extender.routing.certificates import bundle_with, new_identity
from nrt_operator.model.routing import ROUTING_LABEL
from nrt_operator.nrt import names
from sandbox import (
    NRT_OPERATOR,
    PODS,
    ApiError,
    container,
    create_pod,
    pod,
    run_pod,
    start_agent,
    wait_for_phase,
    wait_until,
)
from sandbox.chart import Release
from sandbox.extender import SCHEDULER, WEBHOOKS
from sandbox.workloads import member, refusal
from tests.support import injector
from tests.support.clusters import started_cluster

pytestmark = pytest.mark.timeout(400)
OURS, DEFAULT = f"{WEBHOOKS}/nrt-operator-routing", "default-scheduler"
BURSTABLE = container(guaranteed=False)
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "uid": "1", "controller": True}


def scheduler_of(cluster, manifest, namespace="default", **metadata):
    body = manifest | {"metadata": manifest["metadata"] | metadata}
    return cluster.api.create(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)["spec"]["schedulerName"]


def check_who_is_routed(cluster):
    for name, labels in (("opted-out", {ROUTING_LABEL: "disabled"}), ("web", {"team": "web"})):
        cluster.api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    routed = [
        scheduler_of(cluster, pod("p")),
        scheduler_of(cluster, pod("p"), annotations={"a": "b"}),
        scheduler_of(cluster, member(pod("p", BURSTABLE), "job", 2)),
    ]
    assert routed == [SCHEDULER] * 3
    left_alone = [
        scheduler_of(cluster, pod("p", BURSTABLE)),
        scheduler_of(cluster, pod("p", nodeName="n1")),
        scheduler_of(cluster, pod("p"), labels={ROUTING_LABEL: "disabled"}),
        scheduler_of(cluster, pod("p"), ownerReferences=[DAEMON_SET]),
        scheduler_of(cluster, pod("p", container("1e200"))),
        *(scheduler_of(cluster, pod("p"), each) for each in ("kube-system", "nrt-operator", "opted-out", "web")),
    ]
    assert left_alone == [DEFAULT] * 9
    assert scheduler_of(cluster, pod("p", schedulerName="volcano")) == "volcano"


def check_that_it_sees_what_a_later_webhook_injects(cluster):
    identity, port = new_identity("127.0.0.1", "injector", now := datetime.now(UTC)), cluster.free_port()
    (file := cluster.folder / "injector.pem").write_bytes(identity.pem)
    cluster.spawn(sys.executable, injector.__file__, port, file, name="injector")
    client = {"url": f"https://127.0.0.1:{port}/", "caBundle": bundle_with("", [identity.certificate], now)}
    ours = cluster.api.get(OURS)["webhooks"][0]
    later = {key: ours[key] for key in ("name", "rules", "admissionReviewVersions", "sideEffects", "failurePolicy")}
    cluster.api.create(WEBHOOKS, {"metadata": {"name": "zz"}, "webhooks": [later | {"clientConfig": client}]})
    wait_until(lambda: scheduler_of(cluster, pod("p", BURSTABLE)) == SCHEDULER, "the injected NIC to be seen", 30, 0.2)
    cluster.api.delete(f"{WEBHOOKS}/zz")


def check_that_it_may_change_only_its_bundle(cluster, token):
    api, (webhook,) = cluster.api_as(token), cluster.api.get(OURS)["webhooks"]
    everything = [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}]
    changes = [
        {"webhooks": [webhook | {"rules": everything}]},
        {"webhooks": [webhook | {"clientConfig": {"url": "https://127.0.0.1:1/"}}]},
        {"webhooks": [{key: value for key, value in webhook.items() if key != "matchConditions"}]},
        {"webhooks": [webhook, webhook | {"name": "second.example.com"}]},
        {"webhooks": []},
        {"metadata": {"finalizers": ["example.com/stay"]}},
    ]
    for change in changes:
        with pytest.raises(ApiError, match="ValidatingAdmissionPolicy"):
            api.patch(f"{OURS}?dryRun=All", change)


@pytest.fixture
def installed():
    with started_cluster() as cluster:
        release = Release(cluster)
        not_web = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["web"]}]}
        release.install({"scheduler": {"enabled": True, "routing": {"namespaceSelector": not_web}}})
        cluster.add_node("n1")
        release.connect_webhook()
        assert scheduler_of(cluster, pod("p")) == DEFAULT  # nothing serves the webhook yet
        (running,) = release.start_ready(in_pod := release.create_pod("deployments/nrt-operator-scheduler", "n1"))
        release.wait_for_routing()
        yield SimpleNamespace(cluster=cluster, release=release, running=running, token=release.token(in_pod))


def test_from_the_install_to_the_uninstall(installed):
    cluster = installed.cluster
    check_who_is_routed(cluster)
    check_that_it_sees_what_a_later_webhook_injects(cluster)
    check_that_it_may_change_only_its_bundle(cluster, installed.token)

    bundle = cluster.api.get(OURS)["webhooks"][0]["clientConfig"]["caBundle"]
    installed.release.install({"scheduler": {"enabled": True}})
    assert cluster.api.get(OURS)["webhooks"][0]["clientConfig"]["caBundle"] == bundle

    db = create_pod(cluster, pod("db", container(9)))
    wait_until(lambda: "has no NodeResourceTopology" in refusal(cluster.api.get(f"{PODS}/db")), "db to wait", 60)
    start_agent(joining := cluster.add_node("joining"))
    assert wait_for_phase(cluster, db, "Running")["spec"]["nodeName"] == joining.name
    create_pod(cluster, pod("too-wide", container(20)))

    installed.running.beside[0].kill()
    wait_until(lambda: scheduler_of(cluster, pod("p")) == DEFAULT, "pods to go to the default scheduler", 60, 1)
    assert create_pod(cluster, pod("late"))["metadata"]["annotations"] == {names.ROUTED_ANNOTATION: "false"}
    assert "nrt_extender_routing_down 1.0" in cluster.http_get(installed.running.port, "/metrics").text
    assert "forbidden" not in installed.running.process.log.lower()

    run_pod(joining, pod("opted-out") | {"metadata": {"name": "opted-out", "labels": {ROUTING_LABEL: "disabled"}}})
    cluster.api.create(f"{PODS}/late/binding", {"metadata": {"name": "late"}, "target": {"name": joining.name}})
    findings = json.loads(cluster.run(NRT_OPERATOR, "doctor", "-o", "json").stdout)
    named = [(each["level"], *each["subjects"][0].values()) for each in findings if each["check"] == "routing"]
    assert named == [
        ("warning", "default/late", "our scheduler could not place pods when it was made"),
        ("note", "default/opted-out", f"it has the label {ROUTING_LABEL}=disabled"),
    ]

    installed.release.uninstall()
    result = cluster.run(NRT_OPERATOR, "cleanup", "--force")
    assert (result.returncode, result.stderr.strip().endswith("made again: default/too-wide")) == (1, True)
