"""`nrt-operator snapshot`."""

import argparse
import asyncio

from nrt_operator.accounting.draft import draft_topology, hardware_topology
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.cli.output import note, print_data, print_table, readable
from nrt_operator.integrations.extra_zones.layout import layout, with_layout
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.machine import Machine
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, resource_order
from nrt_operator.settings.agent import NODE_OPTIONS, AgentSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("yaml", "json", "table"), default="yaml", help="(default: yaml)")
    parser.add_argument("--api-version", choices=sorted(names.VERSIONS), help="(default: v1alpha1)")
    parser.add_argument(
        "--bundle", metavar="FILE", help="replay what `doctor --bundle` saved, not this node; - is stdin"
    )
    add_settings(parser, AgentSettings, (*NODE_OPTIONS, "fill_gaps", "socket_zones", "cache_zones"))


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(AgentSettings, arguments)
    for warning in settings.warnings:
        note(f"warning: {warning}")
    if arguments.bundle:
        from nrt_operator.inventory.bundle import load_bundle

        bundle = load_bundle(arguments.bundle)
        settings, machine = bundle.over(settings), bundle.machine()
        if (inputs := bundle.inputs(machine)) is None:
            note("showing the hardware alone: the kubelet did not answer when the bundle was made")
    else:
        machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
        inputs = _read_kubelet(machine, settings)
    topology = (
        draft_topology(inputs, build_ledger(inputs), settings) if inputs else hardware_topology(machine, settings)
    )
    if settings.extra_zones:
        topology = with_layout(topology, layout(machine, sockets=settings.socket_zones, caches=settings.cache_zones))
    if arguments.output == "table":
        _print_zones(topology)
    else:
        print_data(topology.to_wire(settings.api_version.replace("auto", "v1alpha1")), arguments.output)
    return 0


def _read_kubelet(machine: Machine, settings: AgentSettings) -> Inputs | None:
    try:
        view, unread = asyncio.run(read_kubelet_once(settings))
    except KubeletError as error:
        if error.code not in ("NOT_FOUND", "UNAVAILABLE", "PERMISSION_DENIED"):
            raise
        note(f"showing the hardware alone: {error}")
        return None
    for message in unread:
        note(f"warning: what init containers keep may show as free: {message}")
    return Inputs(machine, view)


def _print_zones(topology: Topology) -> None:
    rows = [
        (
            zone.name,
            name,
            *(readable(amount, name) for amount in (figures.capacity, figures.allocatable, figures.available)),
        )
        for zone in topology.numa_zones.values()
        for name, figures in sorted(zone.resources.items(), key=lambda item: resource_order(item[0]))
    ]
    print_table(("ZONE", "RESOURCE", "CAPACITY", "ALLOCATABLE", "AVAILABLE"), rows)
    zones = topology.numa_zones.values()
    if len(zones) > 1:
        print()
        distances = [(zone.name, *(str(zone.costs.get(other.name, "?")) for other in zones)) for zone in zones]
        print_table(("DISTANCE", *(zone.name for zone in zones)), distances)
    if any(zone.numa_id is None for zone in topology.zones):
        print()
        places = [
            (zone.name, zone.type, zone.parent or "-", zone.attributes.get(names.CPUSET) or "-")
            for zone in topology.zones
            if not zone.is_placeholder
        ]
        print_table(("ZONE", "TYPE", "PARENT", "CPUS"), places)
