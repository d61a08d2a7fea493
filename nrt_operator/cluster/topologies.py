"""Writes a node's object in place, whoever made it."""

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import Kind
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names

_CONTENT = ("topologyPolicies", "attributes", "zones")
# Left in place, these would outlive the figures that they describe.
_MANAGED_ANNOTATIONS = (names.ATTRIBUTES_ANNOTATION, names.FINGERPRINT_ANNOTATION)


def changes(live: Json, wanted: Json) -> Json:
    """The merge patch from the live object to the wanted one; empty if they agree. Others' labels and annotations stay.

    A merge patch replaces lists whole, so unlike an apply it also removes an earlier publisher's owner reference.
    """
    patch = {field: wanted[field] for field in _CONTENT if field in wanted and live.get(field) != wanted[field]}
    metadata: Json = {}
    if live["metadata"].get("ownerReferences") != wanted["metadata"]["ownerReferences"]:
        metadata["ownerReferences"] = wanted["metadata"]["ownerReferences"]
    annotations = dict.fromkeys(_our_annotations(live)) | wanted["metadata"].get("annotations", {})
    present = live["metadata"].get("annotations", {})
    if differing := {key: value for key, value in annotations.items() if present.get(key) != value}:
        metadata["annotations"] = differing
    return patch | {"metadata": metadata} if metadata else patch


def _our_annotations(live: Json) -> list[str]:
    """The keys of the annotations that the agent owns, including those of an integration that is now off."""
    ours = (entry for entry in live["metadata"].get("managedFields", ()) if entry.get("manager") == names.AGENT_MANAGER)
    fields = (entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", ()) for entry in ours)
    return [*_MANAGED_ANNOTATIONS, *(key.removeprefix("f:") for keys in fields for key in keys if key != ".")]


def field_managers(live: Json, wanted: Json) -> list[Json]:
    """The `managedFields` under which a write leaves the zones recorded as the agent's.

    The API server compares the object in the version of each entry. v1alpha1 cannot hold `attributes`, and on that
    failure the server drops all entries for good, so an entry of that version moves to ours. Nor does the server pass
    on a field that a write leaves as it is.
    """
    version = wanted["apiVersion"]
    ours = {"manager": names.AGENT_MANAGER, "operation": "Update", "apiVersion": version, "fieldsType": "FieldsV1"}
    entries = []
    for entry in live["metadata"].get("managedFields", ()):
        moved = entry | {"apiVersion": version} if "attributes" in wanted else entry
        fields = {key: value for key, value in entry.get("fieldsV1", {}).items() if key != "f:zones"}
        entries.append(moved | {"fieldsV1": fields})
    if not any(ours.items() <= entry.items() for entry in entries):
        entries.append(ours | {"fieldsV1": {}})
    for entry in entries:
        if ours.items() <= entry.items():
            entry["fieldsV1"]["f:zones"] = {}
    return [entry for entry in entries if entry["fieldsV1"]]


async def write_topology(cluster: Cluster, kind: Kind, live: Json | None, wanted: Json) -> Json:
    if live is None:
        return await cluster.create(kind.path(), wanted)
    patch = changes(live, wanted)
    metadata = patch.get("metadata", {}) | {"resourceVersion": live["metadata"]["resourceVersion"]}
    if (managers := field_managers(live, wanted)) != live["metadata"].get("managedFields"):
        metadata["managedFields"] = managers
    return await cluster.patch(kind.path(live["metadata"]["name"]), patch | {"metadata": metadata})
