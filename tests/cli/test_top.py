import sys

import pytest
import yaml

from tests.support.commands import HOSTILE, cpu_zones, is_inert, node, run_command, saved, topology, zone

FLAGGED = {"labels": {"nrt-operator.io/problem": "stale"}, "annotations": {"nrt-operator.io/reasons": "agent-silent"}}


@pytest.fixture
def top(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda items, *flags: run_command(capsys, "top", "-f", saved(tmp_path, *items), *flags)


def test_a_node(top):
    assert top([topology("n1", cpu_zones(6, 10), **FLAGGED)]).out.splitlines() == [
        "n1  single-numa-node, container scope",
        "  problem      stale: agent-silent",
        "          cpu                    memory",
        "  node-0  █████░░░ 6/16          ██░░░░░░ 24Gi/32Gi",
        "  node-1  ███░░░░░ 10/16         ██░░░░░░ 24Gi/32Gi",
        "  largest pod  cpu=10, memory=24Gi in node-1",
        "  stranded     cpu=6, memory=8Gi",
        "",
        "█ used  ░ available  Figures are available/allocatable.",
    ]


@pytest.mark.parametrize("style", ["json", "yaml"])
def test_data_has_what_the_table_has(top, style):
    (found,) = yaml.safe_load(top([topology("n1", cpu_zones(6, 10), **FLAGGED)], "-o", style).out)
    assert found["zones"][0]["resources"]["cpu"] == {
        "capacity": "16",
        "allocatable": "16",
        "used": "10",
        "available": "6",
    }
    assert found["largestPod"] == {"zones": ["node-1"], "resources": {"cpu": "10", "memory": "24Gi"}}
    assert (found["stranded"], found["problem"]) == ({"cpu": "6", "memory": "8Gi"}, "stale")


def test_an_object_that_fit_cannot_use_keeps_its_bars_and_names_the_cause(top):
    text = " ".join(top([topology("n1", cpu_zones(6, 17))]).out.split())
    assert "17/16" in text
    assert "largest pod not known: the object's figures contradict each other: node-1 has cpu" in text


def test_a_bar_is_empty_or_full_only_if_the_zone_is(top):
    lines = top([topology("n1", cpu_zones(1000, 999, 1, 0, size=1000))]).out.splitlines()
    assert [line.split()[1] for line in lines[2:6]] == ["░░░░░░░░", "█░░░░░░░", "███████░", "████████"]


def test_sixteen_zones_with_long_names_keep_to_80_columns(top):
    resources = {"cpu": (190, 192), "memory": ("1023000Mi", "1023500Mi"), "hugepages-1Gi": ("100Gi", "128Gi")}
    resources |= {"openshift.io/sriov_netdevice_east": (1, 8), "dra.nrt-operator.io/gpu.nvidia.com": (1, 2)}
    out = top([topology("n1", [zone(f"node-{id}", resources) for id in reversed(range(16))])]).out
    assert max(map(len, out.splitlines())) <= 80
    assert [line.split()[0] for line in out.splitlines()[2:18]] == [f"node-{id}" for id in range(16)]
    assert "gpu.nvidia.com (DRA)" in out


def test_tiers_are_shown_each_in_its_units(top):
    tiers = {"kubernetes.io/batch-cpu": (8000, 8000), "kubernetes.io/mid-cpu": (1500, 4000)}
    zones = [zone("node-0", {"cpu": (4, 8)} | tiers, attributes={"batchFree": "kubernetes.io/batch-cpu=2500"})]
    lines = top([topology("n1", zones)]).out.splitlines()
    assert (lines[1].split(), lines[2].split()[2::2]) == (["cpu", "batch-cpu", "mid-cpu"], ["4/8", "2.5/8", "1.5/4"])
    assert lines[3] == "  largest pod  cpu=4 in node-0"


def test_other_zones_are_left_to_wide_and_placeholders_to_no_one(top):
    zones = [*cpu_zones(4), zone("node-1", {}, attributes={"placeholder": "true"})]
    items = [topology("n1", [*zones, zone("socket-0", {}, "Socket", {"cpuset": "0-15"})])]
    assert "socket-0" not in top(items).out
    assert "  socket-0     Socket, 0-15" in top(items, "-o", "wide").out
    assert [each["name"] for each in top(items, "-o", "json").json[0]["zones"]] == ["node-0", "socket-0"]


def test_a_publisher_without_numa_zones(top):
    zones = [zone("root", {"cpu": (6, 8)}, "virtual node"), zone("socket #0", {"cpu": (3, 4)}, "socket", parent="root")]
    out = top([topology("n1", zones, policy=None)]).out
    assert "socket #0  ██░░░░░░ 3/4" in out
    assert "largest pod  not known" in out
    assert "cpu       ████░░░░░░░░░░░░  66 " in top([topology(f"n{i}", zones, policy=None) for i in range(11)]).out


def test_an_unreadable_object_is_a_problem_and_stops_no_other(top):
    result = top([topology("bad", cpu_zones("many")), topology("good", cpu_zones(4))])
    assert (result.status, result.err) == (0, "")
    assert "unreadable: zones[0].resources.cpu.available: 'many' is not a" in result.out
    assert "cpu=4" in result.out


def many():
    nodes = [topology(f"n{index:02}", cpu_zones(index % 9, index % 17)) for index in range(30)]
    return [*nodes, topology("silent", cpu_zones(16, 16), **FLAGGED)]


def listed(out):
    rows = out.split("\n\n")[2].splitlines()[1:]
    return [row.split()[0] for row in rows]


def test_many_nodes_are_summed_up_with_problems_first(top):
    out = top(many()).out
    assert out.startswith("31 nodes: 31 single-numa-node\nProblems: 1 stale\n")
    assert max(map(len, out.splitlines())) <= 80
    assert listed(out)[:3] == ["silent", "n08", "n07"]
    assert len(listed(out)) == 20
    assert "11 more" in out


@pytest.mark.parametrize(
    ("order", "first"), [("name", "n00"), ("largest", "n16"), ("stranded", "n08"), ("cpu", "n00"), ("memory", "n00")]
)
def test_sorting(top, order, first):
    assert listed(top(many(), "--sort-by", order, "--limit", 1).out) == [first]
    assert top(many(), "--sort-by", order, "-o", "json").json[0]["node"] == first


def test_a_device_on_two_zones_counts_once_in_the_totals(top):
    zones = [zone(f"node-{id}", {"a.com/wide": (1, 2)}) for id in (0, 1)]
    items = [topology(f"n{index}", zones, attributes={"deviceGroups": "a.com/wide@0-1=2/2/1"}) for index in range(11)]
    assert top(items).out.splitlines()[3].split()[2:] == ["11", "22", "0"]


def test_limits(top):
    assert len(listed(top(many(), "--limit", 0).out)) == len(top(many(), "-o", "json").json) == 31
    assert top(many(), "-o", "wide").out.count("largest pod") == 31
    assert top(many(), "n01", "-o", "table", "n02").out.count("largest pod") == 2


def test_selecting_by_the_nodes_labels(top):
    items = [*many(), node("n03", pool="gpu")]
    assert [each["node"] for each in top(items, "-l", "pool=gpu", "-o", "json").json] == ["n03"]
    assert [each["node"] for each in top(items, "-l", "nrt-operator.io/problem", "-ojson").json] == ["silent"]
    assert "save them too" in top(many(), "-l", "pool=gpu").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["m03"], "did you mean n03?"),
        (["--sort-by", "cpus"], "did you mean cpu?"),
        (["--limit", "-1"], "must be a whole number"),
        (["--watch"], "not a file"),
        (["-l", "a in b"], "is not a label selector"),
    ],
)
def test_mistakes(top, flags, words):
    result = top(many(), *flags)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


