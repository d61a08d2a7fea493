"""The flags of the commands that look at one node from inside, or at a cluster from outside."""

import argparse
import os
from pathlib import Path

from nrt_operator.cli.flags import add_settings
from nrt_operator.cli.kubectl import add_object_flags
from nrt_operator.errors import InputError
from nrt_operator.inventory.agent_flags import agents_arguments
from nrt_operator.settings.agent import NODE_OPTIONS, AgentSettings

_PATHS = {
    "kubelet_dir",
    "sysfs_root",
    "proc_root",
    "device_plugins_dir",
    "kubelet_config",
    "kubelet_config_dir",
    "kubelet_files",
}


def add_source_flags(parser: argparse.ArgumentParser, *more_settings: str) -> None:
    parser.add_argument(
        "--source",
        choices=("node", "cluster"),
        help="where to look (default: this node if it has a kubelet, else the cluster)",
    )
    add_object_flags(parser, selector=False)
    add_settings(parser, AgentSettings, (*NODE_OPTIONS, *more_settings))


def node_settings(arguments: argparse.Namespace) -> AgentSettings:
    """The settings for reading a node. In an agent's pod they start from its flags, so that the paths are the same."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    return AgentSettings.load(_agents_flags() | given, os.environ)


def _agents_flags() -> dict[str, str | None]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    add_settings(parser, AgentSettings)
    return vars(parser.parse_known_args(agents_arguments())[0])


def is_on_node(arguments: argparse.Namespace, settings: AgentSettings, sign: Path, *, elsewhere: bool) -> bool:
    """Whether to look at this node rather than at the cluster.

    `sign` is a path that exists only on a node. `elsewhere` says that the command's arguments name other nodes.
    """
    if arguments.source == "node" and arguments.objects:
        raise InputError("-f reads a saved cluster; drop it or --source node")
    if arguments.source:
        return bool(arguments.source == "node")
    if elsewhere or arguments.objects:
        return False
    if settings.model_fields_set & _PATHS:
        return True
    return not arguments.context and os.path.exists(sign)  # noqa: PTH110 - unlike Path's, it never raises
