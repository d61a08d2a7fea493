"""Computes a node's object once, without a cluster: from this node, or from a bundle."""

import asyncio

from nrt_operator.accounting.draft import draft_topology, hardware_topology
from nrt_operator.accounting.exclusions import exclusion_warnings
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.integrations.extra_zones.layout import layout, with_layout
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.machine import Machine
from nrt_operator.nrt.topology import Topology
from nrt_operator.settings.agent import AgentSettings


def take_snapshot(settings: AgentSettings, bundle_file: str | None, reporter: Reporter) -> Topology:
    """The object that the agent would publish. Without the kubelet's answer it shows the hardware alone."""
    if bundle_file:
        from nrt_operator.inventory.bundle import load_bundle

        bundle = load_bundle(bundle_file)
        settings, machine = bundle.over(settings), bundle.machine()
        if (inputs := bundle.inputs(machine)) is None:
            reporter.note("showing the hardware alone: the kubelet did not answer when the bundle was made")
    else:
        machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
        inputs = _read_kubelet(machine, settings, reporter)
    for warning in exclusion_warnings(settings.excluded_resources, inputs) if inputs else ():
        reporter.note(f"warning: {warning}")
    topology = (
        draft_topology(inputs, build_ledger(inputs), settings) if inputs else hardware_topology(machine, settings)
    )
    if settings.extra_zones:
        return with_layout(topology, layout(machine, sockets=settings.socket_zones, caches=settings.cache_zones))
    return topology


def _read_kubelet(machine: Machine, settings: AgentSettings, reporter: Reporter) -> Inputs | None:
    try:
        view, unread = asyncio.run(read_kubelet_once(settings))
    except KubeletError as error:
        if error.code not in ("NOT_FOUND", "UNAVAILABLE", "PERMISSION_DENIED"):
            raise
        reporter.note(f"showing the hardware alone: {error}")
        return None
    for message in unread:
        reporter.note(f"warning: what init containers keep may show as free: {message}")
    return Inputs(machine, view)
