"""Reads the nodes, pods and eviction rules that `fit` and `drain` plan with."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from nrt_operator.diagnosis.replicas import is_scheduler_pod, replica_of
from nrt_operator.errors import InputError, NrtError
from nrt_operator.inventory.objects import Objects
from nrt_operator.inventory.related import Related, RelatedInCluster
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import names
from nrt_operator.scheduling.budgets import Budgets, disruption_budget
from nrt_operator.scheduling.evictions import Evictions
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_report import NO_REPORT
from nrt_operator.scheduling.plain_nodes import plain_node
from nrt_operator.scheduling.pod_info import PodInfo, detailed_pod_info, pod_info
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.volumes import claimed_volume
from nrt_operator.text.selector import Selector

_MOST_WARNINGS = 10


class PlanningReader:
    """`notes` collects a sentence for each thing that could not be read."""

    def __init__(self, related: Related, reporter: Reporter) -> None:
        self._related, self._reporter = related, reporter
        self._is_live = isinstance(related, RelatedInCluster)
        self._protection = Protection()
        self.notes: list[str] = []
        self.pods: list[PodInfo] | None = None
        """None until `snapshot` has read them, and if they cannot be listed."""
        self.unreadable_pods: list[Json] = []

    async def snapshot(self, objects: Objects, selector: Selector, keeps_body: Callable[[Json], bool]) -> Snapshot:
        """The `objects` have been chosen by the selector. It also chooses among the nodes that have none."""
        for warning in objects.warnings:
            self._reporter.note(warning)
        if not objects.topologies:
            self._reporter.note(f"warning: there is no {names.KIND} object to judge by; check -l, or run `doctor`")
        if (bodies := await self._related.all("Node")) is None:
            self.notes.append(f"Cordons, taints and the nodes' labels are not judged: {self._related.lack('Node')}.")
        nodes = {str(metadata_of(body).get("name")): body for body in bodies or ()}
        reported = [NodeInfo.of(topology, nodes.pop(topology.name, None)) for topology in objects.topologies]
        await self._read_pods(keeps_body)
        if self.pods is not None:
            reported = list(Snapshot.with_pods(reported, self.pods, time.time(), live=self._is_live))
        elif self._is_live:
            self.notes.append(f"Pods that the objects do not show yet are not counted: {self._related.lack('Pod')}.")
        rest = {name: body for name, body in nodes.items() if name not in objects.passed_over}
        plain = self._plain_nodes(
            objects, {name: body for name, body in rest.items() if selector.matches(labels_of(body))}
        )
        return Snapshot(sorted([*reported, *plain], key=lambda node: node.name))

    async def budgets(self) -> Budgets | None:
        """None if they may not be listed."""
        if (bodies := await self._related.all("PodDisruptionBudget")) is None:
            if self._is_live:
                return None
            self.notes.append("The files hold no PodDisruptionBudget, so the answer assumes that there is none.")
        return Budgets(map(disruption_budget, bodies or ()))

    async def evictions(self, budgets: Budgets) -> Evictions:
        bodies = await self._related.all("PersistentVolume")
        return Evictions(budgets, filter(None, map(claimed_volume, bodies or ())))

    def cannot(self, what: str, kind: str) -> NrtError:
        return NrtError(f"{what} cannot plan: {self._related.lack(kind)}")

    def _plain_nodes(self, objects: Objects, bodies: dict[str, Json]) -> Iterable[NodeInfo]:
        invalid = {entry.name for entry in objects.entries}
        bound: dict[str | None, list[PodInfo]] = {}
        for pod in self.pods or () if bodies else ():
            bound.setdefault(pod.node, []).append(pod)
        for name, body in bodies.items():
            fault = "its object cannot be read" if name in invalid else NO_REPORT.fault
            pods: Sequence[PodInfo] | None = None if self.pods is None else bound.get(name, ())
            yield plain_node(name, body, fault, pods, self._protection)

    async def _read_pods(self, keeps_body: Callable[[Json], bool]) -> None:
        """One that cannot be read is skipped with a warning, and stops no answer."""
        pods: list[PodInfo] = []
        faults: list[str] = []

        def take(body: Json) -> None:
            try:
                pods.append(detailed_pod_info(body) if keeps_body(body) else pod_info(body))
            except InputError as error:
                faults.append(str(error))
                self.unreadable_pods.append(body)
            with suppress(InputError):  # `doctor` names such flags
                if is_scheduler_pod(body) and (replica := replica_of(body)):
                    self._protection = Protection.of(replica.settings)

        with self._reporter.progress("reading pods") as progress:
            is_allowed = await progress.until(self._related.each_pod(take))
        for fault in faults[:_MOST_WARNINGS]:
            self._reporter.note(f"warning: skipping {fault}")
        if len(faults) > _MOST_WARNINGS:
            self._reporter.note(f"warning: skipping {len(faults) - _MOST_WARNINGS:,} more pods")
        self.pods = pods if is_allowed else None
