"""The extender's Prometheus metrics."""

from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class ExtenderMetrics:
    """`waits` gives the seconds for which each waiting pod has waited."""

    def __init__(self, waits: Callable[[], Sequence[float]], is_leading: Callable[[], bool]) -> None:
        self.registry = registry = CollectorRegistry()
        leader = Gauge(
            "nrt_extender_leader", "1 while its kube-scheduler holds and renews the Lease.", registry=registry
        )
        leader.set_function(is_leading)
        self.versions_behind = Gauge(
            "nrt_extender_scheduler_versions_behind",
            "Minor versions by which its kube-scheduler is behind the API server.",
            registry=registry,
        )
        waiting = Gauge(
            "nrt_extender_waiting_pods",
            "Pods that it has refused on every node, or whose preemption it has refused or awaits.",
            registry=registry,
        )
        waiting.set_function(lambda: len(waits()))
        longest = Gauge(
            "nrt_extender_longest_wait_seconds", "How long the oldest of those has waited.", registry=registry
        )
        longest.set_function(lambda: max(waits(), default=0))
        self.bindings = Counter("nrt_extender_bindings", "Calls of bind, by result.", ["result"], registry=registry)
        for result in ("bound", "refused", "error"):
            self.bindings.labels(result)
        self.requeues = Counter(
            "nrt_extender_requeues", "Writes made to have a waiting pod tried again.", registry=registry
        )
        self.preemptions = Counter(
            "nrt_extender_preemptions",
            "Preemptions whose victims it chose, by who evicted them.",
            ["by"],
            registry=registry,
        )
        for by in ("scheduler", "extender"):
            self.preemptions.labels(by)
        self.victims = Counter("nrt_extender_preemption_victims", "Pods that it chose as victims.", registry=registry)
        self.routed = Counter(
            "nrt_extender_routed_pods",
            "New pods that were meant for our scheduler, by result.",
            ["result"],
            registry=registry,
        )
        for result in ("routed", "no_leader"):
            self.routed.labels(result)
        self.routing_down = Gauge(
            "nrt_extender_routing_down",
            "1 while its webhook is on, and cannot send pods to our scheduler.",
            registry=registry,
        )
        self.placeholders = Gauge(
            "nrt_extender_placeholders", "Nodes that it is asking the autoscaler for.", registry=registry
        )
        self.oldest_placeholder = Gauge(
            "nrt_extender_oldest_placeholder_seconds",
            "For how long it has asked for the first of those.",
            registry=registry,
        )
        self.guarded_nodes = Gauge(
            "nrt_extender_guarded_nodes", "Nodes that it keeps from the autoscaler.", registry=registry
        )
        self.dropped_kinds = Counter(
            "nrt_extender_dropped_node_kinds", "Times that a kind of node did not help a pod.", registry=registry
        )
        self.requests = Histogram(
            "nrt_extender_request_seconds",
            "Time to answer the scheduler, by verb.",
            ["verb"],
            buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 2, 5),
            registry=registry,
        )
