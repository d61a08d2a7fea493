"""Which cluster a command talks to, and as whom."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

FIELD_MANAGER = "kubectl-nrt"


@dataclass(frozen=True, slots=True)
class Connection:
    """What kubectl's connection flags say. Nothing is read or contacted before `open`."""

    kubeconfig: Path | None = None
    context: str | None = None
    timeout: float = 30
    namespace: str | None = None
    all_namespaces: bool = False

    def open(
        self, manager: str = FIELD_MANAGER, *, for_kubelet: bool = False
    ) -> AbstractAsyncContextManager["Cluster"]:
        """Connects. `for_kubelet` is for a caller that also shows the credentials to a kubelet."""
        from nrt_operator.cluster.client import Cluster  # slow to import, and a saved cluster needs none

        return Cluster.connect(self.kubeconfig, context=self.context, manager=manager, timeout=self.timeout)

    def namespace_in(self, cluster: "Cluster") -> str | None:
        """The namespace to read, or None for all of them."""
        return None if self.all_namespaces else self.namespace or cluster.context_namespace

    def has_credentials(self) -> bool:
        """Whether a kubeconfig, a context or a pod's service account points at any cluster."""
        from nrt_operator.cluster.credentials import has_credentials

        return bool(self.context) or has_credentials(self.kubeconfig)
