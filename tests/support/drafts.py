"""The object that the agent would publish for some inputs."""

from dataclasses import replace

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.settings.agent import AgentSettings

GIB, NIC, WIDE = 2**30, "example.com/nic", "example.com/wide"


def draft(inputs, **settings):
    return draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1", **settings))


def available(inputs, **settings):
    zones = draft(inputs, **settings).zones
    return {name: [zone.resources[name].available for zone in zones] for name in zones[0].resources}


def with_view(inputs, **changes):
    return replace(inputs, kubelet=replace(inputs.kubelet, **changes))
