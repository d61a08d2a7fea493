"""A local copy of some objects of one kind, filled by a list and kept up to date by a watch.

Resource versions put lists, events and the answers to our own writes in order. They go back when etcd is restored from
a backup; a list notices that, and then replaces the whole copy.
"""

import logging
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from nrt_operator.cluster.client import PAGE_SIZE, Cluster
from nrt_operator.cluster.kinds import Kind
from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json

T = TypeVar("T")
log = logging.getLogger(__name__)

_REMEMBERED_DELETIONS = 100


def key_of(body: Json) -> str:
    """`name`, or `namespace/name`."""
    metadata = body["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


def version_of(body: Json) -> int:
    """The resource version of an object or a list."""
    return int(body["metadata"]["resourceVersion"])


class ListResult(NamedTuple):
    """What a list tells the source that asked for it."""

    version: int
    """The resource version to watch from."""
    went_back: bool
    """Whether that is lower than a version seen before, as after a restore of etcd."""
    saw_events: bool
    """Whether anything was applied while the list was read."""


class Informer(Generic[T]):
    """Holds the objects in `items`, by key.

    Its source, a `Reflector` or kopf's `Watches`, feeds it through `relist` and `apply`. The source decides when to
    list, and knows whether the copy is up to date.

    `parse` keeps what is needed of a body, if anything. `on_change(key, old, new)` is called when that changes.
    """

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
        self.on_page: Callable[[int], None] = lambda _: None
        """Is told how many objects a list has read so far."""
        self.items: dict[str, T] = {}
        self._parse, self._on_change = parse, on_change
        self._versions: dict[str, int] = {}
        self._deletions: dict[str, int] = {}
        """The latest ones, since the answer to a write may come after the watch has shown the object deleted."""
        self._listed_version = self._newest_version = 0
        self._applied_during_list: dict[str, int] | None = None

    def version(self, key: str) -> int:
        """The resource version in which the object was last seen."""
        return self._versions.get(key, 0)

    def switch_to(self, kind: Kind) -> None:
        """Changes the API version, in which the same resource versions have other bodies."""
        if kind != self.kind:
            self.kind, self._versions = kind, {}

    def apply(self, body: Json, *, deleted: bool = False) -> None:
        """Takes in a watch event or the answer to a write, unless the copy is already newer."""
        key, version = key_of(body), version_of(body)
        if self._applied_during_list is not None:
            self._applied_during_list[key] = max(version, self._applied_during_list.get(key, 0))
        if version <= max(self._listed_version, self._versions.get(key, 0), self._deletions.get(key, 0)):
            return
        self._newest_version = max(self._newest_version, version)
        if deleted:
            self._versions.pop(key, None)
            self._deletions[key] = version
            if len(self._deletions) > _REMEMBERED_DELETIONS:
                del self._deletions[next(iter(self._deletions))]
        else:
            self._versions[key] = version
        self._set(key, None if deleted else self._parsed(body))

    def discard(self, key: str, item: T) -> None:
        """Drops an object that we deleted, since that answer has no body to apply. A new one of its name stays."""
        if self.items.get(key) == item:
            self._set(key, None)

    async def relist(self, cluster: Cluster, *, watched_to: int = 0, trust_versions: bool = True) -> ListResult:
        """Replaces the copy with a consistent list. A list that fails part-way changes nothing.

        `watched_to` is the resource version that the watch had reached. After an outage, turn `trust_versions` off: if
        etcd was restored meanwhile, a known version may stand for another body.
        """
        known = max(self._newest_version, watched_to)
        applied: dict[str, int] = {}
        self._applied_during_list = applied
        try:
            listed, versions, version = await self._read(cluster, known, reparse=not trust_versions)
        finally:
            self._applied_during_list = None
        if went_back := version < known:
            log.warning("the resource versions of %s went back, as after a restore of etcd", self.kind.plural)
        newer = {} if went_back else {key: later for key, later in applied.items() if later > version}
        self._deletions = {key: later for key, later in newer.items() if key not in self._versions}
        self._versions = versions | newer if newer else versions
        self._listed_version, self._newest_version = version, max(newer.values(), default=version)
        for key in [key for key in self.items if key not in listed and key not in newer]:
            self._set(key, None)
        for key, item in listed.items():
            if key not in newer:
                self._set(key, item)
        return ListResult(version, went_back, saw_events=bool(applied))

    async def _read(
        self, cluster: Cluster, known: int, *, reparse: bool
    ) -> tuple[dict[str, T | None], dict[str, int], int]:
        listed: dict[str, T | None] = {}
        versions: dict[str, int] = {}
        pages = cluster.pages(
            self.kind.path(), fields=self.fields, metadata_only=self.metadata_only, size=self.page_size
        )
        async for page in pages:
            reparse = reparse or version_of(page) < known
            for body in page["items"]:
                key = key_of(body)
                versions[key] = version_of(body)
                listed[key] = old = self.items.get(key)
                # An equal item is not kept, or a large copy would be in memory twice.
                if (reparse or self._versions.get(key) != versions[key]) and (new := self._parsed(body)) != old:
                    listed[key] = new
            self.on_page(len(listed))
        return listed, versions, version_of(page)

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
