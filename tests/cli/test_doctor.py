import json

import pytest
import yaml

from nrt_operator.diagnosis.node_facts import NodeFacts
from nrt_operator.diagnosis.start_up.decoding import HEADER
from nrt_operator.inventory import agent_flags
from nrt_operator.inventory.bundle import save_bundle
from nrt_operator.inventory.facts import node as doctor_node
from nrt_operator.inventory.reporter import SILENT
from nrt_operator.kubelet.process import KubeletFlags
from nrt_operator.nrt.topology import Topology
from nrt_operator.settings.agent import AgentSettings
from sandbox import Hardware, container
from tests.support.captured import CAPTURES, state_bytes
from tests.support.commands import HOSTILE, cpu_zones, is_inert, node, run_command, running, saved, topology, zone
from tests.support.doctor import NOON, OURS, details, lease, problems, signed


def scheduler(**arguments):
    profile = {
        "pluginConfig": [{"name": "NodeResourceTopologyMatch", "args": {"cacheResyncPeriodSeconds": 5} | arguments}]
    }
    settings = {
        "kind": "ConfigMap",
        "metadata": {"namespace": "sys", "name": "numa"},
        "data": {"a.yaml": yaml.safe_dump({"profiles": [profile]})},
    }
    program = container(
        command=["/bin/kube-scheduler", "--config", "/etc/k/a.yaml"],
        volumeMounts=[{"name": "v", "mountPath": "/etc/k"}],
    )
    body = running("sys/scheduler", program, volumes=[{"name": "v", "configMap": {"name": "numa"}}])
    body["spec"]["nodeName"] = "control"
    body["status"]["containerStatuses"] = [{"name": "app0", "state": {"running": {"startedAt": NOON}}}]
    return body, settings


@pytest.fixture
def doctor(capsys, tmp_path):
    return lambda *items, style="json": run_command(capsys, "doctor", "-f", saved(tmp_path, *items), "-o", style)


def test_a_healthy_cluster(doctor):
    old = signed("a/web", creationTimestamp="2026-01-01T11:00:00Z", **OURS)
    result = doctor(
        old, node("n1"), running("a/web"), lease(), *scheduler(), {"kind": "Event", "metadata": {"name": "e"}}
    )
    assert [each["check"] for each in result.json if each["level"] != "ok"] == ["alignment", "not-checked"]
    assert result.status == 0


def test_what_the_files_lack_is_said(doctor):
    result = doctor(signed("a/web"))
    assert (problems(result), [each["level"] for each in result.json if each["check"] == "access"]) == (
        {},
        ["note"] * 2,
    )


@pytest.mark.parametrize("check", ["stale", "publishers", "rejections", "scheduler", "fingerprints", "capacity"])
def test_a_check_is_not_ok_without_all_that_it_needs(doctor, check):
    result = doctor(signed(**OURS), node("n2"), scheduler()[0])
    assert {each["level"] for each in result.json if each["check"] == check} == {"note"}


def test_nodes_without_objects_and_objects_without_nodes(doctor):
    found = [each for each in doctor(signed(), node("n2")).json if each["check"] == "coverage"]
    assert [each["subjects"][0]["name"] for each in found] == ["n2", "n1"]


@pytest.mark.parametrize(
    ("items", "detail"),
    [
        ([signed(labels={"nrt-operator.io/problem": "stale"})], "flagged by the controller"),
        ([signed(**OURS), lease(holder=None)], "its agent has stopped"),
        (
            [signed(**OURS), lease(renewed="2026-01-01T11:50:00Z"), lease("n2")],
            "its agent last renewed the Lease 10m ago",
        ),
    ],
)
def test_stale_objects(doctor, items, detail):
    found = details(doctor(*items, running("a/uncounted")))
    assert (found.keys(), found["stale"][0].startswith(detail)) == ({"stale"}, True)


def test_a_second_publisher(doctor):
    theirs = signed(managedFields=[{"manager": "nfd-topology-updater", "fieldsV1": {"f:zones": {}}}])
    assert details(doctor(theirs, lease())) == {
        "publishers": ["our agent runs, but nfd-topology-updater wrote the zones last"]
    }
    assert details(doctor(theirs, lease(holder=None))) == {}, "a finished handover"
    rte = running("a/rte", container(command=["/bin/resource-topology-exporter"]))
    assert details(doctor(signed("a/rte", **OURS), lease(), rte)) == {
        "publishers": ["the pod a/rte runs beside our agent"]
    }


