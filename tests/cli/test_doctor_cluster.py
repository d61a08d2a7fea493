"""What `doctor`, `pods` and `top` say of programs that are down, rejection loops, alignment and unusual nodes."""

import pytest

from nrt_operator.nrt.counted_pods import pod_hash
from sandbox import pod
from tests.support.commands import bound, cpu_zones, gb200, run_command, running, saved, topology, zone
from tests.support.doctor import NOON, OURS, details, lease, problems, signed

EARLIER = "2026-01-01T11:58:00Z"


@pytest.fixture
def run(capsys, tmp_path):
    return lambda command, *items: run_command(capsys, *command.split(), "--objects", saved(tmp_path, *items))


def controller(renewed):
    body = lease("nrt-operator-controller", renewed)
    body["metadata"]["labels"] = {"nrt-operator.io/lease": "controller"}
    return body


def chart_pod(component, ready):
    body = running(f"sys/{component}")
    body["metadata"]["labels"] = {"app.kubernetes.io/name": "nrt-operator", "app.kubernetes.io/component": component}
    body["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]
    return body


@pytest.mark.parametrize(
    ("items", "check"),
    [
        ([signed(**OURS), lease(), running("a/new")], "agents"),
        ([signed(**OURS), lease(renewed=EARLIER), lease("n2")], "agents"),
        ([signed("sys/agent", **OURS), lease(), chart_pod("agent", False)], "agents"),
        ([signed("sys/agent", **OURS), lease(), chart_pod("agent", True), controller(NOON)], None),
        ([signed(**OURS), lease(), controller(EARLIER)], "controller"),
        ([signed("sys/scheduler", **OURS), lease(), chart_pod("scheduler", False)], "pending"),
    ],
)
def test_a_program_that_is_down_is_named(run, items, check):
    result = run("doctor -o json", *items)
    assert list(problems(result)) == ([check] if check else [])
    assert "informer-mode" not in result.out


def waiting(name, created, scheduler="numa", **status):
    body = pod(name, schedulerName=scheduler) | {"status": {"phase": "Pending", **status}}
    body["metadata"]["creationTimestamp"] = created
    return body


def test_pods_that_wait_for_a_scheduler_that_does_not_run(run):
    found = problems(run("doctor -o json", signed(), lease(), waiting("old", EARLIER), waiting("new", NOON, "other")))
    assert [each["name"] for each in found["pending"]["subjects"]] == ["default/old"]
    assert "the scheduler numa does not seem to run" in found["pending"]["message"]
    tried = waiting("later", NOON, conditions=[{"type": "PodScheduled", "status": "False"}])
    assert not problems(run("doctor -o json", signed(), lease(), waiting("old", EARLIER), tried))


def rejected(name):
    body = bound(name, "n1", 20, labels={"pod-template-hash": "5d8f"})
    body["metadata"]["ownerReferences"][0]["name"] = "db-5d8f"
    return body | {"status": {"phase": "Failed", "reason": "TopologyAffinityError", "startTime": EARLIER}}


def test_a_rejection_loop_is_one_finding_for_its_workload(run):
    about = {"kind": "Pod", "namespace": "a", "name": "db-5d8f-zzzzz"}
    gone = {"kind": "Event", "reason": "TopologyAffinityError", "involvedObject": about, "source": {"host": "n1"}}
    items = topology("n1", cpu_zones(4, 4)), lease(), gone, *(rejected(f"db-5d8f-{letter * 5}") for letter in "bcd")
    found = problems(run("doctor -o json", *items))["rejections"]
    assert "there was a rejection loop in a/deployment/db" in found["message"]
    assert [(each["name"], each["detail"][:6]) for each in found["subjects"]] == [("a/deployment/db", "4 pods")]
    assert "deployment/db is in a rejection loop" in run("fit pod/db-5d8f-bbbbb", *items).out


def test_misalignment_shows_from_outside_under_best_effort(run):
    zones = [
        zone(f"node-{id}", {"cpu": (4, 8), "a.io/gpu": (0, 2)}, attributes={"cpuset": cpus})
        for id, cpus in enumerate(("0-7", "8-15"))
    ]
    held = {"near": "cpu=1-2 a.io/gpu@0=1", "far": "cpu=8-9 a.io/gpu@0=1 a.io/gpu@1=1"}
    counted = ";".join(["v1", *(f"{pod_hash(name)}|app0 {text}" for name, text in held.items())])
    items = topology("n1", zones, "best-effort", {"countedPods": counted}), *(bound(name, "n1", 2) for name in held)
    assert {each["pod"]: each["aligned"] for each in run("pods -A -o json", *items).json} == {
        "near": True,
        "far": False,
    }
    assert [each["pod"] for each in run("pods -A --misaligned -o json", *items).json] == ["far"]
    assert [each["pod"] for each in run("pods -A --cpus 2 -o json", *items).json] == ["near"]
    assert details(run("doctor -o json", *items)) == {"alignment": ["CPUs away from devices on n1"]}


def test_34_zones_are_folded_and_warned_of(run):
    shown = run("top", gb200()).out
    assert "32 zones have no CPUs, memory or devices: 2-33" in shown
    assert "node-2" not in shown
    assert "34 NUMA zones" in problems(run("doctor -o json", gb200()))["zones"]["message"]
    assert not problems(run("doctor -o json", gb200(kubeletVersion="1.36")))


def test_a_kubelet_or_an_option_that_we_do_not_know(run):
    newer = topology("n1", cpu_zones(4), attributes={"kubeletVersion": "1.99", "cpuManagerPolicyOptions": "new=true"})
    assert details(run("doctor -o json", newer)) == {"versions": ["kubelet 1.99, the option new"]}
