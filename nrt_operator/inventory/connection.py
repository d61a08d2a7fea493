"""Which cluster a command talks to, and as whom."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nrt_operator.errors import NrtError

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

FIELD_MANAGER = "kubectl-nrt"
_TIME_TO_LOG_IN = 600
_RETRIES = 10
"""After a 429, as many as kubectl makes."""
_HAS_UNIX_SOCKETS = os.name == "posix"
"""On Windows asyncio has none, and a proxy on a TCP port would lend the credentials to every local user."""


@dataclass(frozen=True, slots=True)
class Connection:
    """What kubectl's connection flags say. Nothing is read or contacted before `open`."""

    kubeconfig: Path | None = None
    context: str | None = None
    timeout: float = 30
    namespace: str | None = None
    all_namespaces: bool = False
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None

    @asynccontextmanager
    async def open(self, manager: str = FIELD_MANAGER, *, for_kubelet: bool = False) -> AsyncIterator["Cluster"]:
        """Connects through kubectl if it is installed, else with the built-in client.

        `for_kubelet` is for a caller that also shows the credentials to a kubelet, and so must hold them itself.
        """
        # These are slow to import, and a saved cluster needs none of them.
        from nrt_operator.cluster.credentials import Impersonation, has_kubeconfig
        from nrt_operator.cluster.direct import DirectEndpoint
        from nrt_operator.cluster.endpoint import Endpoint
        from nrt_operator.cluster.errors import SocksProxyError
        from nrt_operator.cluster.through_kubectl import through_kubectl
        from nrt_operator.inventory.command_client import CommandClient

        suits_kubectl = _HAS_UNIX_SOCKETS and not for_kubelet and has_kubeconfig(self.kubeconfig)
        async with AsyncExitStack() as stack:
            if suits_kubectl and (kubectl := shutil.which("kubectl")):
                endpoint: Endpoint = await stack.enter_async_context(through_kubectl(kubectl, self._kubectl_flags()))
            else:
                impersonation = Impersonation(self.as_user, self.as_groups, self.as_uid)
                try:
                    endpoint = await DirectEndpoint.load(self.kubeconfig, self.context, impersonation)
                except SocksProxyError as error:
                    raise NrtError(error.cause, "install kubectl, which can" if suits_kubectl else error.fix) from None
            if endpoint.may_prompt:
                async with aclosing(CommandClient(endpoint, None, _TIME_TO_LOG_IN, _RETRIES)) as patient:
                    await patient.request("GET", "/version")
            yield await stack.enter_async_context(aclosing(CommandClient(endpoint, manager, self.timeout, _RETRIES)))

    def _kubectl_flags(self) -> list[str]:
        flags = {"kubeconfig": self.kubeconfig, "context": self.context, "as": self.as_user, "as-uid": self.as_uid}
        given = [f"--{name}={value}" for name, value in flags.items() if value]
        return given + [f"--as-group={group}" for group in self.as_groups]

    def namespace_in(self, cluster: "Cluster") -> str | None:
        """The namespace to read, or None for all of them."""
        return None if self.all_namespaces else self.namespace or cluster.context_namespace

    def has_credentials(self) -> bool:
        """Whether a kubeconfig, a context or a pod's service account points at any cluster."""
        from nrt_operator.cluster.credentials import has_credentials

        return bool(self.context) or has_credentials(self.kubeconfig)
