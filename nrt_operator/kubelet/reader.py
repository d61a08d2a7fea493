"""Puts the socket, the state files and the settings together into one view of the kubelet."""

import time
from collections.abc import Collection, Set

from nrt_operator.errors import InputError, NrtError
from nrt_operator.kubelet.config_file import read_config_files
from nrt_operator.kubelet.podresources import KubeletError, PodResourcesClient
from nrt_operator.kubelet.state_files import StateFiles, Unread
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, Containers, KubeletView, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import PodName
from nrt_operator.settings.agent import AgentSettings

_ALLOCATABLE_LIFETIME = 1.0
_ANSWERS_LIFETIME = 60.0


def config_from_files(settings: AgentSettings) -> KubeletConfig:
    try:
        return read_config_files(settings)
    except InputError as error:
        named = settings.kubelet_config or settings.kubelet_config_dir
        if not named and {"topology_manager_policy", "topology_manager_scope"} <= settings.kubelet_overrides.keys():
            return KubeletConfig()
        raise NrtError(
            f"the kubelet's settings are unknown: {error}; mend that file, point --kubelet-config at the right one, "
            "or give --topology-manager-policy and --topology-manager-scope"
        ) from None


class _NoClient(PodResourcesClient):
    """For `--pod-resources=false`. The socket's file still tells of a restart."""

    async def _call(self, name: str) -> bytes:
        return b""


class KubeletReader:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._client = (PodResourcesClient if settings.pod_resources else _NoClient)(settings.pod_resources_socket)
        self._state = StateFiles(settings)
        self._identity: tuple[int, int] | None = None
        self._allocatable = Resources()
        self.listed: dict[PodName, Containers] = {}
        self._allocatable_until = self._answers_until = 0.0
        self.unread: dict[str, Unread] = {}
        """Why each of the last view's `unread_files` could not be read."""

    async def reconnect(self) -> bool:
        """Whether this is another kubelet process than at the last call."""
        identity = self._client.identity()
        if identity == self._identity:
            return False
        await self._client.close()
        self._state.forget_unread()
        self._identity, self._allocatable, self._answers_until = identity, Resources(), 0.0
        return True

    async def ping(self) -> None:
        await self._client.list_pods()

    async def read(
        self, config: KubeletConfig, *, at_rest: bool = False, arriving: Set[str] = frozenset()
    ) -> KubeletView:
        """Recent answers of the socket may stand `at_rest`, when nothing has signalled a change.

        They also stand for one reading while the files show the admission of pods whose UIDs are `arriving`.
        """
        before = self._recorded_pods()
        changed = self._state.refresh()
        admitted = self._recorded_pods() - before
        recent = not self.unread and time.monotonic() < self._answers_until
        if recent and at_rest and not changed and self._client.is_listening():
            await self._client.close()  # an open channel keeps up to 16 threads waking, which is most of the idle cost
        elif recent and admitted and admitted <= arriving and self._files_tell_all(config, changed):
            self._answers_until = 0.0
        else:
            await self._ask(config, changed)
        config = config.model_copy(update=self._policies_in_force() | self._settings.kubelet_overrides)
        matters = {
            CPU_STATE: config.exclusive_cpus,
            MEMORY_STATE: config.exclusive_memory,
            DEVICE_STATE: bool(self._allocatable.devices),
        }
        self.unread = {name: unread for name, unread in self._state.unread.items() if matters[name]}
        return KubeletView(config, self._allocatable, self.listed, dict(self._state.files), tuple(self.unread))

    async def close(self) -> None:
        await self._client.close()

    def _recorded_pods(self) -> set[str]:
        return {uid for file in self._state.files.values() for uid in file.pods}

    def _files_tell_all(self, config: KubeletConfig, changed: Collection[str]) -> bool:
        """The device manager also writes its file when a device's health changes, which only the socket tells."""
        return not (DEVICE_STATE in changed or self._state.unread or self._allocatable_is_due(config, admitting=True))

    async def _ask(self, config: KubeletConfig, changed: Collection[str]) -> None:
        self._answers_until = 0.0
        if DEVICE_STATE in changed or self._allocatable_is_due(config, admitting=bool(changed)):
            self._allocatable_until = 0.0
            self._allocatable = await self._client.allocatable()
            self._allocatable_until = time.monotonic() + _ALLOCATABLE_LIFETIME
        self.listed = await self._client.list_pods()
        if not changed:  # else `List` may still trail the files
            self._answers_until = time.monotonic() + _ANSWERS_LIFETIME

    def _allocatable_is_due(self, config: KubeletConfig, *, admitting: bool) -> bool:
        """Asking only when it can have changed halves the calls in a burst of pods, and speeds each admission."""
        starting = not self._allocatable or (config.exclusive_memory and not self._allocatable.memory)
        return (
            starting or not self._allocatable_until or (not admitting and time.monotonic() >= self._allocatable_until)
        )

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
        view = await reader.read(config or config_from_files(settings))
        return view, [unread.message for unread in reader.unread.values()]
    finally:
        await reader.close()
