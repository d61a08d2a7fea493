"""The flags that the commands share with kubectl, and the typed options that follow from them."""

import argparse
import os
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from nrt_operator.errors import InputError
from nrt_operator.inventory.connection import FIELD_MANAGER, Connection

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster
    from nrt_operator.inventory.objects import Selection


def add_cluster_flags(parser: argparse.ArgumentParser, *, all_namespaces: bool = False) -> None:
    """Like kubectl, every command takes -n, whether or not it reads anything from a namespace."""
    group = parser.add_argument_group("cluster")
    add_connection_flags(group)
    group.add_argument("-n", "--namespace", default=_variable("NAMESPACE"), help="(default: the context's)")
    if all_namespaces:
        group.add_argument("-A", "--all-namespaces", action="store_true", help="look in every namespace")


def add_connection_flags(group: "argparse._ActionsContainer") -> None:
    group.add_argument(
        "--kubeconfig",
        metavar="PATH",
        default=_variable("KUBECONFIG"),
        help="(default: $KUBECONFIG, else ~/.kube/config, else a pod's service account)",
    )
    group.add_argument(
        "--context", metavar="NAME", default=_variable("CONTEXT"), help="the kubeconfig's context to use"
    )
    group.add_argument("--as", dest="as_user", metavar="USER", help="act as this user or service account")
    group.add_argument("--as-group", action="append", default=[], metavar="GROUP", help="act as this group too")
    group.add_argument("--as-uid", metavar="UID", help="act as the user with this UID")
    group.add_argument(
        "--request-timeout",
        metavar="DURATION",
        default=_variable("REQUEST_TIMEOUT") or "30s",
        help="how long to wait for each answer; 0 is for ever (default: 30s)",
    )


def add_object_flags(parser: argparse.ArgumentParser, *, as_filename: bool = True, selector: bool = True) -> None:
    """`as_filename=False` leaves -f to a command that takes a manifest with it."""
    parser.add_argument(
        *(("-f", "--filename") if as_filename else ()),
        "--objects",
        dest="objects",
        action="append",
        default=[],
        metavar="FILE",
        help="read a saved `kubectl get noderesourcetopologies -o yaml` (or json), not the cluster; - is stdin",
    )
    if selector:
        parser.add_argument("-l", "--selector", help="only the nodes with these labels, such as pool=gpu")


def add_output_flag(
    parser: argparse.ArgumentParser, styles: tuple[str, ...] = ("table", "wide", "json", "yaml")
) -> None:
    """The first style is the default."""
    default = _variable("OUTPUT")
    parser.add_argument(
        "-o",
        "--output",
        choices=styles,
        default=default if default in styles else styles[0],
        help=f"(default: {styles[0]})",
    )


def connection_of(arguments: argparse.Namespace) -> Connection:
    """The typed form of the flags that `add_cluster_flags` or `add_connection_flags` added."""
    return Connection(
        kubeconfig=Path(arguments.kubeconfig).expanduser() if arguments.kubeconfig else None,
        context=arguments.context,
        timeout=_timeout(arguments),
        namespace=getattr(arguments, "namespace", None),
        all_namespaces=getattr(arguments, "all_namespaces", False),
        as_user=arguments.as_user,
        as_groups=tuple(arguments.as_group),
        as_uid=arguments.as_uid,
    )


def selection_of(arguments: argparse.Namespace, nodes: Collection[str] = ()) -> "Selection":
    """The typed form of the flags that `add_object_flags` added."""
    from nrt_operator.inventory.objects import Selection

    return Selection(tuple(arguments.objects), getattr(arguments, "selector", None), tuple(nodes))


def connect(arguments: argparse.Namespace, manager: str = FIELD_MANAGER) -> AbstractAsyncContextManager["Cluster"]:
    return connection_of(arguments).open(manager)


def namespace_of(arguments: argparse.Namespace, cluster: "Cluster") -> str | None:
    return connection_of(arguments).namespace_in(cluster)


def _timeout(arguments: argparse.Namespace) -> float:
    from nrt_operator.settings.duration import parse_duration

    text: str = arguments.request_timeout
    try:
        return parse_duration(f"{text}s" if text.isdecimal() else text) or 365 * 86400  # kubectl takes bare seconds
    except InputError as error:
        raise InputError(f"--request-timeout: {error}") from None


def _variable(name: str) -> str | None:
    return os.environ.get(f"NRT_{name}") or None
