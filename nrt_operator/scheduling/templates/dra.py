"""A template's DRA devices, less those that its own pods claim."""

from collections import Counter
from collections.abc import Sequence

from nrt_operator.accounting.dra.counting import count_devices, device_zones, published_figures, with_devices
from nrt_operator.accounting.dra.locations import locate_slice
from nrt_operator.accounting.dra.objects import Claim
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.pod_info import PodInfo


def with_fresh_devices(
    draft: Topology, live: Topology, slices: Sequence[Json], pods: Sequence[PodInfo]
) -> tuple[Topology, list[str]]:
    """Takes the pods' claims from the draft, in which all devices are available. Also returns warnings."""
    published = published_figures(live)
    bodies = {
        (each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for pod in pods
        for each in pod.details.claims
    }
    if not published or not bodies:
        return draft, []
    claims = [Claim.parse(body, f"ResourceClaim {name}") for (_, name), body in bodies.items()]
    # Away from the node, a device that gives only a PCI address cannot be located.
    located = [locate_slice(body, None, lambda _: None) for body in slices]
    counted, zones = count_devices(located, claims, live.numa_zones), device_zones(located)
    pools = {(each.slice.driver, each.slice.pool) for each in located}
    held = {each.device_id for claim in claims for each in claim.allocations if not each.admin_access}
    unlocated = Counter(names.DRA_PREFIX + each.driver for each in held - zones.keys() if each[:2] in pools)
    warnings = [
        f"a DaemonSet's {name} devices name no zone; taking them from the first zones that have some in use"
        for name in sorted(unlocated.keys() & published.keys())
    ]
    figures = {name: dict(by_zone) for name, by_zone in published.items()}
    for name, by_zone in figures.items():
        for zone, was in by_zone.items():
            known = counted.get(name, {}).get(zone)
            taken = known.allocatable - known.available if known else 0
            guessed = max(min(unlocated[name], int(was.allocatable - was.available - taken)), 0)
            unlocated[name] -= guessed
            by_zone[zone] = was.model_copy(update={"available": max(was.allocatable - taken - guessed, 0)})
    return with_devices(draft, figures), warnings
