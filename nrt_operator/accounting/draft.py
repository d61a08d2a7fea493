"""The object that a node should have."""

from nrt_operator.accounting.attributes import kubelet_attributes, layout_attributes, pod_attributes
from nrt_operator.accounting.counted_pods import counted_pods
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger, build_ledger
from nrt_operator.accounting.placement import with_placement
from nrt_operator.accounting.zones import numa_zones, with_gaps_filled
from nrt_operator.model.kubelet import KubeletView
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.nrt.attributes import COUNTED_PODS, EXCLUDED_RESOURCES
from nrt_operator.nrt.topology import Topology, legacy_policy
from nrt_operator.settings.agent import AgentSettings


def draft_topology(inputs: Inputs, ledger: Ledger, settings: AgentSettings) -> Topology:
    config = inputs.kubelet.config
    zones = numa_zones(inputs, ledger, settings.excluded_resources)
    attributes = kubelet_attributes(inputs, ledger)
    attributes |= layout_attributes(inputs, ledger, settings.excluded_resources)
    attributes |= EXCLUDED_RESOURCES.entry(settings.excluded_resources)
    if inputs.node:
        attributes |= pod_attributes(inputs, inputs.node, ledger, settings.informer_mode)
        attributes |= COUNTED_PODS.entry(counted_pods(inputs, ledger, settings.excluded_resources))
    topology = Topology(
        name=settings.node_name,
        topology_policies=(legacy_policy(config.topology_manager_policy, config.topology_manager_scope),),
        attributes=attributes,
        zones=tuple(with_gaps_filled(zones) if settings.fill_gaps else zones),
    )
    return with_placement(topology, inputs, ledger)


def hardware_topology(machine: Machine, settings: AgentSettings) -> Topology:
    """For a machine with no kubelet: nothing is reserved or held, and no policy is claimed."""
    inputs = Inputs(machine, KubeletView(KubeletConfig(eviction_hard={})))
    return draft_topology(inputs, build_ledger(inputs), settings).model_copy(update={"attributes": {}})
