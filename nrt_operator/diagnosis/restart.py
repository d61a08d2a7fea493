"""The running pods that a kubelet would fail at its next start, when it admits all its pods again.

It follows `HandlePodAdditions`, and the managers' `Allocate` and hints for a container that is in their state files.
The pods come in the order of their creation, and what a failed pod holds stays taken until all have been judged.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from nrt_operator.accounting.cpus import reserved_cpus
from nrt_operator.admission.hints import Affinity
from nrt_operator.admission.masks import Mask
from nrt_operator.admission.memory import Memory, MemoryHints
from nrt_operator.admission.reasons import Refusal, listed
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, Resources, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Container, Pod
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount, readable
from nrt_operator.nrt.names import is_memory
from nrt_operator.nrt.pinning import pinned_requests
from nrt_operator.text.printable import counted


def check_restart(
    config: KubeletConfig,
    machine: Machine,
    files: Mapping[str, StateFile],
    pods: Iterable[Pod],
    mismatched: Mapping[str, str],
) -> Finding:
    """The files must agree with the settings. `mismatched` has the pods that the Node's labels no longer suit."""
    readmission, failed = _Readmission(config, machine, files), {}
    for pod in sorted(pods, key=lambda pod: (not pod.is_static, pod.created_at or "", pod.key)):
        if not (pod.finished or pod.terminating):
            cause = readmission.refusal(pod) or mismatched.get(str(pod.key))
            if cause and pod.phase == "Running":
                failed[str(pod.key)] = cause
    if not failed:
        return Finding("restart", "ok", "a restarted kubelet would find room for the running pods again")
    message = (
        f"the kubelet admits its pods again at its next start, and is likely to fail {counted(len(failed), 'pod')}"
    )
    return Finding("restart", "warning", message, "drain the node before you restart or upgrade the kubelet", failed)


