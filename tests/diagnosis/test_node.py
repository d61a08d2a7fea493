"""The checks of a node, on facts that a real node shows only for a moment."""

import pytest

from nrt_operator.diagnosis.node import check_node
from nrt_operator.diagnosis.node_facts import ApiFacts, KubeletFacts, NodeFacts, StateReading
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet import Unread
from nrt_operator.settings.agent import AgentSettings

SETTINGS = AgentSettings.load({"node_name": "n1"}, {})
SOUND, DAMAGED = StateReading({}, []), StateReading({}, [Unread("it is damaged", "wait", absent=False)])


def problems(facts):
    return [finding.check for finding in check_node(facts, SETTINGS) if finding.is_problem]


@pytest.mark.parametrize(
    ("readings", "is_reported"), [([DAMAGED, SOUND], False), ([SOUND, DAMAGED], False), ([DAMAGED, DAMAGED], True)]
)
def test_a_fault_in_the_state_files_counts_only_if_it_lasts(readings, is_reported):
    kubelet = KubeletFacts(NrtError("no settings"), state_readings=readings)
    assert ("state-files" in problems(NodeFacts(kubelet=kubelet))) == is_reported


@pytest.mark.parametrize(
    ("refused", "is_forbidden", "expected"),
    [({"pods": ["list"]}, True, ["rbac"]), ({"pods": ["list"]}, False, ["rbac", "api"]), ({}, True, ["api"])],
)
def test_a_403_that_missing_permissions_explain_is_reported_once(refused, is_forbidden, expected):
    api = ApiFacts("v1alpha2", refused, error=NrtError("it failed"), is_forbidden=is_forbidden)
    assert problems(NodeFacts(api=api)) == expected
