"""`--pod-resources=false`: what the socket would say of CPUs and memory, from the hardware, settings and API."""

from dataclasses import replace

from nrt_operator.accounting.cpus import cpu_pool
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.memory import zone_memory
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet import DEVICE_STATE, KubeletView, MemoryBlock, Resources
from nrt_operator.model.policies import CpuPolicy, MemoryPolicy


def without_socket(inputs: Inputs) -> Inputs:
    """Devices are left out: only the socket names the zone of a free one."""
    machine, view = inputs.machine, inputs.kubelet
    if view.unread_files:
        raise NrtError(
            f"with --pod-resources=false the state files are the only source, and {', '.join(view.unread_files)} "
            "cannot be read",
            "mount the kubelet's whole directory, or turn the client on",
        )
    # With its managers off, the accounting takes the reservations from the hardware.
    unmanaged = KubeletView(
        view.config.model_copy(
            update={"cpu_manager_policy": CpuPolicy.NONE, "memory_manager_policy": MemoryPolicy.NONE}
        )
    )
    memory = tuple(
        MemoryBlock(resource, size, (zone,))
        for zone, figures in zone_memory(machine, unmanaged, ()).items()
        for resource, size in figures.allocatable.items()
    )
    listed = {
        pod.key: {container.name: Resources() for container in pod.long_running_containers}
        for pod in inputs.pods
        if not pod.finished
    }
    allocatable = Resources(cpu_pool(machine, unmanaged, ()).allocatable, memory)
    files = {name: file for name, file in view.files.items() if name != DEVICE_STATE}
    return replace(inputs, kubelet=replace(view, allocatable=allocatable, listed=listed, files=files))
