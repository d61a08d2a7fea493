"""What a cluster and a node see of the machine: their mounts, name and addresses."""

import os
import socket
from pathlib import Path

from . import linux

# The host's own runtime sockets and kubelet live here.
HIDDEN = ("/run", "/var/lib", "/var/log")


def arrange_cluster(api_port: int, needed: list[str]) -> None:
    _mount_proc()
    linux.raise_loopback()
    # The port was picked outside, from the range that outgoing connections draw on.
    Path("/proc/sys/net/ipv4/ip_local_reserved_ports").write_text(str(api_port))
    _protect_sysctls()
    _hide_host_state(needed)


def arrange_node(name: str, address: str, folder: str, needed: list[str]) -> None:
    _mount_proc()
    _protect_sysctls()
    _hide_host_state(needed)
    socket.sethostname(name)
    linux.add_loopback_address(address)
    Path("/var/lib/kubelet").mkdir()
    linux.bind(f"{folder}/kubelet", "/var/lib/kubelet")
    linux.bind(f"{folder}/sys", "/sys")
    linux.mount("none", "/sys/fs/cgroup", "cgroup2", linux.MS_RDONLY)
    for file in ("/proc/cpuinfo", "/proc/meminfo", "/proc/swaps"):
        if Path(file).exists():  # a kernel may be built without swap
            linux.bind(folder + file, file)
    if Path("/dev/kmsg").exists():
        linux.bind("/dev/null", "/dev/kmsg")


def _mount_proc() -> None:
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID_NODEV_NOEXEC)


def _protect_sysctls() -> None:
    linux.bind("/proc/sys", "/proc/sys")
    linux.set_read_only("/proc/sys")


def _hide_host_state(needed: list[str]) -> None:
    """Puts empty folders over HIDDEN, then brings back the needed folders that were in them."""
    covered = [path for path in sorted(needed) if any(Path(path).is_relative_to(top) for top in HIDDEN)]
    handles = {path: os.open(path, os.O_PATH) for path in covered}
    for top in HIDDEN:
        linux.mount("tmpfs", top, "tmpfs")
    for path, handle in handles.items():
        Path(path).mkdir(parents=True, exist_ok=True)
        linux.bind(f"/proc/self/fd/{handle}", path)
        os.close(handle)
