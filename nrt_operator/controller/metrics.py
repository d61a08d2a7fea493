"""The controller's Prometheus metrics. Only the leader reports on the cluster, so replicas can be summed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


@dataclass(frozen=True)
class ClusterCounts:
    objects: Mapping[str, int]
    """By state: sound, invalid or stale."""
    nodes_without_object: int
    agent_outage: bool
    waiting_pods: int
    swept_at: float


class ControllerMetrics(Collector):
    def __init__(self, leading: Callable[[], bool], counts: Callable[[], ClusterCounts | None]) -> None:
        self._counts = counts
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        Gauge("nrt_controller_leader", "1 in the replica that acts.", registry=registry).set_function(leading)
        self.collected = Counter(
            "nrt_controller_collected_objects", "Objects deleted, by reason.", ["reason"], registry=registry
        )
        for reason in ("orphan", "stale"):
            self.collected.labels(reason)
        self.wakeups = Counter("nrt_controller_wakeups", "Writes made to wake the scheduler.", registry=registry)
        self.taints_lifted = Counter("nrt_controller_taints_lifted", "Startup taints lifted.", registry=registry)
        self.errors = Counter("nrt_controller_errors", "Lists and writes that failed.", registry=registry)

    def collect(self) -> Iterator[Metric]:
        counts = self._counts()
        if counts is None:
            return
        objects = GaugeMetricFamily("nrt_controller_objects", "Objects of all publishers, by state.", labels=["state"])
        for state in ("sound", "invalid", "stale"):
            objects.add_metric([state], counts.objects.get(state, 0))
        yield objects
        yield GaugeMetricFamily(
            "nrt_controller_nodes_without_object",
            "Nodes with no object, which schedulers pass unchecked.",
            counts.nodes_without_object,
        )
        yield GaugeMetricFamily(
            "nrt_controller_agent_outage",
            "1 while most agents are silent, and nothing is deleted for staleness.",
            counts.agent_outage,
        )
        yield GaugeMetricFamily(
            "nrt_controller_waiting_pods", "Unscheduled pods that the topology plugin refused.", counts.waiting_pods
        )
        yield GaugeMetricFamily(
            "nrt_controller_last_sweep_timestamp_seconds", "When the Leases were last listed whole.", counts.swept_at
        )
