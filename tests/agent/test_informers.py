from nrt_operator.agent.freshness import Freshness
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.rejections import Rejections
from nrt_operator.model.pod import PodName
from nrt_operator.nrt.topology import Topology
from tests.support.fake_clock import FakeClock


def version(number, phase, **status):
    metadata = {"name": "db", "namespace": "default", "uid": "u", "resourceVersion": str(number)}
    return {"metadata": metadata, "spec": {"containers": []}, "status": {"phase": phase, **status}}


def test_only_a_finished_pod_has_departed_and_only_until_its_name_is_used_again():
    freshness = Freshness(FakeClock())
    informers = NodeInformers("n1", lambda cause: None, freshness.pod_changed)
    for number, phase, departed in [(1, "Succeeded", {PodName("default", "db")}), (3, "Running", set())]:
        informers.pods.apply(version(number, phase))
        assert freshness.just_departed == set()
        informers.pods.apply(version(number + 1, phase), deleted=True)
        assert freshness.just_departed == departed


def test_a_rejection_heard_of_during_a_reading_waits_for_the_next():
    rejections, draft = Rejections(AgentMetrics()), Topology(name="n1", zones=())
    informers = NodeInformers("n1", lambda cause: None, rejections.pod_changed)
    before_the_reading = rejections.unreported
    informers.pods.apply(version(1, "Pending"))
    informers.pods.apply(version(2, "Failed", reason="TopologyAffinityError"))
    assert list(rejections.events(before_the_reading, draft)) == []
    assert [event.reason for event in rejections.events(rejections.unreported, draft)] == ["TopologyRejected"]
    assert not rejections.unreported
