"""The chart with its default values, and the commands that run in the agent's container."""

import json

from tests.support.node_steps import cgroup_of, free_cpus, guaranteed, is_ready, restarts, start


def test_the_pods_become_ready_at_their_first_start(chart):
    assert chart.pods("agent") and chart.pods("controller")
    for each in chart.pods():
        assert is_ready(each)
        assert set(restarts(each).values()) == {0}


def test_the_programs_run_confined(chart):
    pids = chart.vm.ssh("pgrep -f 'bin/nrt-operato[r] '").split()
    assert len(pids) >= len(chart.pods())
    for pid in pids:
        lines = chart.vm.ssh(f"cat /proc/{pid}/status").splitlines()
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
        assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")


def test_doctor_finds_no_problem(chart):
    findings = json.loads(chart.in_agent("nrt-operator", "doctor", "--output=json"))
    assert findings
    assert [each for each in findings if each["level"] in ("error", "warning")] == []


def test_pods_shows_what_the_cgroup_holds(chart):
    cgroup = cgroup_of(chart.vm, start(chart.vm, guaranteed("db")))
    assert sum(free_cpus(chart.vm)) == 2
    (shown,) = json.loads(chart.in_agent("nrt-operator", "pods", "db", "--output=json"))
    (cpu,), (zone,) = cgroup.cpus, cgroup.memory_zones
    assert shown["cpus"]["ids"] == str(cpu)
    assert {each["resource"]: (each["amount"], each["zones"]) for each in shown["memory"]} == {
        "memory": ("256Mi", [f"node-{zone}"]),
        "hugepages-2Mi": ("16Mi", [f"node-{zone}"]),
    }
    assert shown["aligned"] is True
