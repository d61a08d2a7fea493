"""A running pod that a kubelet fails at its restart is told from a new pod that was badly placed."""

import pytest

from nrt_operator.diagnosis.pods import PodFacts, parse_time
from nrt_operator.diagnosis.rejections import check_rejections
from sandbox import pod

REASON = "TopologyAffinityError"


def at(time):
    return f"2026-01-01T12:{time}Z"


@pytest.mark.parametrize(
    ("written", "event", "uid", "at_restart"),
    [
        ("00:02", None, "", False),
        ("10:00", None, "", True),
        ("00:20", "00:20", "u", True),
        ("10:00", "00:00", "u", False),
        ("00:00", "00:20", "of-a-namesake", False),
    ],
)
def test_a_pod_that_had_started_before_its_rejection(written, event, uid, at_restart):
    body = pod("p", nodeName="n1") | {"status": {"phase": "Failed", "reason": REASON, "startTime": at("00:00")}}
    writes = [{"subresource": "status", "time": at(written)}]
    body["metadata"] |= {"namespace": "a", "uid": "u", "managedFields": writes}
    facts = PodFacts()
    facts.add(body, {})
    if event:
        about = {"kind": "Pod", "namespace": "a", "name": "p", "uid": uid}
        facts.add_event({"reason": REASON, "involvedObject": about, "lastTimestamp": at(event)})
    (finding,) = check_rejections(facts.rejections, parse_time(at("30:00")))
    assert ("restarted" in finding.message, "drain" in finding.fix) == (at_restart, at_restart)
    assert ("topology-aware" in finding.fix) != at_restart
