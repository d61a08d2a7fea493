"""The checks of a kubelet's files. `python -m benchmarks.start_up` puts the same cases before a real kubelet."""

import random
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import pytest

from nrt_operator.diagnosis.node import check_node
from nrt_operator.diagnosis.node_facts import ConfigReading, KubeletFacts, NodeFacts, StateReading
from nrt_operator.diagnosis.start_up.gates import check_gates
from nrt_operator.diagnosis.start_up.settings import check_settings
from nrt_operator.diagnosis.start_up.tables import KEYS, MINORS
from nrt_operator.diagnosis.start_up.validation import CHECKED_KEYS
from nrt_operator.diagnosis.start_up.values import percentage, seconds
from nrt_operator.errors import InputError
from nrt_operator.kubelet.config_file import load_config_files, merged_config
from nrt_operator.model.kubelet_config import ConfigFile
from nrt_operator.model.versions import NEWEST_KNOWN
from nrt_operator.settings.agent import AgentSettings
from sandbox import Hardware
from sandbox.kubelet_config import kubelet_config
from sandbox.start_up import CASES, Case, start_up_errors
from tests.support.captured import MACHINE

BASE = kubelet_config({}, Hardware(), "127.0.0.1", Path("manifests"), Path("ca"))


@pytest.fixture
def findings(tmp_path):
    def check(case, minor=34, machine=MACHINE, **facts):
        case.write(tmp_path, BASE)
        settings = AgentSettings.load({"node_name": "n1", "kubelet_dir": tmp_path}, {})
        try:
            files = load_config_files(settings)
            reading = ConfigReading(merged_config(files), [], files=files)
        except InputError as error:
            reading = error
        node = minor and {"metadata": {"name": "n1"}, "status": {"nodeInfo": {"kubeletVersion": f"v1.{minor}.0"}}}
        kubelet = KubeletFacts(reading, state_readings=[StateReading({}, [])])
        return list(check_node(NodeFacts(machine, kubelet=kubelet, node=node, **facts), settings))

    return check


def texts(findings, level):
    return " ".join(f"{each.message} {each.fix} {each.subjects}" for each in findings if each.level == level)


@pytest.mark.parametrize("name", CASES)
def test_an_error_names_what_the_kubelet_exits_on(findings, name):
    errors, words = start_up_errors([each.to_json() for each in findings(CASES[name])]), CASES[name].words
    assert words in errors if words else errors == ""


@pytest.mark.parametrize(
    ("main", "advice"),
    [
        ({"reservedCpus": "0"}, "mean reservedSystemCPUs"),
        ({"reserved-cpus": "0"}, "mean reservedSystemCPUs"),
        ({"cpu_manager_policy": "static"}, "mean cpuManagerPolicy?"),
        ({"TopologyManagerScope": "pod"}, "mean topologyManagerScope"),
        ({"topologyPolicy": "restricted"}, "mean topologyManagerPolicy?"),
        ({"kubeletConfig": {"cpuManagerPolicy": "static"}}, "move cpuManagerPolicy to the top"),
        ({"reservedMemory": [{"numa_node": 0, "limits": {"memory": "1Gi"}}]}, "use numaNode"),
        ({"mergeDefaultEvictionSettings": True}, "upgrade to 1.33"),
    ],
)
def test_a_near_miss_of_a_key_is_a_warning(findings, main, advice):
    found = findings(Case(None, main), minor=32)
    assert advice in texts(found, "warning")
    assert ("settings", "ok") not in {(each.check, each.level) for each in found}


def test_what_is_not_checked_is_named(findings):
    found = findings(Case(None, {"vendorKnob": 1, "containerLogMaxFiles": 0}))
    assert not any(each.is_problem for each in found)
    assert [
        word for word in ("vendorKnob", "containerLogMaxFiles", "flags", "restart") if word not in texts(found, "note")
    ] == []


def test_without_the_machine_nothing_that_needs_it_is_ok(findings):
    assert {each.check for each in findings(Case(None), machine=None) if each.level == "ok"} == {"settings", "gates"}


def test_swap_needs_the_kubelets_consent(findings):
    assert "swapoff" in texts(findings(Case(None, {"failSwapOn": None}), swap_is_on=True), "error")
    assert texts(findings(Case(None), swap_is_on=True), "error") == ""


@pytest.mark.parametrize(
    ("gates", "minor", "level"),
    [
        ({"CPUManager": True}, 32, "ok"),
        ({"CPUManager": True}, 33, "error"),
        ({"CPUManager": True}, None, "warning"),
        ({"CPUManager": True}, 99, "note"),
        ({"TopologyManager": True}, None, "error"),
        ({"MemoryManager": False}, 31, "ok"),
        ({"MemoryManager": False}, 32, "error"),
        ({"InPlacePodVerticalScalingExclusiveCPUs": True}, 35, "ok"),
        ({"InPlacePodLevelResourcesVerticalScaling": True}, 35, "error"),
        *(({"AllAlpha": False}, minor, "ok") for minor in MINORS),
    ],
)
def test_a_gate_is_judged_by_the_kubelets_version(gates, minor, level):
    assert {each.level for each in check_gates(gates, minor)} == {level}


def test_the_tables_reach_the_newest_kubelet_and_have_each_checked_key():
    assert (MINORS[-1], CHECKED_KEYS - KEYS.keys()) == (NEWEST_KNOWN, set())


def test_durations_and_percentages_are_read_exactly():
    rng = random.Random(1)
    for _ in range(200):
        minutes, millis = rng.randrange(999), rng.randrange(9999)
        assert seconds(f"{minutes}m{millis}ms") == minutes * 60 + Fraction(millis, 1000)
        assert percentage(f"{minutes}.5%") == minutes + Fraction(1, 2)
        assert (seconds(f"{minutes + 1}"), seconds(f"{minutes} s"), percentage(f"{minutes}")) == (None, None, None)


def test_any_value_gives_findings_that_have_a_fix():
    rng = random.Random(2)
    scalars = [None, 0, -1, 1.5, float("nan"), True, "", "1", "5%", "1s", "pods", "9" * 5000]
    keys = ["cpu", "memory", "memory.available", "swapBehavior", "numaNode", "limits", 7]

    def value(depth=2):
        shape = rng.randrange(3) if depth else 0
        return (
            rng.choice(scalars)
            if shape == 0
            else [value(depth - 1)]
            if shape == 1
            else {rng.choice(keys): value(depth - 1)}
        )

    for _ in range(1500):
        files = [ConfigFile("a", BASE), ConfigFile("b", BASE, is_drop_in=True)]
        index = rng.randrange(2)
        files[index] = files[index]._replace(document=BASE | {rng.choice(sorted(CHECKED_KEYS)): value()})
        with suppress(InputError):
            reading = ConfigReading(merged_config(files[: index + 1]), [], files=files[: index + 1])
            assert all(each.fix for each in check_settings(reading, 34, swap_is_on=False))
