"""The agent's Prometheus metrics. None is about a single pod."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.diagnosis.containers import containers_on_node
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.fragmentation import fragmentation_of
from nrt_operator.scheduling.node_info import NodeInfo

_FIGURES = {
    "capacity": "What the zone's hardware has",
    "allocatable": "What the kubelet may hand out in the zone",
    "available": "What the kubelet would hand out in the zone now",
}
_FRAGMENTATION = {
    "nrt_node_stranded": ("stranded", "What is free, but lost to the way in which it is split among the zones"),
    "nrt_node_largest_pod": ("largest", "The requests of the largest pod that still fits"),
}


class AgentMetrics(Collector):
    """The agent's counters, and the zones' figures from its last draft."""

    def __init__(self) -> None:
        self.draft: Topology | None = None
        self.inputs: Inputs | None = None
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        self.writes = Counter("nrt_agent_writes", "Writes of the object, by result.", ["result"], registry=registry)
        for result in ("written", "conflict", "error"):
            self.writes.labels(result)
        self.publish_delay = Histogram(
            "nrt_agent_publish_delay_seconds",
            "From the first sign of a change to the new figures being stored.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
            registry=registry,
        )
        self.kubelet_errors = Counter(
            "nrt_agent_kubelet_errors", "Failed calls on the kubelet's socket.", ["call", "code"], registry=registry
        )
        self.overwrites = Counter("nrt_agent_overwrites", "Changes to the object by others.", registry=registry)
        self.rejections = Counter(
            "nrt_agent_topology_rejections", "Pods that the kubelet rejected.", ["reason"], registry=registry
        )
        self.differences = Gauge(
            "nrt_agent_differences", "With --no-publish, figures in which the live object differs.", registry=registry
        )

    def collect(self) -> Iterator[Metric]:
        zones = self.draft.numa_zones.values() if self.draft else ()
        for figure, meaning in _FIGURES.items():
            family = GaugeMetricFamily(
                f"nrt_zone_{figure}", f"{meaning}, in CPUs, bytes or devices.", labels=["zone", "resource"]
            )
            for zone in zones:
                for name, resource in zone.resources.items():
                    family.add_metric([zone.name, name], float(getattr(resource, figure)))
            yield family
        fragmentation = fragmentation_of(NodeInfo.of(self.draft)) if self.draft else None
        resources = sorted({name for zone in zones for name in zone.resources}) if fragmentation else ()
        for metric, (field, meaning) in _FRAGMENTATION.items():
            family = GaugeMetricFamily(metric, f"{meaning}, in CPUs, bytes or devices.", labels=["resource"])
            for name in resources:
                family.add_metric([name], float(getattr(fragmentation, field).get(name, 0)))
            yield family
        containers = containers_on_node(self.inputs, "") if self.inputs else ()
        misaligned = sum(bool(each.misalignment) and not each.is_init for each in containers)
        yield GaugeMetricFamily(
            "nrt_node_misaligned_containers",
            "Containers whose CPUs, memory and devices are in different zones.",
            misaligned,
        )
