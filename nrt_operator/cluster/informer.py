"""A local copy of some objects of one kind, fed by a watch and made whole by a list.

kopf reports no deletion that falls between two of its watches, and does not say when its list ends. So each time it
lists, the informer lists too. Resource versions put the two streams, and our own writes, in order.
"""

import logging
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from nrt_operator.cluster.client import PAGE_SIZE, Cluster
from nrt_operator.cluster.kinds import Kind
from nrt_operator.errors import InputError, NrtError
from nrt_operator.model.schema import Json

T = TypeVar("T")
log = logging.getLogger(__name__)

_REMEMBERED_DELETIONS = 100


def key_of(body: Json) -> str:
    """`name`, or `namespace/name`."""
    metadata = body["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


def _version(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


class Informer(Generic[T]):
    """`parse` keeps what is needed of a body, if anything. `on_change(key, old, new)` is called when that changes."""

    def __init__(
        self,
        kind: Kind,
        parse: Callable[[Json], T | None],
        on_change: Callable[[str, T | None, T | None], None],
        *,
        fields: str | None = None,
        metadata_only: bool = False,
    ) -> None:
        self.kind = kind
        self.fields, self.metadata_only = fields, metadata_only
        self.page_size = PAGE_SIZE
        self.often_modified = False
        self.items: dict[str, T] = {}
        self.watched = False
        """Whether the last request of its watch succeeded."""
        self.failure: NrtError | None = None
        self._parse, self._on_change = parse, on_change
        self._versions: dict[str, int] = {}
        self._deletions: dict[str, int] = {}
        """The latest ones, since the answer to a write may come after the watch has shown the object deleted."""
        self._listed_version = 0
        self._stale = True
        self._doubted: Collection[str] = ()
        self._during_list: list[tuple[Json, bool]] | None = None

    def mark_stale(self) -> None:
        self._stale = True

    def doubt(self, keys: Collection[str]) -> None:
        """Another source has long said otherwise of these."""
        self._stale, self._doubted = True, keys

    def switch_to(self, kind: Kind) -> None:
        """Another version of the same objects has other bodies under the same resource versions."""
        self.kind, self._versions = kind, {}

    def apply(self, body: Json, *, deleted: bool = False) -> None:
        if self._during_list is not None:
            self._during_list.append((body, deleted))
        key, version = key_of(body), _version(body)
        if version <= max(self._listed_version, self._versions.get(key, 0), self._deletions.get(key, 0)):
            return
        if deleted:
            self._versions.pop(key, None)
            self._deletions[key] = version
            if len(self._deletions) > _REMEMBERED_DELETIONS:
                del self._deletions[next(iter(self._deletions))]
        else:
            self._versions[key] = version
        self._set(key, None if deleted else self._parsed(body))

    def discard(self, key: str, item: T) -> None:
        """After our own deletion, whose answer has no body to apply. A successor that has arrived stays."""
        if self.items.get(key) == item:
            self._set(key, None)

    async def refresh(self, cluster: Cluster) -> bool:
        """Lists if the copy may be incomplete. A list that fails part-way changes nothing.

        True if it bore out a doubt while the watch said nothing.
        """
        if not self._stale:
            return False
        doubted = {key: self.items.get(key) for key in self._doubted}
        self._stale, self._during_list = False, []
        try:
            await self._list(cluster)
        except BaseException:
            self._stale = True
            raise
        finally:
            missed, self._during_list = self._during_list, None
        for body, deleted in missed:
            self.apply(body, deleted=deleted)
        self._doubted = ()
        return not missed and any(self.items.get(key) != old for key, old in doubted.items())

    async def _list(self, cluster: Cluster) -> None:
        listed: dict[str, T | None] = {}
        versions: dict[str, int] = {}
        pages = cluster.pages(
            self.kind.path(),
            fields=self.fields,
            metadata_only=self.metadata_only,
            size=self.page_size,
        )
        async for page in pages:
            for body in page["items"]:
                key = key_of(body)
                versions[key] = _version(body)
                unchanged = self._versions.get(key) == versions[key]
                listed[key] = self.items.get(key) if unchanged else self._parsed(body)
        self._deletions = {}
        self._versions, self._listed_version = versions, _version(page)
        for key in self.items.keys() | listed.keys():
            self._set(key, listed.get(key))

    def _parsed(self, body: Json) -> T | None:
        try:
            return self._parse(body)
        except InputError as error:
            log.warning("skipping %s", error)
            return None

    def _set(self, key: str, new: T | None) -> None:
        old = self.items.get(key)
        if new == old:
            return
        if new is None:
            del self.items[key]
        else:
            self.items[key] = new
        self._on_change(key, old, new)
