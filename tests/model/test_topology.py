"""Which attributes a reader believes."""

import pytest

from nrt_operator.model.topology import Topology, Zone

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
