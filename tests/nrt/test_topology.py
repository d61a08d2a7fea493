"""Which attributes a reader believes."""

import pytest

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, Zone
from nrt_operator.settings.agent import AgentSettings
from tests.support.captured import CAPTURES, captured_inputs

SHARED = {
    "topologyManagerPolicy": "single-numa-node",
    "topologyManagerScope": "pod",
    "nodeTopologyPodsFingerprint": "pfp0v001ef46db3751d8e999",
    "nodeTopologyPodsFingerprintMethod": "all",
    "example.com/unknown": "1",
}
PLACEMENT = {"topology.node.k8s.io/numaplacement-metadata": "x"}
OURS = SHARED | PLACEMENT | {"nodeFree": "cpu=1", "freeCpus": "3", "exclusiveCpus": "true", "deviceGroups": "x"}


def read(attributes, manager, version="v1alpha2", **zone_attributes):
    zones = (Zone(name="node-0", attributes=zone_attributes),)
    body = Topology(name="n1", attributes=attributes, zones=zones).to_wire(version)
    if manager:
        body["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:zones": {}}}]
    return Topology.from_wire(body, "").attributes


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
@pytest.mark.parametrize(("manager", "kept"), [("nfd-topology-updater", SHARED), ("nrt-operator", OURS), (None, OURS)])
def test_our_attributes_lapse_when_another_manager_writes_the_zones(manager, kept, version):
    assert read(OURS, manager, version) == kept


def test_koord_managers_additions_to_our_zones_end_nothing():
    assert read(OURS, "koord-manager", publisher="nrt-operator") == OURS


def test_another_publishers_own_placement_stays():
    assert read(SHARED | PLACEMENT, "resource-topology-exporter") == SHARED | PLACEMENT


@pytest.mark.parametrize("capture", CAPTURES)
def test_none_of_our_own_attributes_outlives_another_publishers_takeover(capture):
    inputs = captured_inputs(capture)
    body = draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1")).to_wire("v1alpha2")
    body["attributes"].append({"name": names.UNLOCATED_DEVICES, "value": "example.com/gpu=1"})
    body["metadata"]["managedFields"] = [{"manager": "nfd-topology-updater", "fieldsV1": {"f:zones": {}}}]
    shared = {names.POLICY, names.SCOPE, names.MAX_NUMA_NODES, names.FINGERPRINT, names.FINGERPRINT_METHOD}
    assert Topology.from_wire(body, "n1").attributes.keys() <= shared
