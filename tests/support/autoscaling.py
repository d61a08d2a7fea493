"""Nodes without a kubelet, and what our scheduler has told the node autoscalers."""

import yaml

from nrt_operator.model.autoscaling import GUARD_ANNOTATION, PLACEHOLDER_LABEL
from nrt_operator.model.quantity import format_quantity
from sandbox import container, pod
from sandbox.api import NODES, TOPOLOGIES
from sandbox.extender import SCHEDULER
from sandbox.made_up_nodes import holding_node, idle_object
from sandbox.simulated_node import SimulatedNode

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_AS_THE_AGENT = "?fieldManager=nrt-operator"


def pinned(name, cpus=10, **spec):
    """With 10 CPUs, a fresh node takes three by its totals and two by its zones."""
    return pod(name, container(cpus), schedulerName=SCHEDULER, **spec)


def allocatable(hardware=None):
    totals = SimulatedNode("fresh", idle_object(hardware)).state().totals
    return {name: format_quantity(amount, name) for name, amount in totals.items()}


def saved_template(labels):
    """The objects of a node that the cluster does not have, as text."""
    metadata = {"name": "saved", "labels": labels}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable()}}
    return yaml.safe_dump_all([holding_node(name="saved").to_wire("v1alpha2"), node])


def add_bare_node(cluster, name, kind="metal", hardware=None):
    """A Node without a kubelet or an object."""
    metadata = {
        "name": name,
        "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", INSTANCE_TYPE: kind},
    }
    totals = allocatable(hardware)
    cluster.api.create(NODES, {"metadata": metadata, "status": {"capacity": totals, "allocatable": totals}})


def publish(cluster, name, hardware=None):
    """Does the agent's work once. It raises InputError if a kubelet would reject one of the node's pods."""
    pods = cluster.api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")
    body = holding_node(*pods, name=name, hardware=hardware).to_wire("v1alpha2")
    if old := cluster.api.find(path := f"{TOPOLOGIES}/{name}"):
        cluster.api.replace(path + _AS_THE_AGENT, body | {"metadata": old["metadata"]})
    else:
        cluster.api.create(TOPOLOGIES + _AS_THE_AGENT, body)


def placeholders(cluster):
    return cluster.api.items(f"/api/v1/pods?labelSelector={PLACEHOLDER_LABEL}")


def guarded(nodes):
    return {each["metadata"]["name"] for each in nodes if GUARD_ANNOTATION in each["metadata"].get("annotations", {})}
