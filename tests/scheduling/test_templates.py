import json

import pytest

from nrt_operator.accounting.dra.counting import with_devices
from nrt_operator.cli.main import main
from nrt_operator.inventory.templates import SavedCluster
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import ZoneResource
from nrt_operator.scheduling.templates.sanitise import sanitise
from sandbox import NIC, amounts, container, pod
from sandbox.made_up_nodes import made_up_node

GPU = names.DRA_PREFIX + "gpu.io"
DAEMON_SET = {"kind": "DaemonSet", "name": "set", "uid": "kept"}
OF_NODE = {"kind": "Node", "name": "busy", "uid": "old-node"}


def on_node(manifest, status=None, **metadata):
    metadata = manifest["metadata"] | {"namespace": "default", "uid": f"old-{manifest['metadata']['name']}", **metadata}
    status = {"phase": "Running", **(status or {})}
    return manifest | {"metadata": metadata, "spec": manifest["spec"] | {"nodeName": "busy"}, "status": status}


def claim(name, device, **metadata):
    result = {"request": "r", "driver": "gpu.io", "pool": "busy-pool", "device": device}
    selector = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "values": ["busy"]}]}]}
    status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": selector}}
    return {"kind": "ResourceClaim", "metadata": {"name": name, "uid": f"old-{name}", **metadata}, "status": status}


@pytest.fixture
def saved():
    pods = [
        on_node(pod("work", container(12))),
        on_node(
            pod("daemon", container(4, "2Gi", {NIC: 1}), init=[container(6, "9Gi")], resourceClaims=[{"name": "g"}]),
            {"resourceClaimStatuses": [{"name": "g", "resourceClaimName": "own"}]},
            ownerReferences=[DAEMON_SET],
        ),
        on_node(pod("static"), annotations={"kubernetes.io/config.mirror": "old-hash"}, ownerReferences=[OF_NODE]),
        on_node(pod("leaving"), ownerReferences=[DAEMON_SET], deletionTimestamp="2026-01-01T00:00:00Z"),
    ]
    in_use = ZoneResource(capacity=1, allocatable=1, available=0)
    topology = with_devices(made_up_node(*pods, name="busy"), {GPU: {0: in_use, 1: in_use}})
    topology = topology.model_copy(update={"attributes": topology.attributes | {names.FINGERPRINT: "old-print"}})
    totals = names.parse_pairs(made_up_node().attributes[names.NODE_FREE])
    node = {
        "kind": "Node",
        "metadata": {"name": "busy", "uid": "old-node", "labels": {"kubernetes.io/hostname": "busy", "pool": "a"}},
        "spec": {"unschedulable": True, "taints": [{"key": "node.kubernetes.io/unschedulable"}, {"key": "gpu"}]},
        "status": {"capacity": totals, "allocatable": totals | {NIC: "7"}},
    }
    devices = [{"name": f"g{zone}", "attributes": {"numaNode": {"int": zone}}} for zone in (0, 1)]
    gpus = {
        "kind": "ResourceSlice",
        "metadata": {"name": "gpus", "uid": "old-slice", "ownerReferences": [OF_NODE]},
        "spec": {"driver": "gpu.io", "nodeName": "busy", "pool": {"name": "busy-pool"}, "devices": devices},
    }
    owner = {"kind": "Pod", "name": "daemon", "uid": "old-daemon"}
    claims = [claim("own", "g1", ownerReferences=[owner]), claim("others", "g0")]
    return topology, {"Node": [node], "Pod": pods, "ResourceSlice": [gpus], "ResourceClaim": claims}


def test_only_what_every_node_runs_is_kept_and_it_is_placed_afresh(saved):
    topology, others = saved
    assert amounts(topology.to_wire("v1alpha2"), "cpu") == [0, 10]
    fresh, warnings = sanitise(SavedCluster(others).node_info(topology), "s")
    body = fresh.topology.to_wire("v1alpha2")
    assert ([each.name for each in fresh.pods], warnings) == (["static-s", "daemon-s"], ())
    # The init container keeps its CPUs, and gives its memory back.
    assert amounts(body, "cpu") == [7, 16]
    assert amounts(body, "memory") == [25 * 2**30, 29 * 2**30]
    assert (amounts(body, NIC), amounts(body, GPU)) == ([3, 4], [1, 0])
    assert names.parse_amounts(fresh.topology.attributes[names.NODE_FREE])[NIC] == 7
    assert fresh.details.node["spec"] == {"taints": [{"key": "gpu"}]}
    again = sanitise(fresh, "t").node
    assert again.topology.zones == fresh.topology.zones
    assert again.details.node["metadata"]["uid"] != fresh.details.node["metadata"]["uid"]


