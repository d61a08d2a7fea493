"""`fit` on a pod whose PriorityClass the live cluster may lack."""

from contextlib import asynccontextmanager

import pytest
import yaml

from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.objects import load_objects
from nrt_operator.inventory.reporter import SILENT
from sandbox import pod
from sandbox.made_up_nodes import made_up_node
from tests.support.commands import node, run_command, saved

HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}


@pytest.mark.parametrize(("in_cluster", "in_file", "status"), [([], [], 2), ([HIGH], [], 0), ([], [HIGH], 0)])
def test_a_priority_class_must_exist(capsys, tmp_path, monkeypatch, in_cluster, in_file, status):
    class Cluster:
        async def cached_items(self, path):
            return in_cluster if "priorityclasses" in path else []

    @asynccontextmanager
    async def open_cluster(_):
        yield Cluster()

    async def fetch_objects(*_, **__):
        return load_objects([str(saved(tmp_path, made_up_node().to_wire("v1alpha2"), node("n1")))], "", reporter=SILENT)

    async def no_pods(*_):
        return True

    monkeypatch.setattr(Connection, "open", open_cluster)
    monkeypatch.setattr(Connection, "namespace_in", lambda *_: "default")
    monkeypatch.setattr("nrt_operator.inventory.fit.fetch_objects", fetch_objects)
    monkeypatch.setattr("nrt_operator.inventory.related.RelatedInCluster.each_pod", no_pods)
    (tmp_path / "pod.yaml").write_text(yaml.safe_dump_all([*in_file, pod("p", priorityClassName="high")]))
    result = run_command(capsys, "fit", tmp_path / "pod.yaml")
    assert (result.status, "the API server would refuse the pod" in result.err) == (status, bool(status)), result.err
