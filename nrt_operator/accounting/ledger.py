"""Who holds which id on a node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nrt_operator.accounting.cpus import CpuPool, cpu_pool
from nrt_operator.accounting.devices import DevicePool, device_pools
from nrt_operator.accounting.holders import Holder, find_holders
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.memory import ZoneMemory, zone_memory
from nrt_operator.model.kubelet import DeviceZones


@dataclass(frozen=True)
class Ledger:
    holders: Sequence[Holder]
    cpus: CpuPool
    memory: Mapping[int, ZoneMemory]
    devices: Mapping[str, DevicePool]

    @property
    def device_zones(self) -> DeviceZones:
        return {resource: pool.zones for resource, pool in self.devices.items()}


def build_ledger(inputs: Inputs) -> Ledger:
    holders = [holder for holder in find_holders(inputs.kubelet, inputs.pods) if holder.pod not in inputs.ended]
    return Ledger(
        holders,
        cpu_pool(inputs.machine, inputs.kubelet, holders),
        zone_memory(inputs.machine, inputs.kubelet, holders),
        device_pools(inputs, holders),
    )