def run(tmp_path, capsys, items, *flags):
    (tmp_path / "saved.json").write_text(json.dumps(items))
    return main(["template", "busy", "-f", str(tmp_path / "saved.json"), "-o", "json", *flags]), *capsys.readouterr()


def test_nothing_of_the_old_identity_is_left(saved, tmp_path, capsys):
    topology, others = saved
    items = [topology.to_wire("v1alpha2"), *(body for bodies in others.values() for body in bodies)]
    status, out, _ = run(tmp_path, capsys, items, "--all")
    fresh, node, _, daemon, gpus, own = json.loads(out)["items"]
    assert status == 0
    assert not any(old in out for old in ("old-", '"busy"', '"busy-pool"'))
    assert fresh["metadata"] == {"name": node["metadata"]["name"]}
    assert gpus["metadata"]["ownerReferences"][0]["uid"] == node["metadata"]["uid"]
    assert own["metadata"]["ownerReferences"][0]["uid"] == daemon["metadata"]["uid"]
    assert own["metadata"]["name"] == daemon["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
    assert own["status"]["allocation"]["devices"]["results"][0]["pool"] == gpus["spec"]["pool"]["name"]


def test_an_object_alone_gives_an_empty_node_and_a_warning(saved, tmp_path, capsys):
    status, out, err = run(tmp_path, capsys, [saved[0].to_wire("v1alpha2")])
    assert (status, amounts(json.loads(out), "cpu")) == (0, [14, 16])
    assert "DaemonSets are not counted" in err


@pytest.mark.parametrize(
    ("kind", "part", "field"),
    [
        ("Node", {"spec": {"taints": [{"key": 3}]}}, "spec.taints[0].key"),
        ("ResourceClaim", {"status": {"allocation": [1]}}, "status.allocation"),
    ],
)
def test_a_malformed_saved_object_is_named(saved, tmp_path, capsys, kind, part, field):
    node = {"kind": kind, "metadata": {"name": "busy"}, **part}
    status, _, err = run(tmp_path, capsys, [saved[0].to_wire("v1alpha2"), node])
    assert status == 2
    assert f"a saved {kind}: {field}" in err


@pytest.mark.parametrize("resource", [NIC, "cpu", "memory"])
def test_a_negative_amount_in_a_saved_pod_is_named(saved, tmp_path, capsys, resource):
    daemon = on_node(pod("d", container(extra={resource: -1})), ownerReferences=[DAEMON_SET])
    status, _, err = run(tmp_path, capsys, [saved[0].to_wire("v1alpha2"), daemon])
    assert status == 0
    assert f"Pod default/d: spec.containers[0].resources.limits.{resource}: must not be negative" in err


def test_a_claims_owner_is_known_by_its_uid(saved):
    topology, others = saved
    del others["ResourceClaim"][0]["metadata"]["ownerReferences"][0]["name"]
    (own,) = sanitise(SavedCluster(others).node_info(topology), "s").node.pods[1].details.claims
    assert own["metadata"]["ownerReferences"][0]["name"] == "daemon-s"


@pytest.mark.parametrize(("value", "cpus"), [("true", [2, 16]), ("false", [14, 16])])
def test_the_autoscalers_annotation_makes_a_daemon(value, cpus):
    daemon = on_node(pod("d", container(12)), annotations={"cluster-autoscaler.kubernetes.io/daemonset-pod": value})
    fresh = sanitise(SavedCluster({"Pod": [daemon]}).node_info(made_up_node(name="busy")), "s").node
    assert amounts(fresh.topology.to_wire("v1alpha2"), "cpu") == cpus
