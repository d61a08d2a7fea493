"""The parts of ResourceSlices and ResourceClaims (`resource.k8s.io/v1`) that decide what is free."""

from typing import Any, NamedTuple

from pydantic import AliasPath, Field

from nrt_operator.model.quantity import Amount
from nrt_operator.model.schema import Quantity, Value


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class ClaimName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Counter(Value):
    value: Quantity


class Capacity(Counter):
    valid_values: tuple[Quantity, ...] = Field((), validation_alias=AliasPath("requestPolicy", "validValues"))
    minimum: Quantity = Field(0, validation_alias=AliasPath("requestPolicy", "validRange", "min"))

    @property
    def smallest_share(self) -> Amount:
        return min(self.valid_values, default=self.minimum)


class CounterSet(Value):
    name: str
    counters: dict[str, Counter] = {}


class CounterUse(Value):
    counter_set: str
    counters: dict[str, Counter] = {}


class Taint(Value):
    effect: str


class Device(Value):
    name: str
    attributes: dict[str, Any] = {}
    """Unchecked, so that a malformed one does not cost the whole slice."""
    capacity: dict[str, Capacity] = {}
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[CounterUse, ...] = ()
    taints: tuple[Taint, ...] = ()

    @property
    def tainted(self) -> bool:
        return any(taint.effect in ("NoSchedule", "NoExecute") for taint in self.taints)


class Slice(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    driver: str = Field(validation_alias=AliasPath("spec", "driver"))
    pool: str = Field(validation_alias=AliasPath("spec", "pool", "name"))
    generation: int = Field(0, validation_alias=AliasPath("spec", "pool", "generation"))
    devices: tuple[Device, ...] = Field((), validation_alias=AliasPath("spec", "devices"))
    shared_counters: tuple[CounterSet, ...] = Field((), validation_alias=AliasPath("spec", "sharedCounters"))


class Allocation(Value):
    """One device, or one share of it, given to one request."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    share_id: str | None = Field(None, alias="shareID")
    consumed_capacity: dict[str, Quantity] = {}

    @property
    def device_id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class Consumer(Value):
    uid: str


class Claim(Value):
    allocations: tuple[Allocation, ...] = Field(
        (), validation_alias=AliasPath("status", "allocation", "devices", "results")
    )
    reserved_for: tuple[Consumer, ...] = Field((), validation_alias=AliasPath("status", "reservedFor"))


def qualified(name: str, driver: str) -> str:
    """An attribute's or a capacity's name. A bare one belongs to its driver's domain."""
    return name if "/" in name else f"{driver}/{name}"