def test_zones_that_offer_too_much(doctor):
    resources = {
        "cpu": (1, 16),
        "a.com/gpu": (2, 2),
        "dra.nrt-operator.io/a": (1, 1),
        "kubernetes.io/batch-cpu": (1, 1),
    }
    zones = [zone(f"node-{id}", resources) for id in (0, 1)]
    small = node("n1", {"cpu": "24", "a.com/gpu": "2"})
    assert details(doctor(topology("n1", zones), small)) == {"capacity": ["cpu 32 in zones, 24 on the Node"]}
    ours = topology("n1", zones, attributes={"exclusiveDevices": "true"})
    assert details(doctor(ours, small))["capacity"][0].endswith("a.com/gpu 4 in zones, 2 on the Node")


def test_a_scheduler_whose_container_has_a_number_for_a_name(doctor):
    body, settings = scheduler()
    body["spec"]["containers"][0]["name"] = body["status"]["containerStatuses"][0]["name"] = 5
    assert "scheduler" in problems(doctor(signed(creationTimestamp="2026-01-01T12:00:01Z"), body, settings))


def test_an_object_newer_than_the_scheduler_matters_only_with_its_cache(doctor):
    new = signed(creationTimestamp="2026-01-01T12:00:01Z")
    assert "delete pod scheduler" in problems(doctor(new, *scheduler()))["scheduler"]["mend"]
    assert not problems(doctor(new, *scheduler(cacheResyncPeriodSeconds=0)))
    assert not problems(doctor(new, *scheduler(discardReservedNodes=True)))
    assert "not visible" in doctor(new, scheduler()[0]).out


@pytest.mark.parametrize(
    ("published", "arguments", "cause"),
    [
        (signed("a/web", "a/job", "a/shared"), {}, None),
        (signed("a/web", "a/shared"), {"cache": {"informerMode": "Shared"}}, None),
        (signed("a/web", "a/job", method="with-exclusive-resources"), {}, None),
        (signed("a/web", "a/shared"), {}, "finished pods such as a/job"),
        (signed("a/web", "a/job", "a/shared"), {"cache": {"informerMode": "Shared"}}, "informerMode Shared"),
        (signed("a/web", "a/job", "a/shared"), {"cache": {"resyncMethod": "OnlyExclusiveResources"}}, "resyncMethod"),
        (signed("a/web", "a/job", "a/shared", "/a pod is not yet counted"), {}, "awaits the kubelet's admission"),
        (signed("a/other"), {}, "not that of the node's present pods"),
        (topology("n1", cpu_zones(4)), {}, "has no fingerprint"),
    ],
)
def test_fingerprints(doctor, published, arguments, cause):
    pods = running("a/web"), running("a/job", phase="Succeeded"), running("a/shared", container(guaranteed=False))
    found = details(doctor(published, *pods, running("a/new", phase="Pending"), *scheduler(**arguments)))
    assert cause in found["fingerprints"][0] if cause else not found


def test_only_recent_rejections_count(doctor):
    def rejected(name, at):
        return running(name) | {"status": {"phase": "Failed", "reason": "SMTAlignmentError", "startTime": at}}

    pods = rejected("a/new", "2026-01-01T11:55:00Z"), rejected("a/old", "2026-01-01T10:00:00Z")
    assert details(doctor(signed("a/new", "a/old"), lease(), *pods)) == {
        "rejections": ["SMTAlignmentError on n1, 5m ago"]
    }


