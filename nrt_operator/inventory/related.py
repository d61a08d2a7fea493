"""Objects of other kinds than ours, read in the same way from the cluster and from saved files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nrt_operator.cluster.kinds import DISRUPTION_BUDGETS, NODES, PERSISTENT_VOLUMES, PODS, Kind
from nrt_operator.inventory.reader_role import right_to_list
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.scheduling.workloads import KINDS

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

_LISTED = {
    "Node": NODES,
    "Pod": PODS,
    "PodDisruptionBudget": DISRUPTION_BUDGETS,
    "PersistentVolume": PERSISTENT_VOLUMES,
    "PriorityClass": Kind("scheduling.k8s.io", "v1", "priorityclasses"),
    "DeviceClass": Kind("resource.k8s.io", "v1", "deviceclasses"),
}
_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


class Reference(NamedTuple):
    """An object as kubectl names it, such as `pod/db-0`, `deploy/db` or `jobs.batch.volcano.sh/train`."""

    resource: str
    group: str
    name: str

    @property
    def built_in_kind(self) -> str | None:
        for kind, about in KINDS.items():
            if self.resource in (kind.lower(), f"{kind.lower()}s", about.short_name) and self.group in (
                "",
                about.group,
            ):
                return kind
        return None


class Related(ABC):
    """Where the objects of other kinds come from."""

    @abstractmethod
    async def all(self, kind: str, namespace: str | None = None) -> Sequence[Json] | None:
        """All objects of a kind, or None if they cannot be read."""

    @abstractmethod
    async def each_pod(self, take: Callable[[Json], None]) -> bool:
        """Hands over the pods one by one, since all their bodies can take gigabytes. False if they cannot be read."""

    @abstractmethod
    async def named(self, reference: Reference, namespace: str | None) -> Json | None:
        """One object, or None if there is no such object or kind."""

    @abstractmethod
    def lack(self, kind: str) -> str:
        """How to get a kind that cannot be read."""


class RelatedInFiles(Related):
    def __init__(self, by_kind: Mapping[str, Sequence[Json]]) -> None:
        self._by_kind = by_kind

    async def all(self, kind: str, namespace: str | None = None) -> Sequence[Json] | None:
        return self._by_kind.get(kind)

    async def each_pod(self, take: Callable[[Json], None]) -> bool:
        for body in self._by_kind.get("Pod", ()):
            take(body)
        return "Pod" in self._by_kind

    async def named(self, reference: Reference, namespace: str | None) -> Json | None:
        for kind, bodies in self._by_kind.items():
            is_meant = kind == reference.built_in_kind or reference.resource in (kind.lower(), f"{kind.lower()}s")
            for body in bodies if is_meant else ():
                metadata = metadata_of(body)
                if metadata.get("name") == reference.name and namespace in (None, metadata.get("namespace", "default")):
                    return body
        return None

    def lack(self, kind: str) -> str:
        return f"the files hold no {_LISTED[kind].plural}; save them too"


class RelatedInCluster(Related):
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    async def all(self, kind: str, namespace: str | None = None) -> Sequence[Json] | None:
        from nrt_operator.cluster.errors import ApiError

        try:
            return await self._cluster.cached_items(_LISTED[kind].path(namespace=namespace))
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else []

    async def each_pod(self, take: Callable[[Json], None]) -> bool:
        from nrt_operator.cluster.errors import ApiError

        try:
            async for page in self._cluster.pages(PODS.path(), ahead=True):
                for body in page["items"]:
                    take(body)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return True

    async def named(self, reference: Reference, namespace: str | None) -> Json | None:
        if name := reference.built_in_kind:
            kind: Kind | None = Kind(KINDS[name].group, "v1", f"{name.lower()}s")
        else:
            kind = await self._discover(reference)
        return await self._cluster.get(kind.path(reference.name, namespace)) if kind else None

    async def _discover(self, reference: Reference) -> Kind | None:
        """Groups and versions are listed in the server's order of preference."""
        for group in (await self._cluster.request("GET", "/apis", headers=_DISCOVERY)).get("items", ()):
            name = group["metadata"]["name"]
            for version in group["versions"] if reference.group in ("", name) else ():
                for each in version.get("resources", ()):
                    if reference.resource in (
                        each["resource"],
                        each.get("singularResource"),
                        *each.get("shortNames", ()),
                    ):
                        return Kind(name, version["version"], each["resource"])
        return None

    def lack(self, kind: str) -> str:
        return f"you may not list {_LISTED[kind].plural}; {right_to_list(_LISTED[kind])}"
