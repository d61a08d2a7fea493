"""Which pods the zones' figures include, and what each of their containers holds."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from nrt_operator.accounting.holders import Holder
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, WHOLE_POD, Resources
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt.counted_pods import CountedPod, CountedPods, HeldDevices, Holding, pod_hash
from nrt_operator.nrt.names import is_memory
from nrt_operator.nrt.pinning import Managers, pinned_requests


def counted_pods(inputs: Inputs, ledger: Ledger, excluded: Collection[str]) -> CountedPods:
    """Every pod that has not ended, with those that only the kubelet still knows or already knows."""
    holders: dict[PodName, list[Holder]] = {}
    for holder in ledger.holders:
        holders.setdefault(holder.pod, []).append(holder)
    zones = frozenset(zone.id for zone in inputs.machine.nodes)
    counted = {}
    for pod in inputs.pods:
        if not pod.finished:
            long_running = {container.name for container in pod.long_running_containers}
            holdings = _holdings(holders.pop(pod.key, []), long_running, ledger, zones, excluded)
            counted[pod_hash(pod.uid)] = CountedPod(_is_allocated(pod, inputs, ledger.devices), holdings)
    for name, held in holders.items():
        # Without the pod's spec there is no telling whether the kubelet has served all of its containers.
        holdings = _holdings(held, {holder.container for holder in held if holder.listed}, ledger, zones, excluded)
        counted[pod_hash(held[0].uid or str(name))] = CountedPod(False, holdings)
    return CountedPods(counted)


def _is_allocated(pod: Pod, inputs: Inputs, devices: Collection[str]) -> bool:
    """Whether the reading includes all that the pod pins.

    The kubelet sets the start time after admission. Its state files show the same sooner, and by UID, which `List`
    cannot: that has names only, and names a pod before it is admitted.
    """
    view, has_budget = inputs.kubelet, pod.has_pod_level_resources
    # Beside a pod-level budget, the kubelet takes the devices only as it starts each container.
    if pod.phase != "Pending" or (pod.started_at and not (has_budget and inputs.pod_level_managers)):
        return True
    if has_budget and not pod.started_at:
        return False
    managers = Managers(view.config.exclusive_cpus, view.config.exclusive_memory)
    # Containers are served in order, so the last one that asks for a resource stands for all.
    last_to_ask = {
        resource: container.name
        for container in (*pod.init_containers, *pod.containers)
        for resource in pinned_requests(pod, container, managers)
    }

    def recorded(file: str, container: str) -> Resources:
        containers = view.files[file].pods.get(pod.kubelet_uid, {}) if file in view.files else {}
        return containers.get(container, Resources())

    def is_recorded(resource: str, container: str) -> bool:
        if resource == "cpu":
            return bool(recorded(CPU_STATE, container).cpus)
        if is_memory(resource):
            return bool(recorded(MEMORY_STATE, container).memory)
        return resource not in devices or resource in recorded(DEVICE_STATE, container).devices

    return all(is_recorded(resource, container) for resource, container in last_to_ask.items())


def _holdings(
    holders: Sequence[Holder],
    long_running: Collection[str],
    ledger: Ledger,
    zones: frozenset[int],
    excluded: Collection[str],
) -> tuple[Holding, ...]:
    """An id that a container took over from an init container is given once, for the one that keeps it."""
    cpus_given: set[int] = set()
    devices_given: set[tuple[str, str]] = set()
    holdings = []
    for holder in sorted(holders, key=lambda holder: (holder.container not in long_running, holder.container)):
        held, is_whole_pod = holder.resources, holder.container == WHOLE_POD
        cpus = frozenset() if "cpu" in excluded else held.cpus if is_whole_pod else held.cpus - cpus_given
        devices = {(name, each) for name, ids in held.devices.items() if name not in excluded for each in ids}
        holding = Holding(
            holder.container,
            is_whole_pod or holder.container in long_running,
            cpus,
            tuple(block for block in held.memory if block.resource not in excluded),
            tuple(_by_place(devices - devices_given, ledger, zones)),
        )
        cpus_given |= frozenset() if is_whole_pod else cpus
        devices_given |= devices
        if holding.cpus or holding.memory or holding.devices:
            holdings.append(holding)
    return tuple(holdings)


def _by_place(devices: Collection[tuple[str, str]], ledger: Ledger, zones: frozenset[int]) -> Iterator[HeldDevices]:
    totals: Counter[tuple[str, tuple[int, ...], bool]] = Counter()
    unhealthy = totals.copy()
    for resource, device in devices:
        pool = ledger.devices[resource]
        named = pool.zones[device]
        place = resource, tuple(sorted(named & zones)), bool(named) and named.isdisjoint(zones)
        totals[place] += 1
        unhealthy[place] += device not in pool.healthy
    for place in sorted(totals):
        yield HeldDevices(place[0], place[1], totals[place], unhealthy[place], place[2])
