"""`nrt-operator pods`."""

import argparse
import os

from nrt_operator.cli.kubectl import add_cluster_flags, add_output_flag
from nrt_operator.cli.output import note, print_data
from nrt_operator.cli.source import add_source_flags, is_on_node, node_settings
from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import format_cpu_list, parse_cpu_list


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pods", nargs="*", metavar="POD", help="(default: all)")
    parser.add_argument("--node", metavar="NODE", help="only the pods on this node")
    parser.add_argument("--cpus", metavar="LIST", help="only the containers that hold any of these, such as 4-7")
    parser.add_argument("-l", "--selector", help="only the pods with these labels, such as app=db")
    add_output_flag(parser)
    add_cluster_flags(parser, all_namespaces=True)
    add_source_flags(parser, "dra_numa_attribute")
    # In an agent's pod NRT_NAMESPACE is that of the Leases, and the question is about the whole node.
    parser.set_defaults(namespace=None)


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from nrt_operator.cli.pods.sources import from_cluster, from_files, from_node
    from nrt_operator.cli.pods.text import print_containers

    settings = node_settings(arguments)
    cpus = None if arguments.cpus is None else parse_cpu_list(arguments.cpus)
    elsewhere = arguments.node not in (None, settings.node_name)
    if on_node := is_on_node(arguments, settings, settings.pod_resources_socket, elsewhere=elsewhere):
        found = asyncio.run(from_node(arguments, settings))
    elif cpus is not None:
        raise InputError(
            "--cpus: only a node's kubelet knows who holds which CPU; "
            "run this in the node's agent, as `kubectl exec AGENT-POD -- nrt-operator pods --cpus ...`"
        )
    else:
        arguments.namespace = arguments.namespace or os.environ.get("NRT_NAMESPACE")
        arguments.node = arguments.node or arguments.node_name
        found = from_files(arguments, settings) if arguments.objects else asyncio.run(from_cluster(arguments, settings))
    containers = [each for each in found.containers if cpus is None or not cpus.isdisjoint(each.cpu_ids)]
    if arguments.output in ("json", "yaml"):
        print_data([container.to_json() for container in containers], arguments.output)
    elif containers:
        wide = arguments.output == "wide"
        print_containers(containers, wide=wide, namespaces=found.namespace is None, nodes=not on_node)
    elif cpus is None:
        note(f"No pods found{f' in the namespace {found.namespace}' if found.namespace else ''}.")
    for warning in found.warnings:
        note(f"warning: {warning}")
    if unheld := (cpus or frozenset()).difference(*(container.cpu_ids for container in containers)):
        note(f"None of these containers holds CPUs {format_cpu_list(unheld)}.")
    return 0
