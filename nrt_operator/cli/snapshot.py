"""`nrt-operator snapshot`: the object that this node, or a bundle of one, would publish."""

import argparse

from nrt_operator.cli.flags import add_settings, load_settings
from nrt_operator.cli.output import note, print_data, print_table, readable
from nrt_operator.cli.progress import TERMINAL
from nrt_operator.inventory.snapshot import take_snapshot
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
    topology = take_snapshot(settings, arguments.bundle, TERMINAL)
    if arguments.output == "table":
        _print_zones(topology)
    else:
        print_data(topology.to_wire(settings.api_version.replace("auto", "v1alpha1")), arguments.output)
    return 0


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
