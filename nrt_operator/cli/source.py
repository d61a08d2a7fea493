"""For the commands that look at one node from inside, or at a cluster from outside."""

import argparse
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nrt_operator.cli.flags import add_settings
from nrt_operator.cli.kubectl import add_object_flags, connect
from nrt_operator.model.errors import InputError, NrtError
from nrt_operator.settings.agent import NODE_OPTIONS, AgentSettings

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster


def add_source_flags(parser: argparse.ArgumentParser, *more_settings: str) -> None:
    parser.add_argument(
        "--source",
        choices=("node", "cluster"),
        help="where to look (default: this node if it has a kubelet, else the cluster)",
    )
    add_object_flags(parser, selector=False)
    add_settings(parser, AgentSettings, (*NODE_OPTIONS, *more_settings))


def is_on_node(arguments: argparse.Namespace, settings: AgentSettings, sign: Path, *, elsewhere: bool) -> bool:
    """`sign` is there on a node. `elsewhere` says that the command's own arguments point away from this one."""
    if arguments.source == "node" and arguments.objects:
        raise InputError("-f reads a saved cluster; drop it or --source node")
    if arguments.source:
        return bool(arguments.source == "node")
    if elsewhere or arguments.objects:
        return False
    if settings.model_fields_set & {"kubelet_dir", "sysfs_root", "kubelet_config"}:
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
