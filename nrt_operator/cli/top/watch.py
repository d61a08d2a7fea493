"""`top --watch`: a screen that is redrawn on a terminal, and in a pipe each node again as it changes."""

import asyncio
import sys
import time
from typing import NoReturn

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nrt_operator.cli.output import note
from nrt_operator.cli.progress import Progress
from nrt_operator.cli.top.nodes import NodeUsage, node_usage
from nrt_operator.cli.top.view import NO_OBJECTS, View
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.follow import Follower
from nrt_operator.inventory.objects import Selection
from nrt_operator.service.clock import REAL_CLOCK
from nrt_operator.text.printable import printable

_BETWEEN_FRAMES = 0.1


def watch(selection: Selection, connection: Connection, view: View) -> NoReturn:
    async def run() -> NoReturn:
        async with connection.open() as cluster:
            follower = Follower(cluster, await served_topologies(cluster), selection, node_usage)
            following = asyncio.create_task(follower.run())
            try:
                with Progress("reading objects") as progress:
                    follower.objects.on_page = progress.count
                    await follower.synced()
                follower.objects.on_page = lambda _: None
                view.check_order(follower.nodes.values())
                on_screen = view.is_text and sys.stdout.isatty()
                await asyncio.gather(following, (_redraw if on_screen else _append)(follower, view))
            finally:
                following.cancel()
        raise AssertionError("neither loop ends")

    asyncio.run(run())


def _trouble(follower: Follower[NodeUsage]) -> str | None:
    return f"{follower.failure}; these figures may be old" if follower.failure else None


async def _redraw(follower: Follower[NodeUsage], view: View) -> NoReturn:
    with Live(console=Console(), auto_refresh=False) as screen:
        size = None
        while True:
            started = time.monotonic()
            if follower.changed.is_set() or size != screen.console.size:
                follower.changed.clear()
                size = screen.console.size
                lines = view.lines(follower.nodes.values()) if follower.nodes else [NO_OBJECTS]
                trouble = [f"warning: {printable(cause)}"] if (cause := _trouble(follower)) else []
                screen.update(Text.from_ansi("\n".join([*trouble, *lines])), refresh=True)
            # However large the cluster, drawing takes a fifth of the time at most.
            await asyncio.sleep(max(_BETWEEN_FRAMES, 4 * (time.monotonic() - started)))
            await REAL_CLOCK.wait_for(follower.changed, 1)


async def _append(follower: Follower[NodeUsage], view: View) -> NoReturn:
    shown, trouble = dict(follower.nodes), None
    view.print(shown.values())
    changes = View(view.style, view.sort_by, None, named=True)
    while True:
        sys.stdout.flush()
        await follower.changed.wait()
        await asyncio.sleep(_BETWEEN_FRAMES)
        follower.changed.clear()
        if _trouble(follower) != trouble:
            trouble = _trouble(follower)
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
