"""Starting the stock kube-scheduler with the extender beside it."""

from collections.abc import Sequence

from sandbox.agent import NRT_OPERATOR
from sandbox.api import Json
from sandbox.control_plane import ControlPlane
from sandbox.process import Process

SCHEDULER = "numa-scheduler"


class NumaScheduler:
    """One replica, configured as the chart does it. `config` holds more KubeSchedulerConfiguration fields."""

    def __init__(self, cluster: ControlPlane, flags: Sequence[str] = (), config: Json | None = None) -> None:
        self._cluster, self._flags = cluster, flags
        self.port, self.http_port = cluster.free_port(), cluster.free_port()
        self.start_extender()
        self.extender.wait_until(lambda: cluster.http_get(self.http_port, "/readyz").status == 200, "be ready", 300)
        verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")}
        entry = {"urlPrefix": f"http://127.0.0.1:{self.port}", "weight": 5, "nodeCacheCapable": True, **verbs}
        ours = {"percentageOfNodesToScore": 100, "profiles": [{"schedulerName": SCHEDULER}], "extenders": [entry]}
        self.scheduler = cluster.start_scheduler(ours | (config or {}))

    def start_extender(self) -> None:
        ports = "--port", self.port, "--http-port", self.http_port
        self.extender: Process = self._cluster.spawn(NRT_OPERATOR, "extender", *ports, *self._flags, name="extender")

    def metric(self, name: str) -> float:
        """The value of one series, written as the metrics page writes it."""
        lines = self._cluster.http_get(self.http_port, "/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def stop(self) -> None:
        self.scheduler.kill()
        self.extender.kill()
