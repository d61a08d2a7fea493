"""The agent's settings. The commands that read a node share them, so that one file serves all."""

import os
import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from nrt_operator.errors import InputError
from nrt_operator.model.policies import CpuPolicy, MemoryPolicy, TopologyPolicy, TopologyScope
from nrt_operator.nrt.fingerprint import InformerMode
from nrt_operator.settings.base import Section, ServiceSettings
from nrt_operator.settings.duration import Duration, duration_field
from nrt_operator.text.printable import quoted

_STANDARD_KUBELET_DIR = Path("/var/lib/kubelet")
_NODE_NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-.")

NODE_OPTIONS = (
    "config",
    "node_name",
    "sysfs_root",
    "proc_root",
    "kubelet_dir",
    "device_plugins_dir",
    "kubelet_config",
    "kubelet_config_dir",
    "kubelet_files",
    "cpu_manager_policy",
    "memory_manager_policy",
    "topology_manager_policy",
    "topology_manager_scope",
)
"""The flags of every command that reads a node."""


def _node_name(name: str) -> str:
    if not (0 < len(name) <= 253 and set(name) <= _NODE_NAME_CHARACTERS and name[0].isalnum() and name[-1].isalnum()):
        raise InputError(f"{quoted(name)} is not a Node's name", "use the name that `kubectl get nodes` shows")
    return name


class PodExclude(Section):
    """An entry of RTE's `podExclude`, which is accepted and ignored."""

    namespace_pattern: str = "*"
    name_pattern: str = "*"


class RteKubelet(Section):
    """The `kubelet` section of RTE's config file."""

    topology_manager_policy: TopologyPolicy | None = None
    topology_manager_scope: TopologyScope | None = None


class AgentSettings(ServiceSettings):
    """Where the agent reads its node, and what it publishes."""

    node_name: Annotated[str, AfterValidator(_node_name)] = Field(
        default_factory=lambda: os.environ.get("NODE_NAME") or socket.gethostname().lower().replace("_", "-"),
        description="this node's name (default: $NODE_NAME, else the host name)",
    )
    sysfs_root: Path = Field(Path("/sys"), description="where sysfs is mounted")
    proc_root: Path | None = Field(
        None, description="where procfs is mounted (default: proc beside the sysfs root, else /proc)"
    )
    kubelet_dir: Path = Field(_STANDARD_KUBELET_DIR, description="the kubelet's root directory")
    device_plugins_dir: Path | None = Field(
        None, description="the kubelet's device-plugins directory (default: in its root, else in /var/lib/kubelet)"
    )
    kubelet_config: Path | None = Field(
        None, description="the kubelet's config file, read if /configz fails (default: config.yaml in its root)"
    )
    kubelet_config_dir: Path | None = Field(
        None, description="the kubelet's drop-in directory (default: the config file's name plus .d)"
    )
    kubelet_files: Path | None = Field(
        None, description="socket of `nrt-operator kubelet-files`, through which those paths are read (default: none)"
    )
    configz: bool = Field(True, description="ask the kubelet's /configz for its settings")
    kubelet_ca: Path | None = Field(None, description="CA that signs the kubelet's certificate (default: unverified)")
    cpu_manager_policy: CpuPolicy | None = Field(None, description="use this instead of the kubelet's setting")
    memory_manager_policy: MemoryPolicy | None = Field(None, description="use this instead of the kubelet's setting")
    topology_manager_policy: TopologyPolicy | None = Field(
        None, description="use this instead of the kubelet's setting"
    )
    topology_manager_scope: TopologyScope | None = Field(None, description="use this instead of the kubelet's setting")
    api_version: Literal["auto", "v1alpha1", "v1alpha2"] = Field("auto", description="API version to write through")
    heartbeat: Duration = duration_field("60s", "how often the Lease is renewed")
    resync: Duration = duration_field("5s", "how often the node is read when nothing signals a change")
    no_publish: bool = Field(False, description="write nothing; report how the live object differs")
    fill_gaps: bool = Field(True, description="fill gaps in zone ids with empty zones, as the upstream scheduler needs")
    informer_mode: InformerMode = Field("Dedicated", description="the scheduler's cache.informerMode")
    pod_resources: bool = Field(
        True, description="call the kubelet's pod-resources API; off, no hints and no plugin devices"
    )
    koordinator: bool = Field(False, description="publish for Koordinator, in place of the report of koordlet")
    dra: bool = Field(False, description="publish the devices of DRA drivers in their zones")
    dra_numa_attribute: str | None = Field(
        None, description="device attribute that holds the NUMA zone, tried before the well-known ones"
    )
    hints: bool = Field(False, description="report containers whose CPUs or memory are away from their devices")
    socket_zones: bool = Field(False, description="also publish a zone for each socket")
    cache_zones: bool = Field(False, description="also publish a zone for each last-level cache")

    # NFD's and RTE's keys, in their own formats.
    exclude_list: dict[str, tuple[str, ...]] = {}
    resource_exclude: dict[str, tuple[str, ...]] = {}
    pod_exclude: tuple[PodExclude, ...] = ()
    kubelet: RteKubelet = RteKubelet()

    @property
    def excluded_resources(self) -> frozenset[str]:
        lists = (self.exclude_list, self.resource_exclude)
        return frozenset(name for by_node in lists for key in ("*", self.node_name) for name in by_node.get(key, ()))

    @property
    def extra_zones(self) -> bool:
        return self.socket_zones or self.cache_zones

    @property
    def warnings(self) -> list[str]:
        ignored = "podExclude is ignored: leaving pods out would show the CPUs and devices that they hold as free"
        return [ignored] if self.pod_exclude else []

    @property
    def kubelet_overrides(self) -> dict[str, str]:
        """The kubelet's settings that the user has overridden, by field name of `KubeletConfig`."""
        given = {
            "cpu_manager_policy": self.cpu_manager_policy,
            "memory_manager_policy": self.memory_manager_policy,
            "topology_manager_policy": self.topology_manager_policy or self.kubelet.topology_manager_policy,
            "topology_manager_scope": self.topology_manager_scope or self.kubelet.topology_manager_scope,
        }
        return {name: value for name, value in given.items() if value}

    @property
    def pod_resources_socket(self) -> Path:
        return self.kubelet_dir.absolute() / "pod-resources/kubelet.sock"

    @property
    def device_plugins_path(self) -> Path:
        if self.device_plugins_dir:
            return self.device_plugins_dir
        in_root = self.kubelet_dir / "device-plugins"
        # The kubelet ignores --root-dir for this directory. Unlike Path's, this isdir never raises.
        return in_root if os.path.isdir(in_root) else _STANDARD_KUBELET_DIR / "device-plugins"  # noqa: PTH112

    @property
    def kubelet_config_path(self) -> Path:
        return self.kubelet_config or self.kubelet_dir / "config.yaml"
