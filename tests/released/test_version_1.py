"""What the release 97bf35f stored must still work.

In `v1/`, that release's agent and controller ran with the two config files beside a real kubelet, and wrote the object,
the Leases and the bundle. `snapshot.json` and `top.json` are what it printed for them. `values.yaml` has its chart's
defaults. Never edit these files: a new format gets a new folder.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from sandbox import NIC, NRT_OPERATOR, TOPOLOGIES, Recorder, container, pod, run_pod, start_agent
from sandbox.cache import programs
from sandbox.chart import CHART
from tests.support.clusters import started_cluster
from tests.support.controllers import RunningController
from tests.support.rendering import of_kind, pod_spec, render

V1 = Path(__file__).with_name("v1")
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


def stored(name):
    return yaml.safe_load((V1 / name).read_text())


def printed(*words):
    result = subprocess.run([NRT_OPERATOR, *words, "-o", "json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def lost(old, new, path=""):
    """The paths at which `new` lacks or changes something of `old`. It may have more keys and more named items."""
    if isinstance(old, list) and old and all(isinstance(item, dict) and "name" in item for item in old):
        old, new = ({item["name"]: item for item in items} for items in (old, new or []))
    if isinstance(old, dict) and isinstance(new, dict):
        return [found for key in old for found in lost(old[key], new.get(key), f"{path}.{key}")]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


def test_a_bundle_gives_the_same_object():
    old, new = stored("snapshot.json"), printed("snapshot", "--bundle", V1 / "bundle.json")
    for annotations in (old["metadata"]["annotations"], new["metadata"]["annotations"]):
        annotations["nrt-operator.io/attributes"] = json.loads(annotations["nrt-operator.io/attributes"])
    assert lost(old, new) == []


def test_a_saved_object_gives_the_same_table():
    (old,), (new,) = stored("top.json"), printed("top", "-f", V1 / "object.json")
    assert lost(old, new) == []


def test_the_values_still_set_what_they_did():
    values = stored("values.yaml")
    values["agent"]["settings"] = {"heartbeat": "30s"}
    values["agent"]["kubelet"] |= {"dir": "/data/kubelet", "maskFiles": ["kubeconfig"]}
    documents = render(values)
    mounted = {volume.get("hostPath", {}).get("path", "") for volume in pod_spec(documents, "agent")["volumes"]}
    assert "/data/kubelet" in mounted
    assert any("30s" in text for found in of_kind(documents, "ConfigMap") for text in found["data"].values())


def test_an_upgrade_with_reuse_values_is_refused_with_the_missing_keys(tmp_path):
    """That flag puts the old release's defaults in the place of the chart's, so every newer key is missing."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(V1 / "values.yaml", chart)
    command = [programs() / "helm", "template", "nrt-operator", chart, "--namespace", "nrt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert [word for word in ("schema", "scheduler", "reader") if word not in result.stderr] == []


@pytest.fixture
def cluster():
    with started_cluster() as cluster:
        yield cluster


def test_the_programs_take_over_the_object_and_the_leases_with_the_old_config_files(cluster):
    cluster.install_crds()
    node = cluster.add_node("stored")
    run_pod(node, pod("db", container(2, "4Gi", {NIC: 1}), init=[container(10)]))

    def restore(collection, body):
        manager = body["metadata"].pop("managedFields")[0]["manager"]
        del body["metadata"]["resourceVersion"]
        for owner in body["metadata"].get("ownerReferences", []):
            owner["uid"] = cluster.api.get("/api/v1/nodes/stored")["metadata"]["uid"]
        return cluster.api.create(f"{collection}?fieldManager={manager}", body)

    before = restore(TOPOLOGIES, stored("object.json"))
    leases = [restore(LEASES, lease) for lease in stored("leases.json")]

    def current(lease):
        return cluster.api.get(f"{LEASES}/{lease['metadata']['name']}")

    with Recorder(cluster) as recorder:
        agent = start_agent(node, "--config", V1 / "agent.yaml")
        controller = RunningController(cluster, "--config", V1 / "controller.yaml").wait_acting()
        agent.wait_until(lambda: all(current(old)["spec"] != old["spec"] for old in leases), "take both Leases")
        assert lost(before["zones"], cluster.api.get(f"{TOPOLOGIES}/stored")["zones"]) == []
        run_pod(node, pod("next", container(3)))
        agent.wait_until(lambda: recorder.latest(node) and "cc=2::" in str(recorder.latest(node)), "count the next pod")

    after = cluster.api.get(f"{TOPOLOGIES}/stored")
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert "nrt-operator.io/problem" not in after["metadata"].get("labels", {})
    assert [current(old)["metadata"]["uid"] for old in leases] == [old["metadata"]["uid"] for old in leases]
    assert "Traceback" not in agent.log + controller.process.log
