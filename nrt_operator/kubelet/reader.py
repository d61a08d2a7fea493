"""Puts the socket, the state files and the settings together into one view of the kubelet."""

from dataclasses import replace

from nrt_operator.errors import InputError, NrtError
from nrt_operator.kubelet.config_file import read_config_files
from nrt_operator.kubelet.podresources import KubeletError, PodResourcesClient
from nrt_operator.kubelet.state import DeviceStateFile
from nrt_operator.kubelet.state_files import StateFiles
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, Containers, KubeletView, Resources, Unread
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import PodName
from nrt_operator.settings.agent import AgentSettings


def config_from_files(settings: AgentSettings) -> KubeletConfig:
    """The kubelet's settings from its config files, or the defaults if the agent's flags make up for those."""
    try:
        return read_config_files(settings)
    except InputError as error:
        named = settings.kubelet_config or settings.kubelet_config_dir
        if not named and {"topology_manager_policy", "topology_manager_scope"} <= settings.kubelet_overrides.keys():
            return KubeletConfig()
        raise NrtError(
            f"the kubelet's settings are unknown: {error}",
            "fix that file, point --kubelet-config at the right one, "
            "or give --topology-manager-policy and --topology-manager-scope",
        ) from None


class _NoClient(PodResourcesClient):
    """For `--pod-resources=false`. The socket's file still tells of a restart."""

    async def _call(self, name: str) -> bytes:
        return b""


class KubeletReader:
    """Holds the last that was read of each of the kubelet's sources. The caller decides when to read which."""

    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._client = (PodResourcesClient if settings.pod_resources else _NoClient)(
            settings.pod_resources_socket, settings.kubelet_files
        )
        self._state = StateFiles(settings)
        self._identity: tuple[int, int] | None = None
        self._allocatable = Resources()
        self._listed: dict[PodName, Containers] = {}
        self.unread: dict[str, Unread] = {}
        """Why each of the last view's `unread_files` could not be read."""

    async def reconnect(self) -> bool:
        """Whether this is another kubelet process than at the last call."""
        identity = self._client.identity()
        if identity == self._identity:
            return False
        await self._client.close()
        self._state.forget_unread()
        self._identity, self._allocatable = identity, Resources()
        return True

    @property
    def keeps_its_socket(self) -> bool:
        """Whether no new kubelet can answer before `reconnect`: the file server hands over the socket, not its path."""
        return bool(self._settings.kubelet_files) and self._settings.pod_resources

    async def ping(self) -> None:
        await self._client.list_pods()

    def is_listening(self) -> bool:
        return self._client.is_listening()

    def read_files(self) -> set[str]:
        """Returns the names of the state files that have changed."""
        return self._state.refresh()

    async def read_allocatable(self) -> None:
        self._allocatable = await self._client.allocatable()

    async def read_list(self) -> None:
        self._listed = await self._client.list_pods()

    def view(self, config: KubeletConfig) -> KubeletView:
        config = config.model_copy(update=self._policies_in_force() | self._settings.kubelet_overrides)
        matters = {
            CPU_STATE: config.exclusive_cpus,
            MEMORY_STATE: config.exclusive_memory,
            DEVICE_STATE: bool(self._allocatable.devices),
        }
        self.unread = {name: unread for name, unread in self._state.unread.items() if matters[name]}
        return KubeletView(config, self._offered(), self._listed, dict(self._state.files), tuple(self.unread))

    async def close(self) -> None:
        await self._client.close()

    def _offered(self) -> Resources:
        """The socket leaves out a resource that has no healthy device, as when its plugin is not back yet."""
        file, healthy = self._state.files.get(DEVICE_STATE), self._allocatable.devices
        absent = sorted(file.registered.difference(healthy)) if isinstance(file, DeviceStateFile) else ()
        return replace(self._allocatable, devices={**healthy, **{resource: {} for resource in absent}})

    def _policies_in_force(self) -> dict[str, str]:
        """The kubelet's own flags override its config file, so what its managers do outranks what the file says."""
        files = self._state.files
        seen = {
            "cpu_manager_policy": "static" if self._allocatable.cpus else None,
            "memory_manager_policy": "Static" if self._allocatable.memory else None,
        }
        for field, name in (("cpu_manager_policy", CPU_STATE), ("memory_manager_policy", MEMORY_STATE)):
            seen[field] = seen[field] or (files[name].policy if name in files else None)
        return {field: policy for field, policy in seen.items() if policy}


async def read_kubelet_once(
    settings: AgentSettings, config: KubeletConfig | None = None
) -> tuple[KubeletView, list[str]]:
    """For commands on a node, which have no cluster to ask. Also returns what could not be read."""
    if not settings.pod_resources:
        raise KubeletError(
            "the kubelet is not asked, since the setting podResources is false", "connect", "UNAVAILABLE"
        )
    reader = KubeletReader(settings)
    try:
        await reader.reconnect()
        await reader.ping()
        config = config or config_from_files(settings)
        reader.read_files()
        await reader.read_allocatable()
        await reader.read_list()
        view = reader.view(config)
        return view, [unread.message for unread in reader.unread.values()]
    finally:
        await reader.close()
