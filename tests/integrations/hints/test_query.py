"""The order of the readings, which a real kubelet shows only by chance."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from nrt_operator.cluster.client import Cluster
from nrt_operator.integrations.hints.query import Query
from nrt_operator.kubelet.podresources import PodResourcesClient
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.pod import PodName
from nrt_operator.settings.agent import AgentSettings
from sandbox import NIC, container, pod

NAME = PodName("default", "late")
BARE, WITH_DEVICE = Resources(), Resources(devices={NIC: {"nic0": frozenset({1})}})


@pytest.mark.parametrize(
    ("listings", "hints"),
    [
        ([BARE, WITH_DEVICE], {f"podresourceapi:{NIC}": (1,)}),
        ([WITH_DEVICE], {f"podresourceapi:{NIC}": (1,)}),
        ([BARE, BARE], {}),  # an extended resource that no plugin serves
    ],
)
def test_a_pod_that_starts_between_the_listing_and_the_look_up(monkeypatch, listings, hints):
    started = pod("late", container(None, None, {NIC: 1})) | {
        "metadata": {"namespace": "default", "name": "late", "uid": "u"},
        "status": {"phase": "Pending", "startTime": "2026-01-01T00:00:00Z"},
    }
    answers = iter(listings)

    async def list_pods(_):
        return {NAME: {"app0": next(answers)}}

    async def items(*_, **__):
        return [started]

    @asynccontextmanager
    async def connect(*_, **__):
        yield SimpleNamespace(items=items)

    monkeypatch.setattr(PodResourcesClient, "identity", lambda _: (0, 0))
    monkeypatch.setattr(PodResourcesClient, "list_pods", list_pods)
    monkeypatch.setattr(Cluster, "connect", connect)
    query = Query(AgentSettings.load({}, {}), wait=60)

    [answer] = asyncio.run(query.answer(NAME))

    assert (answer.hints, query.warnings) == (hints, [])
