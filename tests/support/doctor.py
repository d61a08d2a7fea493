"""Objects to give `doctor`, and ways to read its findings."""

from nrt_operator.model.pod import PodName
from nrt_operator.nrt.fingerprint import fingerprint
from tests.support.commands import cpu_zones, topology

OURS = {"managedFields": [{"manager": "nrt-operator", "fieldsV1": {"f:zones": {}}}]}
NOON = "2026-01-01T12:00:00Z"


def problems(result):
    found = {each["check"]: each for each in result.json if each["level"] in ("warning", "error")}
    assert result.status == bool(found)
    assert all(each["mend"] for each in result.json if each["level"] != "ok")
    return found


def details(result):
    return {check: [each["detail"] for each in found["subjects"]] for check, found in problems(result).items()}


def lease(name="n1", renewed=NOON, holder="agent"):
    metadata = {"name": name, "labels": {"nrt-operator.io/lease": "agent"}}
    return {
        "kind": "Lease",
        "metadata": metadata,
        "spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 60},
    }


def signed(*pods, method="all", **metadata):
    taken = fingerprint(PodName(*name.split("/")) for name in pods)
    attributes = {"nodeTopologyPodsFingerprint": taken, "nodeTopologyPodsFingerprintMethod": method}
    return topology("n1", cpu_zones(4, 4), attributes=attributes, **metadata)
