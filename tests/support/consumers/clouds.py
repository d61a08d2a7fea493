"""Stand-in clouds for the two node autoscalers. `step` does a cloud's pending work, in the test's own thread."""

import json
import socket
import threading
from contextlib import suppress

from sandbox import cache, start_agent
from sandbox.api import NODES, TOPOLOGIES
from sandbox.inside.rpc import Wire
from tests.support.autoscaling import INSTANCE_TYPE, allocatable, publish

_GROUP = {"name": "metal", "most": 10}


class KubeletCloud:
    """One node group for the Cluster Autoscaler. Its nodes have real kubelets and our agent."""

    def __init__(self, cluster, program):
        self._cluster, self._wanted, self.added = cluster, ["metal-0"], 1
        self.step()
        path, service = cluster.folder / "cloud.sock", "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"
        self._server = Wire(cache.descriptors()).serve(path, self, service)
        self._listener = cluster.open_socket()
        self._listener.bind(("127.0.0.1", port := cluster.free_port()))
        self._listener.listen()
        threading.Thread(target=_relay, args=(self._listener, path), daemon=True).start()
        (config := cluster.folder / "cloud.json").write_text(json.dumps({"address": f"127.0.0.1:{port}"}))
        self.autoscaler = cluster.spawn(
            program,
            "--cloud-provider=externalgrpc",
            f"--cloud-config={config}",
            f"--kubeconfig={cluster.kubeconfig}",
            f"--address=127.0.0.1:{cluster.free_port()}",
            "--leader-elect=false",
            "--scan-interval=2s",
            "--scale-down-delay-after-add=10s",
            "--scale-down-unneeded-time=10s",
            "--unremovable-node-recheck-timeout=2s",
            "--v=2",
            name="cluster-autoscaler",
        )

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._server.stop(0)

    def step(self):
        wanted = list(self._wanted)
        for name in self._cluster.nodes.keys() - wanted:
            self._cluster.nodes[name].remove()
        for name in [name for name in wanted if name not in self._cluster.nodes]:
            flags = [f"--node-labels={INSTANCE_TYPE}=metal", f"--provider-id=sandbox://{name}"]
            start_agent(self._cluster.add_node(name, flags=flags))

    def refresh(self, *_):
        return {}

    def node_groups(self, *_):
        return {"groups": [_GROUP]}

    def node_group_for_node(self, *_):
        return {"group": _GROUP}

    def node_group_nodes(self, *_):
        return {"machines": [{"provider_id": f"sandbox://{name}"} for name in self._wanted]}

    def node_group_target_size(self, *_):
        return {"count": len(self._wanted)}

    def node_group_increase_size(self, request, _):
        self._wanted += [f"metal-{self.added + index}" for index in range(request.count)]
        self.added += request.count
        return {}

    def node_group_delete_nodes(self, request, _):
        for node in request.nodes:
            self._wanted.remove(node.name)
        return {}


def _relay(listener, path):
    """gRPC cannot listen on a socket that it has not made, and this one is in the cluster's network."""
    with suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
            far.connect(str(path))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with source, suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


class KwokCloud:
    """Karpenter's provider `kwok` makes only Nodes. This plays their kubelets and agents."""

    def __init__(self, cluster, program, crds):
        self._cluster, self._published, self._seen = cluster, {}, set()
        cluster.install_crds(*sorted(crds.glob("*.yaml")))
        requirements = [_among("karpenter.sh/capacity-type", "on-demand"), _among("topology.kubernetes.io/zone", "a")]
        totals = allocatable() | {"cpu": "30100m"}  # the provider reserves 100m
        kind = {"name": "metal", "architecture": "amd64", "operatingSystems": ["linux"], "resources": totals}
        kind["offerings"] = [{"Price": 1, "Available": True, "Requirements": requirements}]
        (kinds := cluster.folder / "instance-types.json").write_text(json.dumps([kind]))
        reference = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
        disruption = {"consolidateAfter": "10s", "budgets": [{"nodes": "100%"}]}
        spec = {"template": {"spec": {"nodeClassRef": reference, "requirements": []}}, "disruption": disruption}
        cluster.apply(
            {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}},
            {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec},
        )
        self.autoscaler = cluster.spawn(
            program,
            f"--instance-types-file-path={kinds}",
            "--disable-leader-election",
            "--metrics-port=0",
            f"--health-probe-port={cluster.free_port()}",
            name="karpenter",
        )

    @property
    def added(self):
        return len(self._seen)

    def close(self):
        self.autoscaler.kill()

    def step(self):
        api = self._cluster.api
        nodes = {each["metadata"]["name"]: each for each in api.items(NODES)}
        on_node = {name: set() for name in nodes}
        for pod in api.items("/api/v1/pods?fieldSelector=spec.nodeName!="):
            path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
            if "deletionTimestamp" in pod["metadata"]:
                api.delete(f"{path}?gracePeriodSeconds=0")
                continue
            on_node[pod["spec"]["nodeName"]].add(path)
            if pod["status"]["phase"] == "Pending":
                api.patch(f"{path}/status", {"status": {"phase": "Running"}})
        for name in self._published.keys() - nodes.keys():
            api.delete(f"{TOPOLOGIES}/{name}")
            del self._published[name]
        for name, pods in on_node.items():
            if name not in self._seen:
                self._seen.add(name)
                status = {"capacity": allocatable(), "allocatable": allocatable()}
                api.patch(f"{NODES}/{name}/status", {"status": status | {"conditions": [_READY]}})
            if pods != self._published.get(name):
                publish(self._cluster, name)
                self._published[name] = pods


_READY = {"type": "Ready", "status": "True"}


def _among(key, *values):
    return {"key": key, "operator": "In", "values": values}
