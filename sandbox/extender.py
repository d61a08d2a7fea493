"""Starting the stock kube-scheduler with the extender beside it."""

import sys
from collections.abc import Sequence

from sandbox.agent import NRT_OPERATOR
from sandbox.api import Json
from sandbox.control_plane import ControlPlane
from sandbox.namespace import Word
from sandbox.process import Process

SCHEDULER = "numa-scheduler"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_WEIGHT = 5
_PLUGIN_WEIGHTS = {
    "TaintToleration": 600_000,
    "NodeAffinity": 400_000,
    "InterPodAffinity": 400_000,
    "PodTopologySpread": 1000,
}
_ON_HOST = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execvp(sys.argv[2], sys.argv[2:])"


def scheduler_config(port: int) -> Json:
    """The chart's KubeSchedulerConfiguration, less the election. A test compares the two."""
    verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")}
    entry = {"urlPrefix": f"http://127.0.0.1:{port}", "weight": _WEIGHT, "nodeCacheCapable": True, **verbs}
    plugins = [{"name": name, "weight": weight * _WEIGHT} for name, weight in _PLUGIN_WEIGHTS.items()]
    return {
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": SCHEDULER, "plugins": {"multiPoint": {"enabled": plugins}}}],
        "extenders": [entry | {"ignorable": False, "httpTimeout": "30s"}],
    }


def _webhook(port: int) -> Json:
    webhook = {
        "name": "routing.nrt-operator.io",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/route"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
    }
    return {"metadata": {"name": "routing"}, "webhooks": [webhook]}


class NumaScheduler:
    """One replica, configured as the chart does it. `config` holds more KubeSchedulerConfiguration fields.

    Replicas that are given a `host` each have that host name, as in a pod of their own, and elect a leader. One that
    `routes` gets a webhook for all pods.
    """

    def __init__(
        self,
        cluster: ControlPlane,
        flags: Sequence[str] = (),
        config: Json | None = None,
        host: str | None = None,
        *,
        routes: bool = False,
    ) -> None:
        self._cluster, self._flags = cluster, [*flags, *([f"--leader-lease=default/{SCHEDULER}"] if host else [])]
        self._prefix = ["unshare", "--uts", sys.executable, "-c", _ON_HOST, host] if host else []
        self.port, self.http_port = cluster.free_port(), cluster.free_port()
        if routes:
            self.routing_port = cluster.free_port()
            cluster.api.create(WEBHOOKS, _webhook(self.routing_port))
            self._flags += [
                f"--scheduler-name={SCHEDULER}",
                "--routing-webhook=routing",
                f"--routing-port={self.routing_port}",
            ]
        self.start_extender()
        self.extender.wait_until(lambda: cluster.http_get(self.http_port, "/readyz").status == 200, "be ready", 300)
        election = {"leaderElect": bool(host), "resourceNamespace": "default", "resourceName": SCHEDULER}
        self._config = scheduler_config(self.port) | {"leaderElection": election} | (config or {})
        self.start_scheduler()

    def start_scheduler(self) -> None:
        self.scheduler = self._cluster.start_scheduler(self._config, prefix=self._prefix)

    def start_extender(self) -> None:
        command: list[Word] = [NRT_OPERATOR, "extender", "--port", self.port, "--http-port", self.http_port]
        self.extender: Process = self._cluster.spawn(*self._prefix, *command, *self._flags, name="extender")

    def metric(self, name: str) -> float:
        """The value of one series, written as the metrics page writes it."""
        lines = self._cluster.http_get(self.http_port, "/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def stop(self) -> None:
        self.scheduler.kill()
        self.extender.kill()
