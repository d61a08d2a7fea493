from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.mirrors import NodeMirrors
from nrt_operator.agent.rejections import Rejections
from nrt_operator.model.pod import PodName
from nrt_operator.model.topology import Topology


def version(number, phase, **status):
    metadata = {"name": "db", "namespace": "default", "uid": "u", "resourceVersion": str(number)}
    return {"metadata": metadata, "spec": {"containers": []}, "status": {"phase": phase, **status}}


def test_only_a_finished_pod_has_departed_and_only_until_its_name_is_used_again(monkeypatch):
    monkeypatch.setattr("nrt_operator.agent.mirrors._KUBELET_LAG", 600)
    mirrors = NodeMirrors("n1", lambda cause: None, lambda old, new: None)
    for number, phase, departed in [(1, "Succeeded", {PodName("default", "db")}), (3, "Running", set())]:
        mirrors.pods.apply(version(number, phase))
        assert mirrors.just_departed == set()
        mirrors.pods.apply(version(number + 1, phase), deleted=True)
        assert mirrors.just_departed == departed


def test_a_rejection_heard_of_during_a_reading_waits_for_the_next():
    rejections, draft = Rejections(AgentMetrics()), Topology(name="n1", zones=())
    mirrors = NodeMirrors("n1", lambda cause: None, rejections.pod_changed)
    before_the_reading = rejections.unreported
    mirrors.pods.apply(version(1, "Pending"))
    mirrors.pods.apply(version(2, "Failed", reason="TopologyAffinityError"))
    assert list(rejections.events(before_the_reading, draft)) == []
    assert [event.reason for event in rejections.events(rejections.unreported, draft)] == ["TopologyRejected"]
    assert not rejections.unreported
