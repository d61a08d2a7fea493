"""All that `fit` reads: the workloads, the nodes and, for a scale-up, a template of each kind of node."""

import argparse
import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nrt_operator.cli.kubectl import connect, namespace_of
from nrt_operator.cli.output import note
from nrt_operator.cli.progress import Progress
from nrt_operator.cluster.kinds import NODES, Kind
from nrt_operator.errors import InputError
from nrt_operator.inventory.objects import (
    Objects,
    bulk_reading,
    fetch_objects,
    load_objects,
    read_documents,
    source_name,
)
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import names
from nrt_operator.settings.files import MEBIBYTE
from nrt_operator.simulation.scale_up import NodeKind, node_kinds
from nrt_operator.simulation.snapshot import NodeInfo, Snapshot
from nrt_operator.simulation.workloads import KINDS, Workload, find_workloads
from nrt_operator.text.printable import quoted

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

MAX_MANIFEST_BYTES = 16 * MEBIBYTE


@dataclass(frozen=True)
class Question:
    workloads: Sequence[Workload]
    live: bool
    """The workload was named, not read from a manifest."""
    snapshot: Snapshot
    templates: Sequence[tuple[NodeKind, NodeInfo]] | None
    """None without --scale-up."""


class _Reference(NamedTuple):
    kind: str
    name: str

    def found(self, body: Json | None, namespace: str) -> list[Workload]:
        if body is None:
            raise InputError(f"there is no {self.kind} {quoted(self.name)} in the namespace {namespace}; try -n")
        return find_workloads([body], f"namespace {namespace}")


def read_question(arguments: argparse.Namespace) -> Question:
    reference = _reference(arguments.target) if arguments.target else None
    workloads: list[Workload] = []
    if reference is None:
        for file in arguments.filename or [arguments.target]:
            workloads += find_workloads(read_documents(file, MAX_MANIFEST_BYTES), source_name(file))
    if arguments.objects:
        return _from_files(arguments, reference, workloads)
    return asyncio.run(_from_cluster(arguments, reference, workloads))


def _reference(target: str) -> _Reference | None:
    """Such as `pod/db-0`, `deploy/db` or `deployments.apps/db`, unless a file has that name."""
    word, _, name = target.partition("/")
    if not name or Path(target).exists() or name.endswith((".yaml", ".yml", ".json")):
        return None
    word = word.lower().partition(".")[0]
    for kind, about in KINDS.items():
        if word and word in (kind.lower(), f"{kind.lower()}s", about.short_name):
            return _Reference(kind, name)
    return None


def _from_files(arguments: argparse.Namespace, reference: _Reference | None, workloads: list[Workload]) -> Question:
    objects = load_objects(arguments.objects, arguments.selector)
    if reference:
        named = (
            body
            for body in objects.others.get(reference.kind, ())
            if metadata_of(body).get("name") == reference.name
            and arguments.namespace in (None, metadata_of(body).get("namespace", "default"))
        )
        workloads = reference.found(next(named, None), f"{arguments.namespace or 'default'} of the saved objects")
    snapshot, templates = _snapshot(objects), None
    if arguments.scale_up:
        from nrt_operator.inventory.templates import SavedCluster

        saved = SavedCluster(objects.others)
        kinds = _kinds(snapshot, objects.others.get("Node", ()))
        templates = [(kind, _template(saved.node_info(kind.example.topology))) for kind in kinds]
    return Question(workloads, reference is not None, snapshot, templates)


async def _from_cluster(
    arguments: argparse.Namespace, reference: _Reference | None, workloads: list[Workload]
) -> Question:
    async with connect(arguments) as cluster:
        if reference:
            namespace = namespace_of(arguments, cluster) or "default"
            kind = Kind(KINDS[reference.kind].group, "v1", f"{reference.kind.lower()}s")
            workloads = reference.found(await cluster.get(kind.path(reference.name, namespace)), namespace)
        snapshot = _snapshot(await fetch_objects(cluster, arguments.selector))
        templates = await _fetch_templates(cluster, snapshot) if arguments.scale_up else None
    return Question(workloads, reference is not None, snapshot, templates)


async def _fetch_templates(cluster: "Cluster", snapshot: Snapshot) -> list[tuple[NodeKind, NodeInfo]]:
    from nrt_operator.inventory.templates import fetch_node_info

    kinds = _kinds(snapshot, await cluster.items(NODES.path(), metadata_only=True))
    templates: list[tuple[NodeKind, NodeInfo]] = []
    with Progress("reading a node of each kind") as progress:
        for kind in kinds:
            templates.append((kind, _template(await fetch_node_info(cluster, kind.example.topology))))
            progress.count(len(templates), len(kinds))
    return templates


def _snapshot(objects: Objects) -> Snapshot:
    for warning in objects.warnings:
        note(warning)
    if not objects.topologies:
        note(f"warning: there is no {names.KIND} object to judge by; check -l, or run `doctor`")
    with bulk_reading():
        return Snapshot(map(NodeInfo.of, objects.topologies))


def _kinds(snapshot: Snapshot, nodes: Sequence[Json]) -> list[NodeKind]:
    return node_kinds(snapshot, {str(metadata_of(body).get("name")): labels_of(body) for body in nodes})


def _template(live: NodeInfo) -> NodeInfo:
    from nrt_operator.simulation.templates.sanitise import sanitise

    template, warnings = sanitise(live, "new")
    for warning in warnings:
        note(f"warning: {warning}")
    return template