class _Readmission:
    """A kubelet that has just read its state files."""

    def __init__(self, config: KubeletConfig, machine: Machine, files: Mapping[str, StateFile]) -> None:
        self._config, self._machine, self._files = config, machine, files
        self._ids = [zone.id for zone in machine.nodes]
        self._cpu_zones = machine.cpu_zones
        self._memory = self._recorded_memory(files[MEMORY_STATE]) if config.exclusive_memory else None
        self._requested: Counter[str] = Counter()

    def refusal(self, pod: Pod) -> str | None:
        """Why the pod is failed, or None once it has been admitted."""
        checks = (
            self._misalignments,
            self._misaligned_devices,
            self._late_devices,
            self._missing_cores,
            self._missing_memory,
            self._overflows,
        )
        return next((cause for check in checks for cause in check(pod)), None)

    def _held(self, file: str, pod: Pod, container: Container) -> Resources:
        containers = self._files[file].pods.get(pod.kubelet_uid, {}) if file in self._files else {}
        return containers.get(container.name, Resources())

    def _mask(self, zones: Iterable[int]) -> Mask:
        return sum(1 << self._ids.index(zone) for zone in set(zones) if zone in self._ids)

    def _cpu_mask(self, pod: Pod, containers: Iterable[Container]) -> Mask:
        cpus = (cpu for each in containers for cpu in self._held(CPU_STATE, pod, each).cpus)
        return self._mask(self._cpu_zones.get(cpu, -1) for cpu in cpus)

    def _memory_mask(self, pod: Pod, containers: Iterable[Container]) -> Mask:
        blocks = (block for each in containers for block in self._held(MEMORY_STATE, pod, each).memory)
        return self._mask(zone for block in blocks for zone in block.zones)

    def _hinted_memory_mask(self, pod: Pod, containers: Iterable[Container]) -> Mask:
        """The memory manager has no opinion on a pod whose memory lies in the blocks of several containers."""
        holders = [each for each in containers if self._held(MEMORY_STATE, pod, each).memory]
        return self._memory_mask(pod, holders) if len(holders) == 1 else 0

    def _aligned_together(self, pod: Pod) -> dict[str, list[Container]]:
        """The containers that the policy requires to be aligned as one, by what a message calls them."""
        containers = [*pod.init_containers, *pod.containers]
        if self._config.topology_manager_policy not in STRICT_POLICIES:
            return {}
        if self._config.topology_manager_scope == TopologyScope.POD:
            return {"the pod": containers}
        return {f"its container {each.name}": [each] for each in containers}

    def _misalignments(self, pod: Pod) -> Iterator[str]:
        """What a laxer policy or scope has admitted."""
        policy = self._config.topology_manager_policy
        for whose, group in self._aligned_together(pod).items():
            cpus, memory = self._cpu_mask(pod, group), self._hinted_memory_mask(pod, group)
            count = len({cpu for each in group for cpu in self._held(CPU_STATE, pod, each).cpus})
            is_single = policy == TopologyPolicy.SINGLE_NUMA_NODE
            fewest = 1 if is_single else math.ceil(count / max(len(zone.cpus) for zone in self._machine.nodes))
            if (
                cpus.bit_count() > fewest
                or (is_single and memory.bit_count() > 1)
                or (cpus and memory and cpus & ~memory)
            ):
                yield f"the CPUs and memory of {whose} are not aligned as the policy {policy} requires"

    def _misaligned_devices(self, pod: Pod) -> Iterator[str]:
        """The device manager gives hints for a container's own devices, once their plugin has registered."""
        policy = self._config.topology_manager_policy
        for whose, group in self._aligned_together(pod).items():
            devices: dict[str, set[Mask]] = {}
            for name, held in (item for each in group for item in self._held(DEVICE_STATE, pod, each).devices.items()):
                if masks := set(map(self._mask, held.values())) - {0}:
                    devices.setdefault(name, set()).update(masks)
            # All hints must name the same zones.
            tied = self._cpu_mask(pod, group) or self._hinted_memory_mask(pod, group)
            choices = [tied] if tied else [self._mask([zone]) for zone in self._ids]
            if not tied and policy == TopologyPolicy.RESTRICTED:
                choices.append(sum({mask for masks in devices.values() for mask in masks if mask.bit_count() == 1}))
            if not any(all(self._needs_exactly(masks, choice) for masks in devices.values()) for choice in choices):
                yield (
                    f"{whose} has {listed(sorted(devices))} in zones that the policy {policy} refuses, "
                    "if the device plugin is back first"
                )

    def _needs_exactly(self, devices: set[Mask], zones: Mask) -> bool:
        """Whether these zones reach all the devices, and none can be spared. A device may sit on several."""
        fewer = (zones & ~self._mask([zone]) for zone in self._ids)
        return all(device & zones for device in devices) and not any(
            all(device & rest for device in devices) for rest in fewer if rest != zones
        )

    def _late_devices(self, pod: Pod) -> Iterator[str]:
        """Only a running container is spared the check for healthy devices."""
        for container in pod.init_containers:
            for name in () if container.is_sidecar else self._held(DEVICE_STATE, pod, container).devices:
                yield f"its init container {container.name} needs {name} again, unless that device plugin is back first"

    def _missing_cores(self, pod: Pod) -> Iterator[str]:
        """Under full-pcpus-only the CPU manager looks for free cores before it sees that a container has its own."""
        if not self._config.whole_cores_only:
            return
        cpus, threads = self._machine.cpus, self._machine.threads_per_core
        reserved = {cpus[cpu].core for cpu in reserved_cpus(self._machine, self._config) if cpu in cpus}
        free = sum(cpus[cpu].core not in reserved for cpu in self._files[CPU_STATE].shared_cpus if cpu in cpus)
        for container in (*pod.init_containers, *pod.containers):
            count = int(pinned_requests(pod, container).get("cpu", 0))
            has = f"its container {container.name} has {counted(count, 'CPU')}"
            if count % threads:
                yield f"{has}, and full-pcpus-only wants a multiple of {threads}"
            elif count > free:
                yield f"{has}, and full-pcpus-only wants as many free again; the node has {free}"

    def _recorded_memory(self, file: StateFile) -> Memory:
        zones = [file.memory_zones[zone] for zone in self._ids]
        names = {name for zone in zones for name in zone.allocatable}
        return Memory(
            {name: tuple(zone.allocatable.get(name, 0) for zone in zones) for name in names},
            {
                name: tuple(zone.allocatable.get(name, 0) - zone.reserved.get(name, 0) for zone in zones)
                for name in names
            },
            tuple(self._mask(zone.group) if zone.assignments else 0 for zone in zones),
            enforces_groups=True,
        )

    def _missing_memory(self, pod: Pod) -> Iterator[str]:
        """The memory manager forgets an init container that has ended, so it seeks that memory again and keeps it."""
        if self._memory is None:
            return
        self._memory = self._memory._replace(credit={})
        for container in pod.init_containers:
            sizes = {name: int(size) for name, size in pinned_requests(pod, container).items() if is_memory(name)}
            if container.is_sidecar or not sizes or self._held(MEMORY_STATE, pod, container).memory:
                continue
            if (memory := self._with_init_container(self._memory, pod, container, sizes)) is None:
                wanted = " and ".join(f"{readable(size, name)} of {name}" for name, size in sizes.items())
                yield f"its init container {container.name} needs {wanted} again, which its zones no longer have free"
            else:
                self._memory = memory

    def _with_init_container(
        self, memory: Memory, pod: Pod, init: Container, sizes: Mapping[str, int]
    ) -> Memory | None:
        policy, hints = self._config.topology_manager_policy, MemoryHints(memory, sizes)
        if policy == TopologyPolicy.NONE:
            affinity = Affinity(0, False)
        elif self._config.topology_manager_scope == TopologyScope.POD:
            affinity = Affinity(self._pod_mask(pod), True)
        else:
            tied = self._cpu_mask(pod, [init])
            mask = hints.best_around(tied, preferred=True)
            is_aligned = (
                mask and tied in (0, mask) and (mask.bit_count() == 1 or policy != TopologyPolicy.SINGLE_NUMA_NODE)
            )
            if not is_aligned and policy in STRICT_POLICIES:
                return None
            affinity = Affinity(mask, True) if is_aligned else Affinity(0, False)
        try:
            return memory.allocate(sizes, affinity, False, [str(zone) for zone in self._ids])[0]
        except Refusal:
            return None

    def _pod_mask(self, pod: Pod) -> Mask:
        """The pod's memory ties it to a zone only if its first container holds all that the pod asks."""
        first = pod.long_running_containers[:1]
        held = {block.resource: block.size for each in first for block in self._held(MEMORY_STATE, pod, each).memory}
        asked = {name: size for name, size in pod.container_requests().items() if is_memory(name)}
        cpus = self._cpu_mask(pod, (*pod.init_containers, *pod.containers))
        return cpus or (self._memory_mask(pod, first) if held == asked else 0)

    def _overflows(self, pod: Pod) -> Iterator[str]:
        """Larger reservations and lower limits leave less for the pods."""
        config, zones = self._config, self._machine.nodes
        memory = sum(zone.memory for zone in zones)
        hugepages = sum(size * pages for zone in zones for size, pages in zone.hugepages.items())
        if self._requested["pods"] >= (most := config.pod_capacity(len(self._machine.cpus))):
            yield f"maxPods and podsPerCore allow {counted(most, 'pod')}, and older pods take all those places"
        allocatable: dict[str, Amount] = {
            "cpu": len(self._machine.cpus) - (len(config.reserved_system_cpus) or config.reserved("cpu")),
            "memory": memory - hugepages - config.reserved_memory_bytes(memory),
        }
        asked = {name: pod.total_requests.get(name, 0) for name in allocatable}
        for name, amount in asked.items():
            if amount and amount > (left := max(allocatable[name] - self._requested[name], 0)):
                wanted, rest = readable(amount, name), readable(left, name)
                yield f"it requests {wanted} of {name}; older pods and the new reservations leave {rest}"
        self._requested.update(asked, pods=1)
