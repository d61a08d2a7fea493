from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.integrations.hints.integration import HintsIntegration
from nrt_operator.model.kubelet import Resources
from nrt_operator.settings.agent import AgentSettings
from sandbox import NIC
from tests.support.koordinator_nodes import make_pod, node_with
from tests.support.koordinator_peers import bound


@pytest.mark.parametrize(
    ("koordinator", "by_kubelet", "cpuset", "away"),
    [(True, {1}, "8", 1), (True, set(), "8", 1), (True, {8}, "1", 0), (True, {8}, "", 1), (False, {8}, "1", 1)],
)
def test_the_cpus_that_koordinator_has_pinned_are_compared_with_the_devices(koordinator, by_kubelet, cpuset, away):
    pod = make_pod("db", annotations=bound(cpuset)).model_copy(update={"started_at": "2026-01-01T00:00:00Z"})
    inputs = node_with(pod, held={"db": Resources(frozenset(by_kubelet), devices={NIC: {"nic0": frozenset({0})}})})
    settings, registry = AgentSettings(node_name="n1", koordinator=koordinator), CollectorRegistry()
    hints = HintsIntegration(SimpleNamespace(settings=settings, registry=registry, report=list))
    hints.extend(inputs, build_ledger(inputs), None, None)
    assert registry.get_sample_value("nrt_agent_misaligned_containers") == away
