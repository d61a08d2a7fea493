"""`nrt-operator pods`: the NUMA zones of each container's CPUs, memory and devices."""

import argparse
import os
from dataclasses import replace

from nrt_operator.cli.kubectl import add_cluster_flags, add_output_flag, connection_of
from nrt_operator.cli.output import note, print_data
from nrt_operator.cli.source import add_source_flags, is_on_node, node_settings
from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import format_cpu_list, parse_cpu_list
from nrt_operator.text.printable import counted, some


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pods", nargs="*", metavar="POD", help="(default: all)")
    parser.add_argument("--node", metavar="NODE", help="only the pods on this node")
    parser.add_argument("--cpus", metavar="LIST", help="only the containers that hold any of these, such as 4-7")
    parser.add_argument("-l", "--selector", help="only the pods with these labels, such as app=db")
    parser.add_argument("--misaligned", action="store_true", help="only the containers that are not aligned")
    add_output_flag(parser)
    add_cluster_flags(parser, all_namespaces=True)
    add_source_flags(parser, "dra_numa_attribute")
    # In an agent's pod NRT_NAMESPACE is that of the Leases, and the question is about the whole node.
    parser.set_defaults(namespace=None)


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from nrt_operator.cli.pods.output import container_json, print_containers
    from nrt_operator.cli.progress import TERMINAL
    from nrt_operator.diagnosis.alignment import split_pods
    from nrt_operator.inventory.containers.sources import PodQuery, from_cluster, from_files, from_node

    settings, connection = node_settings(arguments), connection_of(arguments)
    query = PodQuery(arguments.pods, arguments.selector, arguments.node or arguments.node_name)
    cpus = None if arguments.cpus is None else parse_cpu_list(arguments.cpus)
    elsewhere = arguments.node not in (None, settings.node_name)
    if on_node := is_on_node(arguments, settings, settings.pod_resources_socket, elsewhere=elsewhere):
        found = asyncio.run(from_node(query, connection, settings, TERMINAL))
    else:
        connection = replace(connection, namespace=connection.namespace or os.environ.get("NRT_NAMESPACE"))
        if arguments.objects:
            namespace = None if connection.all_namespaces else connection.namespace
            found = from_files(query, arguments.objects, namespace, settings, TERMINAL)
        else:
            found = asyncio.run(from_cluster(query, connection, settings, TERMINAL))
    if cpus is not None and not on_node and any(each.cpus and not each.cpu_ids for each in found.containers):
        raise InputError(
            "--cpus: the objects do not say who holds which CPU",
            "run this in the node's agent, as `kubectl exec AGENT-POD -- nrt-operator pods --cpus ...`",
        )
    containers = [each for each in found.containers if cpus is None or not cpus.isdisjoint(each.cpu_ids)]
    if arguments.misaligned:
        containers = [each for each in containers if each.misalignment]
    if arguments.output in ("json", "yaml"):
        print_data([container_json(container) for container in containers], arguments.output)
    elif containers:
        wide = arguments.output == "wide"
        print_containers(containers, wide=wide, namespaces=found.namespace is None, nodes=not on_node)
    elif cpus is None:
        where = f" in the namespace {found.namespace}" if found.namespace else ""
        note(f"No {'misaligned containers' if arguments.misaligned else 'pods'} found{where}.")
    if arguments.misaligned and (split := split_pods(found.containers)):
        note(
            f"These pods have containers in different zones: {some([str(pod) for pod in split])}. "
            "The kubelet setting `topologyManagerScope: pod` keeps a pod's containers together."
        )
    if arguments.misaligned and (unknown := sum(not (each.is_known or each.misalignment) for each in found.containers)):
        note(f"The zones of {counted(unknown, 'container')} are not known, so their alignment is not checked.")
    for warning in found.warnings:
        note(f"warning: {warning}")
    if unheld := (cpus or frozenset()).difference(*(container.cpu_ids for container in containers)):
        note(f"None of these containers holds CPUs {format_cpu_list(unheld)}.")
    return 0
