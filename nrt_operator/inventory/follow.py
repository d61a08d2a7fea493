"""Keeps the selected objects up to date, for a command that goes on showing them."""

import asyncio
from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES, Kind, field_equals
from nrt_operator.errors import NrtError
from nrt_operator.inventory.objects import Entry, Selection, needs_nodes, parse_entry
from nrt_operator.model.schema import Json, labels_of
from nrt_operator.service.reflector import Reflector
from nrt_operator.text.selector import parse_selector

T = TypeVar("T")


class Follower(Generic[T]):
    """Holds what `summarise` makes of each selected object. `changed` is set at every change."""

    def __init__(self, cluster: Cluster, kind: Kind, selection: Selection, summarise: Callable[[Entry], T]) -> None:
        self._names, self._selector = frozenset(selection.nodes), parse_selector(selection.selector)
        self._summarise = summarise
        self.changed = asyncio.Event()
        fields = field_equals("metadata.name", *self._names) if len(self._names) == 1 else None
        self.objects = Informer(kind, self._parse, lambda *_: self.changed.set(), fields=fields)
        self._labels = Informer(NODES, labels_of, lambda *_: self.changed.set(), metadata_only=True)
        self._reflectors = [Reflector(cluster, self.objects, self.changed.set)]
        if needs_nodes(self._selector):
            self._reflectors.append(Reflector(cluster, self._labels, self.changed.set))

    def _parse(self, body: Json) -> tuple[dict[str, str], T] | None:
        if self._names and body["metadata"]["name"] not in self._names:
            return None
        return labels_of(body), self._summarise(parse_entry(body))

    @property
    def nodes(self) -> dict[str, T]:
        return {
            name: summary
            for name, (labels, summary) in self.objects.items.items()
            if self._selector.matches(self._labels.items.get(name, {}) | labels)
        }

    @property
    def failure(self) -> NrtError | None:
        """Why the objects may be out of date."""
        return next(filter(None, (reflector.failure for reflector in self._reflectors)), None)

    async def run(self) -> NoReturn:
        await asyncio.gather(*(reflector.run() for reflector in self._reflectors))
        raise AssertionError("a reflector never ends")

    async def synced(self) -> None:
        """Waits for the first lists, and raises if one fails."""
        while not all(reflector.has_synced for reflector in self._reflectors):
            if self.failure:
                raise self.failure
            await self.changed.wait()
            self.changed.clear()
