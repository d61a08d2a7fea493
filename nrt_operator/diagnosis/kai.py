"""Checks for KAI Scheduler, which takes whatever a zone lists as aligned.

docs/guides/other-schedulers.md gives the settings.
"""

from collections.abc import Mapping, Sequence
from itertools import filterfalse

from pydantic import AliasPath, Field

from nrt_operator.diagnosis.findings import Finding, Level
from nrt_operator.model.node import Node
from nrt_operator.model.policies import STRICT_POLICIES
from nrt_operator.model.schema import Value
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.topology import Topology, resource_order
from nrt_operator.text.printable import counted

POOL_LABEL = "kai.scheduler/node-pool"


class Shard(Value):
    """A SchedulingShard. It schedules onto the nodes whose pool label has its value, or that have none."""

    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    pool: str = Field("", validation_alias=AliasPath("spec", "partitionLabelValue"))
    enabled: bool = Field(False, validation_alias=AliasPath("spec", "plugins", "numa", "enabled"))
    arguments: dict[str, str] = Field({}, validation_alias=AliasPath("spec", "plugins", "numa", "arguments"))

    @property
    def ignored(self) -> set[str]:
        return {name.strip() for name in self.arguments.get("ignoreList", "").split(",")} - {""}


def check_kai(
    topologies: Mapping[str, Topology], nodes: Mapping[str, Node], shards: Sequence[Shard] | None
) -> list[Finding]:
    """`shards` is None where none could be read, and then KAI may not be in use at all."""
    if shards is None:
        return _unaligned(topologies, "note", "KAI Scheduler, if you use it,", set())
    found = []
    for shard in (shard for shard in shards if shard.enabled):
        pool = {
            name: topology
            for name, topology in topologies.items()
            if name not in nodes or nodes[name].labels.get(POOL_LABEL, "") == shard.pool
        }
        found += _unaligned(pool, "warning", f"KAI's shard {shard.name}", shard.ignored)
        if shard.arguments.get("reconstructAvailable", "true").lower() not in ("false", "f", "0"):
            message = f"KAI's shard {shard.name} ignores `available`, so it misses what init containers keep"
            found.append(
                Finding("kai", "note", message, 'set reconstructAvailable: "false" in its numa plugin\'s arguments')
            )
    return found or [Finding("kai", "ok", "KAI takes nothing as aligned that the kubelet does not align")]


def _unaligned(topologies: Mapping[str, Topology], level: Level, who: str, ignored: set[str]) -> list[Finding]:
    wrong = {name: resources for name, each in topologies.items() if (resources := _listed_unpinned(each) - ignored)}
    if not wrong:
        return []
    message = (
        f"{who} takes listed resources as aligned on {counted(len(wrong), 'node')} where their manager is off, "
        "and refuses Guaranteed pods that are larger than a zone"
    )
    ignore_list = ",".join(sorted(ignored.union(*wrong.values()), key=resource_order))
    fix = f'set ignoreList: "{ignore_list}" in the arguments of the shard\'s numa plugin, or turn the manager on'
    subjects = {name: ", ".join(sorted(resources, key=resource_order)) for name, resources in wrong.items()}
    return [Finding("kai", level, message, fix, subjects)]


def _listed_unpinned(topology: Topology) -> set[str]:
    zones = topology.numa_zones.values() if topology.policy in STRICT_POLICIES else ()
    listed = {name for zone in zones for name, figures in zone.resources.items() if figures.allocatable}
    return set(filterfalse(decode(topology).managers.pins, listed))
