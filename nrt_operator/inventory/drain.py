"""Reads all that `drain` needs."""

import asyncio
from collections.abc import Collection

from nrt_operator.errors import InputError
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.objects import Objects, Selection, bulk_reading, fetch_objects, load_objects
from nrt_operator.inventory.planning import PlanningReader
from nrt_operator.inventory.related import Related, RelatedInCluster, RelatedInFiles
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.drain import DrainQuestion
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import Selector


def read_drain(
    nodes: Collection[str], selection: Selection, connection: Connection, reporter: Reporter
) -> DrainQuestion:
    async def read() -> DrainQuestion:
        if selection.files:
            objects = load_objects(selection.files, reporter=reporter)
            return await _question(nodes, objects, RelatedInFiles(objects.others), reporter)
        async with connection.open() as cluster:
            objects = await fetch_objects(cluster, reporter=reporter)
            return await _question(nodes, objects, RelatedInCluster(cluster), reporter)

    return asyncio.run(read())


async def _question(nodes: Collection[str], objects: Objects, related: Related, reporter: Reporter) -> DrainQuestion:
    def is_drained(body: Json) -> bool:
        return isinstance(spec := body.get("spec"), dict) and str(spec.get("nodeName")) in nodes

    reader = PlanningReader(related, reporter)
    with bulk_reading():
        snapshot = await reader.snapshot(objects, Selector(), is_drained)
    known = {node.name for node in snapshot}
    for name in sorted(set(nodes) - known):
        raise InputError(f"there is no node {quoted(name)}{suggestion(name, known)}")
    if reader.pods is None:
        raise reader.cannot("drain", "Pod")
    for body in filter(is_drained, reader.unreadable_pods):
        raise InputError(f"the pod {quoted(metadata_of(body).get('name'))} would be evicted, and cannot be read")
    if (budgets := await reader.budgets()) is None:
        reader.notes.append(f"PodDisruptionBudgets are not checked: {related.lack('PodDisruptionBudget')}.")
    pods = [pod for pod in reader.pods if pod.node in nodes]
    return DrainQuestion(nodes, snapshot, pods, await reader.evictions(budgets or Budgets()), reader.notes)
