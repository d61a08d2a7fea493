"""`nrt-operator template`."""

import argparse
from typing import TYPE_CHECKING

from nrt_operator.cli.kubectl import add_cluster_flags, add_object_flags, add_output_flag, connect
from nrt_operator.errors import InputError

if TYPE_CHECKING:
    from nrt_operator.inventory.objects import Objects
    from nrt_operator.nrt.topology import Topology
    from nrt_operator.scheduling.node_info import NodeInfo


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("node", metavar="NODE", help="a node of that kind, however busy")
    parser.add_argument(
        "--all", action="store_true", help="print a List that also has its Node, pods, ResourceSlices and claims"
    )
    add_output_flag(parser, ("yaml", "json"))
    add_object_flags(parser, selector=False)
    add_cluster_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    import secrets

    from nrt_operator.cli.output import note, print_data
    from nrt_operator.nrt import names
    from nrt_operator.scheduling.templates.sanitise import sanitise

    live = _read(arguments)
    if isinstance(live.state, InputError):
        raise InputError(f"{live.name}: {live.state}")
    fresh, warnings = sanitise(live, secrets.token_hex(3))
    for warning in warnings:
        note(f"warning: {warning}")
    body = fresh.topology.to_wire(names.VERSIONS[0])
    if arguments.all:
        assert fresh.details
        _, node, slices = fresh.details
        pods = [pod.details for pod in fresh.pods]
        claims = {str(claim["metadata"]): claim for pod in pods for claim in pod.claims}
        items = [body, *filter(None, [node]), *(pod.body for pod in pods), *slices, *claims.values()]
        body = {"apiVersion": "v1", "kind": "List", "items": items}
    print_data(body, arguments.output)
    return 0


def _read(arguments: argparse.Namespace) -> "NodeInfo":
    import asyncio

    from nrt_operator.cli.progress import TERMINAL
    from nrt_operator.inventory.objects import fetch_objects, load_objects
    from nrt_operator.inventory.templates import SavedCluster, fetch_node_info

    if arguments.objects:
        objects = load_objects(arguments.objects, nodes=[arguments.node])
        return SavedCluster(objects.others).node_info(_only(objects), TERMINAL)

    async def fetch() -> "NodeInfo":
        async with connect(arguments) as cluster:
            return await fetch_node_info(cluster, _only(await fetch_objects(cluster, nodes=[arguments.node])), TERMINAL)

    return asyncio.run(fetch())


def _only(objects: "Objects") -> "Topology":
    if not objects.topologies:
        raise InputError(objects.errors[0])
    return objects.topologies[-1]
