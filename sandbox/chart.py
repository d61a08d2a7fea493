"""Installs the chart with Helm, and runs its pods' programs, which the stand-in runtime does not.

    release = Release(cluster)
    release.install({"agent": {"hints": True}})
    (agent,) = release.start_ready(release.create_pod("daemonsets/nrt-operator-agent", "n1"))

A program gets its pod's arguments, environment, mounts and token, a read-only root and no capabilities.
"""

import json
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sandbox.agent import NRT_OPERATOR
from sandbox.api import Json
from sandbox.cluster import Cluster
from sandbox.confined import in_container
from sandbox.namespace import PACKAGE, Word
from sandbox.pods import PODS, create_pod, wait_for_phase
from sandbox.pods import pod as guaranteed_pod
from sandbox.process import Process
from sandbox.waiting import wait_until

CHART = PACKAGE.parent / "charts/nrt-operator"
_OF_A_CLUSTER_IP = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy")
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Running(NamedTuple):
    process: Process
    port: int
    """Stands in for the pod's port 8080, since all pods share one network."""
    beside: Sequence[Process] = ()
    """The programs of the pod's other containers."""


class Release:
    def __init__(self, cluster: Cluster, name: str = "nrt-operator", namespace: str = "nrt-operator") -> None:
        self.cluster, self.name, self.namespace = cluster, name, namespace

    def install(self, values: Json | None = None) -> str:
        """Installs or upgrades, and returns what Helm prints."""
        file = self.cluster.folder / f"values-{self.name}.json"
        file.write_text(json.dumps(values or {}))
        where = "--namespace", self.namespace, "--create-namespace"
        return self.cluster.helm("upgrade", "--install", self.name, CHART, *where, "--reset-values", "--values", file)

    def connect_webhook(self) -> None:
        """Points its Service at loopback, since the sandbox has no kube-proxy and all pods share one network."""
        spec = {"type": "ExternalName", "externalName": "127.0.0.1"} | dict.fromkeys(_OF_A_CLUSTER_IP)
        self.cluster.api.patch(f"/api/v1/namespaces/{self.namespace}/services/{self.name}-routing", {"spec": spec})

    def wait_for_routing(self) -> None:
        def is_routed() -> bool:
            made = self.cluster.api.create(f"{PODS}?dryRun=All", guaranteed_pod("probe"))
            return bool(made["spec"]["schedulerName"] != "default-scheduler")

        wait_until(is_routed, "the webhook to route pods", 90, 0.2)

    def uninstall(self) -> None:
        self.cluster.helm("uninstall", self.name, "--namespace", self.namespace)

    def create_pod(self, workload: str, node_name: str, *, probed: bool = True) -> Json:
        """Does the work of the controller manager and the scheduler for one pod of `daemonsets/NAME` or the like.

        The kubelet's probes cannot reach the programs, so only a pod that is not `probed` shows as Ready.
        """
        found = self.cluster.api.get(f"/apis/apps/v1/namespaces/{self.namespace}/{workload}")
        template = found["spec"]["template"]
        for container in () if probed else template["spec"]["containers"]:
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                container.pop(probe, None)
        metadata = template["metadata"] | {"namespace": self.namespace, "generateName": f"{found['metadata']['name']}-"}
        return create_pod(self.cluster.nodes[node_name], {"metadata": metadata, "spec": template["spec"]})

    def start_ready(self, *pods: Json) -> list[Running]:
        """Starts each pod's program, and waits until all pass their readiness probes."""
        started = [self._start(pod) for pod in pods]
        for pod, (process, port, _) in zip(pods, started, strict=True):
            probe = pod["spec"]["containers"][0].get("readinessProbe")
            process.wait_until(
                partial(self._answers, port, probe["httpGet"]["path"] if probe else "/readyz"), "be ready"
            )
        return started

    def execute(self, pod: Json, command: Sequence[Word], index: int = 0) -> Process:
        """Runs a command in one of the pod's containers, once the kubelet has set up its volumes."""
        node, container = self.cluster.nodes[pod["spec"]["nodeName"]], pod["spec"]["containers"][index]
        wait_for_phase(node, pod, "Running", timeout=120)
        volumes = {volume["name"]: _source(pod, volume) for volume in pod["spec"].get("volumes", ())}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container.get("volumeMounts", ())}
        mounts.setdefault(_ACCOUNT, str(self._account(pod)))
        writable = [mount["mountPath"] for mount in container.get("volumeMounts", ()) if not mount.get("readOnly")]
        env = {variable["name"]: _value(pod, variable) for variable in container.get("env", ())}
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.cluster.port)}
        return node.spawn(
            "env", "--unset=KUBECONFIG", *in_container(mounts, writable), *command, env=env, name=container["name"]
        )

    def token(self, pod: Json) -> str:
        return self.cluster.token(pod["spec"]["serviceAccountName"], self.namespace, pod=pod["metadata"]["name"])

    def _start(self, pod: Json) -> Running:
        port, arguments = self.cluster.free_port(), pod["spec"]["containers"][0]["args"]
        beside = [self.start_container(pod, index) for index in range(1, len(pod["spec"]["containers"]))]
        return Running(self.execute(pod, [NRT_OPERATOR, *arguments, "--http-port", port]), port, beside)

    def start_container(self, pod: Json, index: int) -> Process:
        """Starts the program of one of the pod's further containers."""
        container = pod["spec"]["containers"][index]
        return self.execute(pod, [*container.get("command", [NRT_OPERATOR]), *container["args"]], index)

    def _answers(self, port: int, path: str) -> bool:
        return self.cluster.http_get(port, path).status == 200

    def _account(self, pod: Json) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="account-", dir=self.cluster.folder))
        files = {"token": self.token(pod), "namespace": self.namespace, "ca.crt": self.cluster.ca_file.read_text()}
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder


def _source(pod: Json, volume: Json) -> str:
    if "hostPath" in volume:
        return str(volume["hostPath"]["path"])
    plugin = "empty-dir" if "emptyDir" in volume else "configmap"
    return f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/kubernetes.io~{plugin}/{volume['name']}"


def _value(pod: Json, variable: Json) -> str:
    if "value" in variable:
        return str(variable["value"])
    section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return str(pod[section][field])
