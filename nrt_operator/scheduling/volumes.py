"""A PersistentVolume, as far as it confines its pod to some nodes."""

from typing import NamedTuple

from pydantic_core import to_json

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.scheduling.node_selection import NodeSelection, volume_selection


class Volume(NamedTuple):
    """One that a claim uses."""

    claim: str
    """As `namespace/name`."""
    node_affinity: bytes | None
    """As JSON, which is small. Few are ever needed."""

    @property
    def selection(self) -> NodeSelection | None:
        """The nodes that can use it, or None for all."""
        return volume_selection(self.node_affinity) if self.node_affinity else None


def claimed_volume(body: Json) -> Volume | None:
    """None if no claim uses it."""
    try:
        claim, required = body["spec"].get("claimRef"), (body["spec"].get("nodeAffinity") or {}).get("required")
        if not claim or (body.get("status") or {}).get("phase") in ("Released", "Failed"):
            return None
        return Volume(f"{claim.get('namespace')}/{claim.get('name')}", to_json(required) if required else None)
    except (LookupError, AttributeError):
        raise InputError(
            f"PersistentVolume {metadata_of(body).get('name')} is not as the API server gives it"
        ) from None
