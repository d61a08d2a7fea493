"""Reads slices and claims from the API server."""

import asyncio
from collections.abc import Collection
from functools import partial
from pathlib import Path

from nrt_operator.accounting.dra.counting import device_zones
from nrt_operator.accounting.dra.locations import LocatedSlice, locate_slice
from nrt_operator.accounting.dra.objects import Claim, ClaimName
from nrt_operator.accounting.dra.pods import HeldDevice, claims_of, container_devices
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import is_served
from nrt_operator.cluster.kinds import Kind, field_equals
from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.dra.pci import pci_zone
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.schema import Json

SLICES = Kind("resource.k8s.io", "v1", "resourceslices")
CLAIMS = Kind("resource.k8s.io", "v1", "resourceclaims")
_CALLS_AT_ONCE = 8
MOST_ASKED_SINGLY = 20
"""For more nodes, one list is cheaper."""


async def require_dra(cluster: Cluster) -> None:
    if not await is_served(cluster, SLICES):
        raise NrtError(
            f"the cluster does not serve {SLICES.api_version}; "
            "use Kubernetes 1.34 or newer with that API on, or drop --dra"
        )


async def read_claims(cluster: Cluster, wanted: Collection[ClaimName]) -> tuple[dict[ClaimName, Claim], list[str]]:
    """One GET for each, since claims cannot be selected by node. Also returns what was skipped as malformed."""
    claims, queue = {}, sorted(wanted)
    skipped: list[str] = []
    for start in range(0, len(queue), _CALLS_AT_ONCE):
        batch = queue[start : start + _CALLS_AT_ONCE]
        calls = (cluster.get(CLAIMS.path(name.name, name.namespace)) for name in batch)
        for name, body in zip(batch, await asyncio.gather(*calls, return_exceptions=True), strict=True):
            if isinstance(body, BaseException):  # the first by name, so that each retry gives the same message
                raise body
            claims[name] = _parse_claim(name, body or {}, skipped)
    return claims, skipped


async def _list_claims(cluster: Cluster, wanted: Collection[ClaimName]) -> tuple[dict[ClaimName, Claim], list[str]]:
    namespaces = {name.namespace for name in wanted}
    claims: dict[ClaimName, Claim] = {}
    skipped: list[str] = []
    async for page in cluster.pages(CLAIMS.path(namespace=namespaces.pop() if len(namespaces) == 1 else None)):
        for body in page["items"]:
            if (name := ClaimName(body["metadata"]["namespace"], body["metadata"]["name"])) in wanted:
                claims[name] = _parse_claim(name, body, skipped)
    return claims, skipped


def _parse_claim(name: ClaimName, body: Json, skipped: list[str]) -> Claim:
    try:
        return Claim.parse(body, f"ResourceClaim {name}")
    except InputError as error:
        skipped.append(f"skipping {error}")
        return Claim()


async def read_pod_devices(
    cluster: Cluster, pods: Collection[Pod], *, sysfs_root: Path | None = None, numa_attribute: str | None = None
) -> tuple[dict[PodName, dict[str, list[HeldDevice]]], list[str]]:
    """For commands: devices by pod and container, and what was skipped. It makes no call unless a pod has a claim.

    Away from the node there is no `sysfs_root`, and a device that has only a PCI address has no zone.
    """
    users = [pod for pod in pods if pod.node_name and claims_of(pod)]
    nodes = sorted({str(pod.node_name) for pod in users})
    singly = len(nodes) <= MOST_ASKED_SINGLY
    wanted = {name for pod in users for name in claims_of(pod)}
    claims, skipped = await (read_claims if singly else _list_claims)(cluster, wanted)
    lookup = partial(pci_zone, sysfs_root) if sysfs_root else lambda _: None
    slices: dict[str, list[LocatedSlice]] = {node: [] for node in nodes}
    for fields in [field_equals("spec.nodeName", node) for node in nodes] if singly else [None]:
        async for page in cluster.pages(SLICES.path(), fields=fields):
            for body in page["items"]:
                if (node := body["spec"].get("nodeName")) in slices:
                    try:
                        slices[node].append(locate_slice(body, numa_attribute, lookup))
                    except InputError as error:
                        skipped.append(f"skipping {error}")
    skipped += [message for located in slices.values() for each in located for message in each.skipped]
    zones = {node: device_zones(located) for node, located in slices.items()}
    return {pod.key: container_devices(pod, claims, zones[str(pod.node_name)]) for pod in users}, skipped
