"""A captured two-zone node with Koordinator's pods and annotations added, and the object that follows."""

from dataclasses import replace
from types import SimpleNamespace

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.integrations.koordinator.integration import Koordinator
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.settings.agent import AgentSettings
from tests.support.captured import captured_inputs


def make_pod(name="p", *resources, labels=None, annotations=None, phase="Running", **spec):
    containers = [{"name": f"c{index}", "resources": each} for index, each in enumerate(resources or [{}])]
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels or {}, "annotations": annotations or {}}
    return Pod.parse({"metadata": metadata, "spec": {"containers": containers, **spec}, "status": {"phase": phase}}, "")


def node_with(*pods, capture="idle", annotations=None, allocatable=None, held=None):
    """`held` gives what the kubelet lists for a pod, by its name. The kubelet reserves CPUs 0 and 16."""
    inputs = captured_inputs(capture)
    node = Node(name="n1", annotations=annotations or {}, allocatable=inputs.node.allocatable | (allocatable or {}))
    listed = {PodName("default", name): {"c0": resources} for name, resources in (held or {}).items()}
    view = replace(inputs.kubelet, listed={**inputs.kubelet.listed, **listed})
    return replace(inputs, node=node, pods=(*inputs.pods, *pods), kubelet=view)


def cpus(*ids):
    return Resources(cpus=frozenset(ids))


def publish(inputs, live=None, messages=None, **options):
    settings, ledger = AgentSettings(node_name="n1", koordinator=True, **options), build_ledger(inputs)
    host = SimpleNamespace(settings=settings, report=([] if messages is None else messages).extend)
    return Koordinator(host).extend(inputs, ledger, live, draft_topology(inputs, ledger, settings)).to_wire("v1alpha2")
