"""Which claims a pod names, and which of their devices each of its containers gets."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nrt_operator.accounting.dra.objects import Claim, ClaimName, DeviceId
from nrt_operator.model.pod import Container, Pod
from nrt_operator.nrt import names


class HeldDevice(NamedTuple):
    id: DeviceId
    zone: int | None

    @property
    def resource(self) -> str:
        return names.DRA_PREFIX + self.id.driver


def claims_of(pod: Pod) -> set[ClaimName]:
    """Those that hold devices for it: none once it has finished."""
    extended = [pod.extended_claim.resource_claim_name] if pod.extended_claim else []
    return set() if pod.finished else {ClaimName(pod.namespace, name) for name in (*_by_alias(pod).values(), *extended)}


def container_devices(
    pod: Pod, claims: Mapping[ClaimName, Claim], zones: Mapping[DeviceId, int]
) -> dict[str, list[HeldDevice]]:
    """By container, for those that hold any. `zones` comes from `counting.device_zones`."""
    held = {}
    for container in () if pod.finished else (*pod.init_containers, *pod.containers):
        ids = {
            allocation.device_id
            for name, request in _uses(pod, container)
            for allocation in claims.get(ClaimName(pod.namespace, name), Claim()).allocations
            # A request with alternatives is allocated as `request/alternative`.
            if not allocation.admin_access and request in (None, allocation.request.partition("/")[0])
        }
        if ids:
            held[container.name] = [HeldDevice(device, zones.get(device)) for device in sorted(ids)]
    return held


def _by_alias(pod: Pod) -> dict[str, str]:
    entries = (*pod.claims, *pod.claim_statuses)
    return {entry.name: entry.resource_claim_name for entry in entries if entry.resource_claim_name}


def _uses(pod: Pod, container: Container) -> Iterator[tuple[str, str | None]]:
    """Each claim's name, with the one request that the container takes from it, or None for all."""
    claims = _by_alias(pod)
    yield from ((claims[use.name], use.request or None) for use in container.resources.claims if use.name in claims)
    if extended := pod.extended_claim:
        mine = (mapping for mapping in extended.request_mappings if mapping.container_name == container.name)
        yield from ((extended.resource_claim_name, mapping.request_name) for mapping in mine)
