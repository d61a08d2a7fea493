"""Objects to give the commands, and a way to run one in this process."""

import json
from typing import NamedTuple

import yaml

from nrt_operator.cli.main import main
from sandbox import container, pod

GPU = "example.com/gpu"
HOSTILE = "[red]x\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e\x7f"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_command(capsys, *words):
    try:
        status = main(list(map(str, words)))
    except SystemExit as end:
        status = end.code
    return Result(status, *capsys.readouterr())


def is_inert(text):
    return text.replace("\n", "").isprintable()


def pairs(mapping):
    return [{"name": name, "value": value} for name, value in mapping.items()]


def zone(name, resources, kind="Node", attributes=None, **fields):
    """`resources` gives (available, allocatable) by name; the capacity is the allocatable."""
    listed = [
        {"name": resource, "capacity": str(whole), "allocatable": str(whole), "available": str(free)}
        for resource, (free, whole) in resources.items()
    ]
    return {"name": name, "type": kind, "resources": listed, "attributes": pairs(attributes or {}), **fields}


def cpu_zones(*free, size=16):
    return [zone(f"node-{id}", {"cpu": (cpus, size), "memory": ("24Gi", "32Gi")}) for id, cpus in enumerate(free)]


def topology(name, zones, policy="single-numa-node", attributes=None, **metadata):
    stated = {"topologyManagerPolicy": policy, "topologyManagerScope": "container"} if policy else {}
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name, **metadata},
        "attributes": pairs(stated | (attributes or {})),
        "zones": zones,
    }


def node(name, capacity=None, **labels):
    status = {"capacity": capacity or {"cpu": "32", "memory": "64Gi"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def saved(folder, *items):
    path = folder / "saved.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def bound(name, node, cpus, owner="ReplicaSet", labels=None, **spec):
    """A running pod with exclusive CPUs, as the API server would give it."""
    body = pod(name, container(cpus), nodeName=node, **spec) | {"status": {"phase": "Running"}}
    owners = [{"kind": owner, "name": f"of-{name}", "controller": True}] if owner else []
    body["metadata"] |= {"namespace": "a", "uid": name, "labels": labels or {}, "ownerReferences": owners}
    return body


def fit_on(capsys, folder, manifest, items, *flags):
    """Runs `fit` for one manifest, or several, on saved objects. A Topology among them is put into its wire form."""
    (folder / "pod.yaml").write_text(yaml.safe_dump_all(manifest if isinstance(manifest, list) else [manifest]))
    wire = [item if isinstance(item, dict) else item.to_wire("v1alpha2") for item in items]
    return run_command(capsys, "fit", folder / "pod.yaml", "--objects", saved(folder, *wire), *flags)


def gb200(policy="restricted", **attributes):
    zones = [
        zone(f"node-{id}", {"cpu": (8 * (id < 2),) * 2, "memory": (2**35 * (id < 2),) * 2, GPU: (2 * (id < 2),) * 2})
        for id in range(34)
    ]
    return topology("n1", zones, policy, {"exclusiveCpus": "true", "exclusiveMemory": "false"} | attributes)


def running(name, *containers, phase="Running", labels=None, **spec):
    namespace, _, name = name.partition("/")
    body = pod(name, *(containers or [container(name="cnt1")]), nodeName="n1", **spec)
    return body | {
        "metadata": {"namespace": namespace, "name": name, "labels": labels or {}},
        "status": {"phase": phase},
    }


def kubeconfig(path, name):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"{name}-space"}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.invalid"}}],
        "users": [{"name": name, "user": {"token": name}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return str(path)
