"""Reads all that `fit` needs: the workloads, the nodes, and what it takes to plan a scale-up or to make room."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import AliasPath, Field

from nrt_operator.diagnosis.rejections import rejection_loop
from nrt_operator.errors import InputError
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.manifests import read_manifests
from nrt_operator.inventory.objects import (
    Objects,
    Selection,
    bulk_reading,
    fetch_objects,
    load_objects,
)
from nrt_operator.inventory.planning import PlanningReader
from nrt_operator.inventory.related import Reference, Related, RelatedInCluster, RelatedInFiles
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS, Pod
from nrt_operator.model.schema import Value
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.fit import Question
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.priorities import PriorityClasses
from nrt_operator.scheduling.scale_up import NodeKind, is_template, node_kinds
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.workloads import Workload, live_workload
from nrt_operator.text.printable import quoted, some
from nrt_operator.text.selector import Selector, parse_selector

_REFERENCE = re.compile(r"([a-z][a-z0-9]*)(?:\.(?:v\d\w*\.)?([a-z0-9.-]+))?/([^/]+)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class FitQuery:
    """What the user asks."""

    target: str | None
    """A manifest, or a live object such as `pod/db-0`."""
    files: Sequence[str] = ()
    replicas: int | None = None
    scale_up: bool = False
    make_room: bool = False
    recursive: bool = False


class _DeviceClass(Value):
    resource: str | None = Field(None, validation_alias=AliasPath("spec", "extendedResourceName"))


def read_question(query: FitQuery, selection: Selection, connection: Connection, reporter: Reporter) -> Question:
    """Reads the manifests first, so that a fault in one shows without a cluster."""
    reader = _Reader(query, parse_selector(selection.selector), reporter)
    if selection.files:
        objects = load_objects(selection.files, selection.selector, reporter=reporter)

        async def saved_node(topology: Topology) -> NodeInfo:
            from nrt_operator.inventory.templates import SavedCluster

            return SavedCluster(objects.others).node_info(topology, reporter)

        return asyncio.run(reader.read(objects, RelatedInFiles(objects.others), connection.namespace, saved_node))

    async def fetch() -> Question:
        from nrt_operator.inventory.templates import fetch_node_info

        async with connection.open() as cluster:
            objects = await fetch_objects(cluster, selection.selector, reporter=reporter)
            namespace = connection.namespace_in(cluster)
            return await reader.read(
                objects, RelatedInCluster(cluster), namespace, partial(fetch_node_info, cluster, reporter=reporter)
            )

    return asyncio.run(fetch())


def _reference(target: str) -> Reference | None:
    """None if the target is a file's name."""
    match = _REFERENCE.fullmatch(target)
    if not match or os.path.exists(target) or target.endswith((".yaml", ".yml", ".json")):  # noqa: PTH110
        return None
    return Reference(match[1].lower(), (match[2] or "").lower(), match[3])


