"""What `doctor` says of the chart's scheduler, on pods as the chart renders them."""

import copy
from functools import cache

import pytest

from tests.support.commands import node, run_command, saved
from tests.support.doctor import NOON, details, lease, problems, signed
from tests.support.rendering import pod_spec, render

LINUX = {"kubernetes.io/os": "linux"}


@pytest.fixture
def doctor(capsys, tmp_path):
    def run(*items):
        everything = saved(tmp_path, signed(), node("n1"), lease(), *items)
        return run_command(capsys, "doctor", "-o", "json", "--objects", everything)

    return run


@cache
def chart_spec(**values):
    return pod_spec(render({"scheduler": {"enabled": True, **values}}, "--kube-version=1.33.2"), "scheduler")


def replica(name, ready=True, **values):
    labels = {"app.kubernetes.io/name": "nrt-operator", "app.kubernetes.io/component": "scheduler"}
    statuses = [{"name": "kube-scheduler", "ready": True}, {"name": "extender", "ready": ready}]
    return {
        "kind": "Pod",
        "metadata": {"namespace": "nrt", "name": name, "labels": labels},
        "spec": copy.deepcopy(chart_spec(**values)),
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": statuses,
        },
    }


def held_by(pod, renewed=NOON):
    spec = {"holderIdentity": pod and f"{pod}_0b15f74b", "renewTime": renewed, "leaseDurationSeconds": 15}
    return {"kind": "Lease", "metadata": {"namespace": "nrt", "name": "numa-scheduler"}, "spec": spec}


def names(finding):
    return [each["name"] for each in finding["subjects"]]


def test_only_the_leaders_extender_must_be_ready(doctor):
    pods = replica("a"), replica("b", ready=False)
    assert not problems(doctor(*pods, held_by("a")))
    found = problems(doctor(*pods, held_by("b")))["leader"]
    assert ("extender that is not ready" in found["message"], names(found)) == (True, ["nrt/b"])


@pytest.mark.parametrize("holder", ["a", ""], ids=["expired", "released"])
def test_a_lease_that_no_one_renews(doctor, holder):
    found = problems(doctor(replica("a"), held_by(holder, "2026-01-01T11:59:00Z")))
    assert "no kube-scheduler renews the Lease nrt/numa-scheduler" in found["leader"]["message"]


def test_a_change_of_leader_is_no_problem(doctor):
    assert not problems(doctor(replica("a"), held_by("")))


def test_a_scheduler_that_is_down_is_reported_once(doctor):
    assert list(problems(doctor(replica("a", ready=False), held_by("a")))) == ["pending"]


def test_files_without_the_lease_get_a_note(doctor):
    result = doctor(replica("a"))
    assert not problems(result)
    assert [names(each) for each in result.json if each["check"] == "access"] == [["nrt/numa-scheduler"]]


@pytest.mark.parametrize(("kubelet", "expected"), [("v1.34.0-gke.1", {"versions": ["1.33"]}), ("v1.33.9", {})])
@pytest.mark.parametrize("has_flags", [True, False])
def test_a_kube_scheduler_that_is_behind_the_cluster(doctor, kubelet, expected, has_flags):
    other, pod = node("n2"), replica("a")
    other["status"]["nodeInfo"] = {"kubeletVersion": kubelet}
    if not has_flags:
        pod["spec"]["containers"][0]["args"] = ["extender", "--numa-nodes=numa"]
    assert details(doctor(pod, held_by("a"), other)) == expected


@pytest.mark.parametrize(("setting", "words"), [("refuse", "places no pods that pin"), ("allow", "passes unchecked")])
def test_a_node_without_an_object_is_described_as_the_leader_treats_it(doctor, setting, words):
    pods = replica("a", numaNodes="all"), replica("b", whenUnknown=setting)
    found = problems(doctor(*pods, held_by("b"), node("numa", **LINUX), node("windows")))["coverage"]
    assert (words in found["message"], names(found)) == (True, ["numa"])


def test_a_node_that_needs_no_object_is_no_problem(doctor):
    result = doctor(replica("a"), held_by("a"), node("windows"))
    assert not problems(result)
    assert "take pods as usual" in result.out


def test_flags_that_the_extender_would_refuse_are_named(doctor):
    pod = replica("a")
    pod["spec"]["containers"][0]["args"].append("--numa-nodes=a in")
    assert "is not a label selector" in doctor(pod).out


@pytest.mark.parametrize("is_on", [False, True])
def test_an_autoscaler_that_the_scheduler_does_not_steer(doctor, is_on):
    ours, spec = replica("a"), {"containers": [{"name": "a", "image": "example.com/cluster-autoscaler:v1"}]}
    if is_on:
        ours["spec"] = pod_spec(render({"scheduler": {"enabled": True, "autoscaler": {"enabled": True}}}), "scheduler")
    metadata = {"namespace": "kube-system", "name": "ca"}
    theirs = {"kind": "Pod", "metadata": metadata, "spec": spec | {"nodeName": "n1"}, "status": {"phase": "Running"}}
    found = problems(doctor(ours, held_by("a"), theirs)).get("autoscaler")
    assert (found and names(found)) == (None if is_on else ["kube-system/ca"])


def test_a_guard_that_someone_elses_annotation_defeats(doctor):
    exposed = node("n2")
    exposed["metadata"]["annotations"] = {"nrt-operator.io/guard": "", "karpenter.sh/do-not-disrupt": "false"}
    assert names(problems(doctor(replica("a"), held_by("a"), exposed))["autoscaler"]) == ["n2"]


def test_each_pod_that_waits_for_a_zone_or_for_its_victims_is_named(doctor):
    def waiting(name, message, scheduler="numa-scheduler", **status):
        return {
            "kind": "Pod",
            "metadata": {"namespace": "a", "name": name, "creationTimestamp": "2026-01-01T11:00:00Z"},
            "spec": {"schedulerName": scheduler, "containers": [{"name": "a"}]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}], **status},
        }

    pods = (
        waiting("refused", "1 node(s) would reject the pod", nominatedNodeName="n1"),
        waiting("no-victims", "1 Insufficient cpu. preemption: no candidate node for preemption"),
        waiting("nominated", "1 Insufficient cpu", nominatedNodeName="n1"),
        waiting("of-another", "1 Insufficient cpu", "default-scheduler", nominatedNodeName="n1"),
    )
    found = [each for each in doctor(replica("a"), held_by("a"), *pods).json if each["check"] == "pending"]
    assert {each["level"]: sorted(names(each)) for each in found} == {
        "warning": ["a/no-victims", "a/refused"],
        "note": ["a/nominated"],
    }
