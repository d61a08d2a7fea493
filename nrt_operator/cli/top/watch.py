"""`top --watch`: a screen that is redrawn on a terminal, and in a pipe each node again as it changes."""

import argparse
import asyncio
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nrt_operator.cli.kubectl import connect
from nrt_operator.cli.output import note
from nrt_operator.cli.progress import Progress
from nrt_operator.cli.top.nodes import NodeUsage, node_usage
from nrt_operator.cli.top.view import NO_OBJECTS, View
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import NODES, Kind, field_equals
from nrt_operator.inventory.objects import Entry, labels_of, needs_nodes, parse_entry
from nrt_operator.service.pacing import Backoff, wait_for_event
from nrt_operator.text.printable import printable
from nrt_operator.text.selector import parse_selector

_BETWEEN_FRAMES = 0.1
_GONE = 410


class Follower:
    """The chosen nodes, kept up to date."""

    def __init__(self, cluster: Cluster, kind: Kind, arguments: argparse.Namespace) -> None:
        self._cluster, self._kind = cluster, kind
        self._names = frozenset(arguments.nodes)
        self._fields = field_equals("metadata.name", *self._names) if len(self._names) == 1 else None
        self._selector = parse_selector(arguments.selector)
        self._node_labels: dict[str, dict[str, str]] = {}
        self._version: str | None = None
        self.nodes: dict[str, NodeUsage] = {}
        self.trouble: str | None = None
        self.changed = asyncio.Event()

    async def list(self, progress: Callable[[int], None] = lambda _: None) -> None:
        if needs_nodes(self._selector):
            bodies = await self._cluster.items(NODES.path(), metadata_only=True)
            self._node_labels = {body["metadata"]["name"]: labels_of(body) for body in bodies}
        nodes: dict[str, NodeUsage] = {}
        async for page in self._cluster.pages(self._kind.path(), fields=self._fields, ahead=True):
            for entry in map(parse_entry, page["items"]):
                if await self._is_chosen(entry):
                    nodes[entry.name] = node_usage(entry)
            progress(len(nodes))
        self.nodes, self._version, self.trouble = nodes, page["metadata"]["resourceVersion"], None
        self.changed.set()

    async def follow(self) -> NoReturn:
        retries = Backoff(0.5, 8)
        while True:
            try:
                if self._version is None:
                    await self.list()
                await self._watch(str(self._version))
                retries.reset()
            except ApiError as error:
                self._version = None
                if error.status != _GONE:
                    self.trouble = f"{error}; these figures may be old"
                    self.changed.set()
            await asyncio.sleep(retries.delay())

    async def _watch(self, version: str) -> None:
        async for event in self._cluster.watch(self._kind.path(), version, fields=self._fields):
            if event["type"] != "BOOKMARK":
                entry = parse_entry(event["object"])
                if event["type"] != "DELETED" and await self._is_chosen(entry):
                    self.nodes[entry.name] = node_usage(entry)
                else:
                    self.nodes.pop(entry.name, None)
                self.changed.set()
            self._version = event["object"]["metadata"]["resourceVersion"]

    async def _is_chosen(self, entry: Entry) -> bool:
        if self._names and entry.name not in self._names:
            return False
        if needs_nodes(self._selector) and entry.name not in self._node_labels:
            self._node_labels[entry.name] = labels_of(await self._cluster.get(NODES.path(entry.name)) or {})
        return self._selector.matches(self._node_labels.get(entry.name, {}) | labels_of(entry.body))


def watch(arguments: argparse.Namespace, view: View) -> NoReturn:
    async def run() -> NoReturn:
        async with connect(arguments) as cluster:
            follower = Follower(cluster, await served_topologies(cluster), arguments)
            with Progress("reading objects") as progress:
                await follower.list(progress.count)
            view.check_order(follower.nodes.values())
            on_screen = view.is_text and sys.stdout.isatty()
            await asyncio.gather(follower.follow(), (_redraw if on_screen else _append)(follower, view))
        raise AssertionError("neither loop ends")

    asyncio.run(run())


async def _redraw(follower: Follower, view: View) -> NoReturn:
    with Live(console=Console(), auto_refresh=False) as screen:
        size = None
        while True:
            started = time.monotonic()
            if follower.changed.is_set() or size != screen.console.size:
                follower.changed.clear()
                size = screen.console.size
                lines = view.lines(follower.nodes.values()) if follower.nodes else [NO_OBJECTS]
                trouble = [f"warning: {printable(follower.trouble)}"] if follower.trouble else []
                screen.update(Text.from_ansi("\n".join([*trouble, *lines])), refresh=True)
            # However large the cluster, drawing takes a fifth of the time at most.
            await asyncio.sleep(max(_BETWEEN_FRAMES, 4 * (time.monotonic() - started)))
            await wait_for_event(follower.changed, 1)


async def _append(follower: Follower, view: View) -> NoReturn:
    shown, trouble = dict(follower.nodes), None
    view.print(shown.values())
    changes = View(view.style, view.sort_by, None, named=True)
    while True:
        sys.stdout.flush()
        await follower.changed.wait()
        await asyncio.sleep(_BETWEEN_FRAMES)
        follower.changed.clear()
        if follower.trouble != trouble:
            trouble = follower.trouble
            note(f"warning: {trouble}" if trouble else "following the cluster again")
        for name in sorted(shown.keys() - follower.nodes.keys()):
            note(f"{name} is gone")
        if changed := [node for name, node in follower.nodes.items() if _differs(shown.get(name), node)]:
            print({"json": "", "yaml": "---\n"}.get(view.style, "\n"), end="")
            changes.print(changed)
        shown = dict(follower.nodes)


def _differs(old: NodeUsage | None, new: NodeUsage) -> bool:
    """A new fingerprint alone changes nothing that is shown."""
    return old is not new and (old is None or old.to_json() != new.to_json())
