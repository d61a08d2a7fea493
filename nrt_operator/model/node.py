"""What the product needs of a Node object."""

from pydantic import AliasPath, Field

from nrt_operator.model.schema import Json, Quantity, Value
from nrt_operator.model.versions import minor_version


class Address(Value):
    type: str
    address: str


class Node(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    uid: str = Field("", validation_alias=AliasPath("metadata", "uid"))
    labels: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "labels"))
    annotations: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "annotations"))
    capacity: dict[str, Quantity] = Field({}, validation_alias=AliasPath("status", "capacity"))
    allocatable: dict[str, Quantity] = Field({}, validation_alias=AliasPath("status", "allocatable"))
    addresses: tuple[Address, ...] = Field((), validation_alias=AliasPath("status", "addresses"))
    kubelet_port: int = Field(0, validation_alias=AliasPath("status", "daemonEndpoints", "kubeletEndpoint", "Port"))
    kubelet_version: str = Field("", validation_alias=AliasPath("status", "nodeInfo", "kubeletVersion"))

    @property
    def kubelet_minor(self) -> int | None:
        return minor_version(self.kubelet_version)

    @property
    def owner_reference(self) -> Json:
        return {"apiVersion": "v1", "kind": "Node", "name": self.name, "uid": self.uid}
