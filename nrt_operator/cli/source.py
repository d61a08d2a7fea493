"""For the commands that look at one node from inside, or at a cluster from outside."""

import argparse
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from nrt_operator.cli.flags import add_settings
from nrt_operator.cli.kubectl import add_object_flags, connect
from nrt_operator.errors import InputError, NrtError
from nrt_operator.settings.agent import NODE_OPTIONS, AgentSettings

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

FIRST_PROCESS = Path("/proc/1/cmdline")
_PATHS = {"kubelet_dir", "sysfs_root", "proc_root", "device_plugins_dir", "kubelet_config", "kubelet_config_dir"}


def add_source_flags(parser: argparse.ArgumentParser, *more_settings: str) -> None:
    parser.add_argument(
        "--source",
        choices=("node", "cluster"),
        help="where to look (default: this node if it has a kubelet, else the cluster)",
    )
    add_object_flags(parser, selector=False)
    add_settings(parser, AgentSettings, (*NODE_OPTIONS, *more_settings))


def node_settings(arguments: argparse.Namespace) -> AgentSettings:
    """Run in an agent's pod, a command starts from that agent's flags, so that it reads the same paths."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return AgentSettings.load(_agents_flags() | given, os.environ)


def _agents_flags() -> dict[str, str | None]:
    with suppress(OSError):
        words = os.fsdecode(FIRST_PROCESS.read_bytes()).split("\0")
        for index, (program, command) in enumerate(pairwise(words)):
            if program.endswith(("nrt-operator", "nrt_operator")) and command == "agent":
                parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
                add_settings(parser, AgentSettings)
                return vars(parser.parse_known_args(words[index + 2 : -1])[0])
    return {}


def is_on_node(arguments: argparse.Namespace, settings: AgentSettings, sign: Path, *, elsewhere: bool) -> bool:
    """`sign` is there on a node. `elsewhere` says that the command's own arguments point away from this one."""
    if arguments.source == "node" and arguments.objects:
        raise InputError("-f reads a saved cluster; drop it or --source node")
    if arguments.source:
        return bool(arguments.source == "node")
    if elsewhere or arguments.objects:
        return False
    if settings.model_fields_set & _PATHS:
        return True
    return not arguments.context and os.path.exists(sign)  # noqa: PTH110 - unlike Path's, it never raises


@asynccontextmanager
async def cluster_if_any(arguments: argparse.Namespace) -> AsyncIterator["Cluster | NrtError | None"]:
    """On a node the API server is a help, not a need. None if there are no credentials."""
    from nrt_operator.cluster.credentials import has_credentials

    async with AsyncExitStack() as stack:
        found: Cluster | NrtError | None = None
        if arguments.context or has_credentials(arguments.kubeconfig):
            try:
                found = await stack.enter_async_context(connect(arguments))
            except NrtError as error:
                found = error
        yield found
