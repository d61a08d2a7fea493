"""The Job of docs/guides/training-jobs.md under Kueue, with a quota that suffices and zones that do not."""

import json

import pytest

from nrt_operator.nrt import names
from sandbox import PODS, container, start_agent, wait_until
from sandbox.extender import NumaScheduler
from sandbox.pki import Authority
from sandbox.workloads import refusal, rejections, start_workload_controllers
from tests.support.consumers.programs import documented, supplied

KUEUE = "kueue.x-k8s.io"
PLURALS = ("admissionchecks", "clusterqueues", "cohorts", "localqueues", "resourceflavors", "topologies", "workloads")
MORE_PLURALS = ("workloadpriorityclasses", "multikueueclusters", "multikueueconfigs", "provisioningrequestconfigs")
# Kueue reads its certificate from a fixed path.
WITH_OWN_ETC = """set -e; mount -t tmpfs tmpfs /etc; mkdir -p /etc/kueue/metrics; ln -s "$0" /etc/kueue/metrics/certs
exec "$@"
"""


def start_kueue(cluster):
    """Its webhooks are not registered, so a Job must be made suspended."""
    program, *crds = supplied("kueue", *(f"{KUEUE}_{plural}.yaml" for plural in (*PLURALS, *MORE_PLURALS)))
    cluster.kubectl("create", *(f"--filename={each}" for each in crds))  # too large for `apply`
    served = lambda: cluster.run("kubectl", "api-resources", f"--api-group={KUEUE}", "-o=name").stdout.split()  # noqa: E731
    wait_until(lambda: len(served()) == len(crds), "Kueue's CRDs")
    (certs := cluster.folder / "kueue").mkdir()
    for name, pem in zip(("tls.crt", "tls.key"), Authority().issue("kueue"), strict=True):
        (certs / name).write_bytes(pem)
    config = {
        "apiVersion": f"config.{KUEUE}/v1beta2",
        "kind": "Configuration",
        "namespace": "kube-system",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": cluster.free_port(), "certDir": str(certs)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    (path := certs / "config.json").write_text(json.dumps(config))
    process = cluster.spawn(
        "unshare", "--mount", "sh", "-c", WITH_OWN_ETC, certs, program, f"--config={path}", "--zap-log-level=2"
    )
    quota = [{"name": "cpu", "nominalQuota": 30}, {"name": "memory", "nominalQuota": "50Gi"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quota}]}]
    for kind, name, spec in (
        ("ResourceFlavor", "any", {}),
        ("ClusterQueue", "all", {"namespaceSelector": {}, "resourceGroups": groups}),
        ("LocalQueue", "team", {"clusterQueue": "all"}),
    ):
        cluster.apply({"apiVersion": f"{KUEUE}/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
    return process


def counts(cluster):
    """The pods that run, and those that the scheduler has refused."""
    pods = cluster.api.items(PODS)
    return sum(each["status"]["phase"] == "Running" for each in pods), sum(bool(refusal(each)) for each in pods)


@pytest.mark.parametrize(("is_group", "on_one_node"), [(True, (0, 3)), (False, (2, 1))])
def test_a_job_within_its_quota_holds_no_zone_until_all_its_workers_fit(cluster, is_group, on_one_node):
    cluster.install_crds()
    start_agent(cluster.add_node("n1"))
    start_workload_controllers(cluster)
    NumaScheduler(cluster, routes=True)
    kueue = start_kueue(cluster)
    job = documented("kind: Job", names.GROUP_LABEL)
    job["metadata"] |= documented(f"{KUEUE}/queue-name")["metadata"]
    job["spec"]["suspend"] = True
    job["spec"]["template"]["spec"]["containers"][0]["image"] = container(9)["image"]
    if not is_group:
        del job["spec"]["template"]["metadata"]
    cluster.apply(job)
    kueue.wait_until(lambda: cluster.api.items(PODS), "admit the Job", 60)
    wait_until(lambda: counts(cluster) == on_one_node, lambda: f"{on_one_node}, not {counts(cluster)}", 30)
    start_agent(cluster.add_node("n2"))
    wait_until(lambda: counts(cluster) == (3, 0), "all workers to run", 60)
    assert rejections(cluster) == {}