class _Reader:
    def __init__(self, query: FitQuery, selector: Selector, reporter: Reporter) -> None:
        self._query, self._selector, self._reporter = query, selector, reporter
        self._reference = _reference(query.target) if query.target else None
        self._workloads: list[Workload] = []
        self._skipped: list[str] = []
        self._notes: list[str] = []
        if not self._reference:
            names = query.files or [str(query.target)]
            self._workloads, self._skipped = read_manifests(names, recursive=query.recursive)
            if self._skipped:
                self._notes.append(f"Skipped, since they have no pod template: {some(self._skipped, 20)}.")

    async def read(
        self,
        objects: Objects,
        related: Related,
        namespace: str | None,
        whole_node: Callable[[Topology], Awaitable[NodeInfo]],
    ) -> Question:
        workloads: Sequence[Workload] = (
            [await self._live(self._reference, related, namespace)] if self._reference else self._workloads
        )
        reader = PlanningReader(related, self._reporter)
        with bulk_reading():
            snapshot = await reader.snapshot(objects, self._selector, lambda _: self._query.make_room)
        workloads = await self._with_priorities(workloads, related, reader)
        budgets = await self._budgets(workloads, related, reader)
        evictions = await reader.evictions(budgets) if budgets and self._query.make_room else None
        templates = await self._templates(snapshot, workloads, whole_node) if self._query.scale_up else None
        if templates is not None:
            snapshot = Snapshot(node for node in snapshot if not is_template(node))
        judged, notes = await _with_device_classes(workloads, related), [*self._notes, *reader.notes]
        return Question(judged, snapshot, self._query.replicas, templates, evictions, budgets, notes)

    async def _live(self, reference: Reference, related: Related, namespace: str | None) -> Workload:
        where = f"namespace {namespace or 'default'}"
        if (body := await related.named(reference, namespace)) is None:
            fix = (
                "try -n" if reference.built_in_kind else f"try -n; there is no file {quoted(self._query.target)} either"
            )
            raise InputError(
                f"there is no {reference.built_in_kind or reference.resource} {quoted(reference.name)} in the {where}",
                fix,
            )
        workload = live_workload(body, where)
        if (pod := workload.live) and pod.reason in TOPOLOGY_REJECTIONS:
            others: list[Pod] = []
            for each in await related.all("Pod", pod.namespace) or ():
                with suppress(InputError):  # it gets its warning when all pods are read
                    others.append(Pod.parse(each, "a Pod"))
            self._notes += filter(None, [rejection_loop(pod, others)])
        return workload

    async def _with_priorities(
        self, workloads: Sequence[Workload], related: Related, reader: PlanningReader
    ) -> Sequence[Workload]:
        bodies = await related.all("PriorityClass")
        if self._query.make_room and (
            reader.pods is None or (bodies is None and isinstance(related, RelatedInCluster))
        ):
            raise reader.cannot("--make-room", "Pod" if reader.pods is None else "PriorityClass")
        if bodies is not None and isinstance(related, RelatedInCluster):
            self._check_class_names(workloads, PriorityClasses(bodies))
        try:
            return [each.with_pods(PriorityClasses(bodies or ()).apply) for each in workloads]
        except InputError as error:
            if self._query.make_room:
                raise
            self._notes.append(
                f"Preemption is not judged: {related.lack('PriorityClass') if bodies is None else error}."
            )
            return workloads

    def _check_class_names(self, workloads: Sequence[Workload], classes: PriorityClasses) -> None:
        """Raises InputError for a PriorityClass that is neither in the cluster nor in the manifests."""
        for workload in workloads:
            for role in workload.roles:
                try:
                    classes.apply(role.pod)
                except InputError:
                    name = role.pod.details.body["spec"]["priorityClassName"]
                    if f"priorityclass/{name}" not in self._skipped:
                        raise InputError(
                            f"{workload}: there is no PriorityClass {quoted(name)}, "
                            "so the API server would refuse the pod",
                            "check its name, or create it",
                        ) from None

    async def _budgets(self, workloads: Sequence[Workload], related: Related, reader: PlanningReader) -> Budgets | None:
        """None unless pods are to be moved, or some could be preempted."""
        highest = max(role.pod.priority for workload in workloads for role in workload.roles)
        if not (self._query.make_room or any(pod.node and pod.priority < highest for pod in reader.pods or ())):
            if highest > 0 and reader.pods is None:
                self._notes.append(f"Preemption is not judged: {related.lack('Pod')}.")
            return None
        if (budgets := await reader.budgets()) is None:
            if self._query.make_room:
                raise reader.cannot("--make-room", "PodDisruptionBudget")
            self._notes.append(f"Preemption is not judged: {related.lack('PodDisruptionBudget')}.")
        return budgets

    async def _templates(
        self, snapshot: Snapshot, workloads: Sequence[Workload], whole_node: Callable[[Topology], Awaitable[NodeInfo]]
    ) -> list[tuple[NodeKind, NodeInfo]]:
        from nrt_operator.scheduling.templates.sanitise import sanitise

        selections = (role.pod.selection for workload in workloads for role in workload.roles)
        kinds = node_kinds(snapshot, {key for each in selections if each for key in each.label_keys})
        templates: list[tuple[NodeKind, NodeInfo]] = []
        with self._reporter.progress("reading a node of each kind") as progress:
            for kind in kinds:
                template, warnings = sanitise(await whole_node(kind.example.topology), "new")
                for warning in warnings:
                    self._reporter.note(f"warning: {warning}")
                templates.append((kind, template))
                progress.count(len(templates), len(kinds))
        return templates


async def _with_device_classes(workloads: Sequence[Workload], related: Related) -> Sequence[Workload]:
    """Tells each pod which extended resources DRA serves."""
    if not any(role.pod.extended_resources for workload in workloads for role in workload.roles):
        return workloads
    if (bodies := await related.all("DeviceClass")) is None:
        return workloads
    served = frozenset(filter(None, (_DeviceClass.parse(body, "a DeviceClass").resource for body in bodies)))
    return [workload.with_pods(lambda pod: pod.with_details(served_by_dra=served)) for workload in workloads]
