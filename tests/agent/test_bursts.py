import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nrt_operator.accounting.consistency import any_queued
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.triggers import Wakeup
from nrt_operator.model.node import Node
from nrt_operator.service import pacing
from sandbox.made_up_nodes import made_up_node
from tests.captured import captured_inputs


def test_a_burst_is_written_twice_a_second_and_its_end_at_once(monkeypatch):
    now, written = 100.0, []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: now))
    objects = SimpleNamespace(kind=SimpleNamespace(version="v1alpha2"))
    informers = SimpleNamespace(live_object=None, written=None, objects=objects)
    publisher = Publisher(None, informers, SimpleNamespace(successor=None), AgentMetrics())

    async def write(_live, _wanted):
        written.append(now)
        return True

    monkeypatch.setattr(publisher, "_write", write)
    arguments = made_up_node(), Node(name="n1"), Wakeup(("a pod",), now)
    for step in range(18):
        now = 100 + step / 8
        asyncio.run(publisher.publish(*arguments, more_to_come=True))
    for _ in range(3):
        asyncio.run(publisher.publish(*arguments, more_to_come=False))
    assert written == [100, 100.25, 100.75, 101.25, 101.75, 102.125, 102.125]


@pytest.mark.parametrize(
    ("phase", "dropped", "queued"),
    [
        ("Pending", ["listed", "files"], True),
        ("Pending", ["listed"], False),
        ("Pending", ["files"], False),
        ("Failed", ["listed", "files"], False),
    ],
)
def test_a_pod_is_queued_until_the_kubelet_names_it(phase, dropped, queued):
    inputs = captured_inputs("guaranteed-nic")
    pods = tuple(pod.model_copy(update={"phase": phase}) for pod in inputs.pods)
    view = replace(inputs.kubelet, **{field: {} for field in dropped})
    assert any_queued(replace(inputs, pods=pods, kubelet=view)) == queued
