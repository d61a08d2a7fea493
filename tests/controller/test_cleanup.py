"""Which objects `cleanup` takes for ours."""

import asyncio

from nrt_operator.cluster.kinds import topologies
from nrt_operator.controller import cleanup


def written(name, manager, *attributes):
    fields = [{"manager": manager, "fieldsV1": {"f:zones": {}}}]
    metadata = {"name": name, "uid": name, "resourceVersion": "1", "managedFields": fields}
    return {"metadata": metadata, "zones": [{"name": "node-0", "type": "Node", "attributes": list(attributes)}]}


class Listing:
    def __init__(self, *bodies):
        self.bodies = bodies

    async def items(self, path, labels):
        return []

    async def pages(self, path, metadata_only=False):
        yield {"items": [{"metadata": body["metadata"]} if metadata_only else body for body in self.bodies]}


def test_an_object_of_ours_that_koord_manager_wrote_last_is_deleted(monkeypatch):
    async def served(cluster):
        return topologies("v1alpha2")

    monkeypatch.setattr(cleanup, "served_topologies", served)
    cluster = Listing(
        written("plain", "nrt-operator"),
        written("signed", "koord-manager", {"name": "publisher", "value": "nrt-operator"}),
        written("koordlets", "koord-manager"),
    )
    plan = asyncio.run(cleanup.plan_cleanup(cluster, force=False))
    assert [(step.what, step.outcome) for step in plan.steps] == [
        ("noderesourcetopology/plain", "deleted"),
        ("noderesourcetopology/signed", "deleted"),
    ]