@pytest.mark.parametrize(
    ("reason", "cause", "is_topology"),
    [
        ("UnexpectedAdmissionError", "Allocate failed due to no healthy devices present", False),
        ("UnexpectedAdmissionError", "Allocate failed due to [memorymanager] failed to find NUMA nodes", True),
        ("NodeAffinity", "Predicate NodeAffinity failed", False),
    ],
)
def test_an_old_pod_rejected_after_a_reboot_has_the_kubelets_cause(doctor, reason, cause, is_topology):
    status = {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {cause}"}
    body = running("a/db") | {"status": status | {"startTime": "2025-01-01T00:00:00Z"}}
    body["metadata"]["managedFields"] = [{"manager": "kubelet", "subresource": "status", "time": NOON}]
    found = problems(doctor(signed("a/db"), lease(), body))["rejections"]
    assert (cause in found["subjects"][0]["detail"], "drain it" in found["mend"]) == (True, is_topology)
    assert "topology-aware" not in found["mend"]


def test_kai_and_memory_that_is_listed_but_not_pinned(doctor):
    def shard(pool="", **arguments):
        spec = {"partitionLabelValue": pool, "plugins": {"numa": {"enabled": True, "arguments": arguments}}}
        return {"kind": "SchedulingShard", "metadata": {"name": "default"}, "spec": spec}

    def unpinned(policy="restricted"):
        return topology("n1", cpu_zones(4, 4), policy, {"exclusiveMemory": "false"}), node("n1")

    assert 'ignoreList: "memory,a.com/x"' in problems(doctor(*unpinned(), shard(ignoreList="a.com/x")))["kai"]["mend"]
    assert not problems(doctor(*unpinned(), shard(ignoreList="cpu, memory")))
    assert not problems(doctor(*unpinned(), shard("other")))
    assert not problems(doctor(*unpinned("best-effort"), shard()))
    assert "reconstructAvailable" in doctor(signed(), shard()).out
    assert "reconstructAvailable" not in doctor(signed(), shard(reconstructAvailable="false")).out


@pytest.mark.parametrize("style", ["table", "wide", "json", "yaml"])
def test_names_cannot_reach_the_terminal(doctor, style):
    zones = [zone(HOSTILE, {HOSTILE: (3, 2)})]
    result = doctor(
        topology(HOSTILE, zones, HOSTILE),
        node(f"{HOSTILE}2"),
        {"kind": "Pod", "metadata": {"name": HOSTILE}},
        style=style,
    )
    assert (result.status, "[red]x" in result.out, is_inert(result.out + result.err)) == (1, True, True)


def test_long_lists_are_cut_in_the_table(doctor):
    items = [signed(), *(node(f"n{index}") for index in range(1, 9))]
    assert "and 2 more" in doctor(*items, style="table").out
    assert "n8" in doctor(*items, style="wide").out


@pytest.fixture
def on_node(capsys, tmp_path, monkeypatch):
    """A node whose kubelet is down, unless its flags are given."""
    Hardware().write(tmp_path)
    root = tmp_path / "kubelet"
    (root / "device-plugins").mkdir(parents=True)
    (root / "cpu_manager_state").write_bytes(state_bytes("idle", "cpu_manager_state"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)

    def run(*words, flags=None, **config):
        (root / "config.yaml").write_text(yaml.safe_dump(HEADER | CAPTURES["idle"]["config"] | config))
        running = (
            [KubeletFlags.parse([f"--root-dir={root}", "--config", f"{root}/config.yaml", *flags])] if flags else []
        )
        monkeypatch.setattr(doctor_node, "running_kubelets", lambda: running)
        return run_command(
            capsys, "doctor", "--sysfs-root", tmp_path / "sys", "--kubelet-dir", root, "-o", "json", *words
        )

    return run


@pytest.mark.parametrize(
    ("config", "check", "words"),
    [
        ({}, "socket", "there is no kubelet socket"),
        ({"cpuManagerPolicy": "Static"}, "settings", "case matters"),
        ({"memoryManagerPolicy": "static"}, "settings", "case matters"),
        ({"memoryManagerPolicy": "None"}, "managers", "memory manager is off"),
        ({"topologyManagerPolicy": "none"}, "managers", "topology manager is off"),
        ({"cpuManagerPolicy": "none"}, "state-files", "written under the policy static"),
        ({"kubeReserved": {"memory": "1Gi"}}, "reservations", "add up to 2Gi"),
        ({"reservedMemory": [{"numaNode": 5, "limits": {"memory": "1Gi"}}]}, "reservations", "NUMA node 5"),
        ({"reservedSystemCPUs": ""}, "reservations", "no reserved CPU"),
        ({"reservedSystemCPUs": "0,40"}, "reservations", "names 40"),
        ({"flags": ["--kube-reserved=cpu=1", "--kube-reserved", "memory=2Gi"]}, "reservations", "add up to 3Gi"),
        ({"flags": ["--cpu-manager-policy=Static"]}, "settings", "the kubelet's flags"),
        ({"flags": ["--kube-reserved-cgroup", "/runtime"]}, "settings", "combined with kubeReservedCgroup"),
        ({"flags": ["--enforce-node-allocatable=none", "--enforce-node-allocatable=pods"]}, "settings", "none beside"),
        ({"flags": ["--max-pods=-1"]}, "settings", "maxPods"),
        ({"flags": ["--pods-per-core=-1"]}, "settings", "podsPerCore"),
    ],
)
def test_a_nodes_settings(on_node, config, check, words):
    found = problems(on_node(**config))
    assert words in f"{found[check]['message']} {found[check]['mend']}"


def test_the_kubelets_flags_override_its_file(on_node):
    flags = [
        "--reserved-memory=0:memory=1Gi;1:memory=1Gi",
        "--eviction-hard=nodefs.available<5%,memory.available<1124Mi",
    ]
    assert problems(on_node(flags=flags)).keys() == {"socket"}


def test_drop_ins_count_only_with_the_kubelets_flag(on_node, tmp_path):
    (drop_ins := tmp_path / "kubelet/config.yaml.d").mkdir()
    (drop_ins / "a.conf").write_text(yaml.safe_dump(HEADER | CAPTURES["idle"]["config"] | {"reservedSystemCPUs": "99"}))
    found = problems(on_node(flags=["--v=2"]))
    assert (found.keys(), "without --config-dir" in found["settings"]["message"]) == ({"socket", "settings"}, True)
    assert problems(on_node(flags=[f"--config-dir={drop_ins}"])).keys() == {"socket", "reservations"}


def test_in_an_agents_pod_the_agents_flags_apply(on_node, tmp_path, monkeypatch):
    words = "/venv/bin/python", "/venv/bin/nrt-operator", "agent", "--dra", "--kubelet-config=/etc/k0s.yaml"
    (tmp_path / "cmdline").write_text("".join(f"{word}\0" for word in words))
    monkeypatch.setattr(agent_flags, "FIRST_PROCESS", tmp_path / "cmdline")
    assert "cannot read /etc/k0s.yaml" in problems(on_node())["settings"]["message"]
    assert "settings" not in problems(on_node("--kubelet-config", tmp_path / "kubelet/config.yaml"))


@pytest.mark.parametrize("fields", [None, "text", [1], [{"manager": "a", "fieldsV1": 0}]])
def test_malformed_managed_fields_name_no_writer(doctor, fields):
    assert not problems(doctor(signed(managedFields=fields), lease()))


def test_a_damaged_state_file_and_a_missing_sysfs(on_node, tmp_path):
    (tmp_path / "kubelet/cpu_manager_state").write_text("{")
    found = problems(on_node("--sysfs-root", tmp_path / "absent"))
    assert found.keys() == {"sysfs", "socket", "state-files"}


def test_a_bundle_replays_a_real_machine(on_node, machine, capsys, tmp_path):
    on_node("--sysfs-root", machine.sysfs, "--bundle", tmp_path / "bundle.json", "--node-name", "far")
    flags = "--socket-zones", "--cache-zones"
    here = run_command(
        capsys, "snapshot", "--sysfs-root", machine.sysfs, "--kubelet-dir", tmp_path, "--node-name", "far", *flags
    )
    assert run_command(capsys, "snapshot", "--bundle", tmp_path / "bundle.json", *flags).out == here.out != ""


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "showing the hardware alone"),
        ({"format": "nrt-operator.io/bundle/v2"}, "format: should be"),
        ({"sysfs": {"../../escaped": "x"}}, "none of the sysfs files"),
        ({"sysfs": {}}, "lists no CPUs"),
        ({"sysfs": {"devices/system/cpu/online": "x"}}, "is not a CPU list"),
        ({"kubelet": {}}, "kubelet.config: is missing"),
    ],
)
def test_a_changed_bundle(on_node, capsys, tmp_path, change, words):
    path = tmp_path / "bundle.json"
    on_node("--bundle", path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    result = run_command(capsys, "snapshot", "--bundle", path)
    assert (result.status, words in result.err) == (2 if change else 0, True)


@pytest.mark.usefixtures("on_node")
@pytest.mark.parametrize(("flags", "is_saved"), [([], False), (["n1"], False), (["--source", "node"], True)])
def test_a_workstation_is_bundled_only_on_request(capsys, monkeypatch, tmp_path, flags, is_saved):
    paths = {"kubelet_dir": tmp_path / "absent", "sysfs_root": tmp_path / "sys"}
    defaults = AgentSettings.model_construct(set(), **dict(AgentSettings.load(paths, {})))
    monkeypatch.setattr("nrt_operator.cli.doctor.node_settings", lambda _: defaults)
    monkeypatch.setattr(doctor_node, "running_kubelets", list)
    result = run_command(capsys, "doctor", *flags, "--bundle", tmp_path / "b.json")
    assert ((tmp_path / "b.json").exists(), "run `kubectl exec" in result.err) == (is_saved, not is_saved)
    assert "--source cluster" not in result.err


@pytest.mark.parametrize(("writer", "trusted"), [("nrt-operator", True), ("rte", False)])
def test_a_bundle_keeps_who_wrote_the_zones(tmp_path, writer, trusted):
    writes = [{"manager": writer, "time": NOON, "fieldsV1": {"f:zones": {}, "f:metadata": {"f:private": {}}}}]
    body = topology("n1", cpu_zones(4), attributes={"freeCpus": "0-3"}, managedFields=writes, labels={"private": "x"})
    settings = AgentSettings.load({"sysfs_root": tmp_path}, {})
    save_bundle(str(tmp_path / "b.json"), settings, NodeFacts(published=body), [], SILENT)
    published = json.loads((tmp_path / "b.json").read_text())["published"]
    assert ("freeCpus" in Topology.from_wire(published, "bundle").attributes) == trusted
    assert "private" not in str(published)