@pytest.mark.parametrize("style", ["table", "wide", "json", "yaml"])
@pytest.mark.parametrize("count", [1, 11])
def test_names_cannot_reach_the_terminal(top, style, count):
    zones = [
        zone(HOSTILE, {HOSTILE: (1, 2)}, HOSTILE),
        zone(f"{HOSTILE}2", {}, HOSTILE, {"cpuset": HOSTILE}, parent=HOSTILE),
    ]
    metadata = {"labels": {"nrt-operator.io/problem": HOSTILE}, "annotations": {"nrt-operator.io/reasons": HOSTILE}}
    devices = [zone("node-0", {"cpu": (1, 2), f"a/{HOSTILE}": (1, 2)})]
    items = [
        topology(f"{HOSTILE}{i}", zones, HOSTILE, {"topologyManagerScope": HOSTILE}, **metadata) for i in range(count)
    ]
    result = top([*items, topology("devices", devices)], "-o", style)
    assert "[red]x" in result.out
    assert is_inert(result.out + result.err)


def test_colour_is_for_terminals(top, monkeypatch):
    items = [topology("n1", cpu_zones(0, 10))]
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" not in top(items).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b[31m████████\x1b[0m" in top(items).out
    assert "\x1b" not in top(items, "-o", "json").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in top(items).out


def test_a_numa_zone_without_resources_says_so(top):
    assert "  node-1       no resources" in top([topology("n1", [*cpu_zones(6), zone("node-1", {})])]).out.splitlines()
