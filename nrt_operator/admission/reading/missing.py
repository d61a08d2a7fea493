"""What an object leaves unsaid, so that a verdict can name its assumptions."""

from collections.abc import Iterator

from nrt_operator.admission.node import MissingFacts
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.policies import CPU_OPTIONS, FULL_PCPUS_ONLY, STRICT_CPU_RESERVATION, TOPOLOGY_OPTIONS
from nrt_operator.model.versions import NEWEST_KNOWN
from nrt_operator.nrt.decoded import Decoded
from nrt_operator.nrt.names import is_extended

_MODELLED_CPU_OPTIONS = (FULL_PCPUS_ONLY, STRICT_CPU_RESERVATION)


def missing_facts(node: Decoded, empty: bool, *, cores: bool, distances: bool) -> MissingFacts:
    """`cores` and `distances` say whether the caller found those two missing."""
    return MissingFacts(
        totals=empty or node.node_free is None,
        managers=node.exclusive_cpus is None,
        cores=cores,
        memory_groups=node.exclusive_memory is None,
        distances=distances,
        excluded=node.excluded_resources,
        cpu_options=tuple(
            name
            for name, value in node.cpu_options.items()
            if name not in CPU_OPTIONS or (is_true(value) and name not in _MODELLED_CPU_OPTIONS)
        ),
        topology_options=tuple(name for name in node.topology_options if name not in TOPOLOGY_OPTIONS),
        problem=None if empty else node.problem,
        warnings=tuple(_warnings(node, empty)),
        unlocated=tuple(
            (name, count // 1) for name, count in node.unlocated_devices.items() if is_extended(name) and count >= 1
        ),
        unlocated_free=empty,
    )


def _warnings(node: Decoded, empty: bool) -> Iterator[str]:
    if (node.kubelet_minor or 0) > NEWEST_KNOWN:
        yield f"kubelet 1.{node.kubelet_minor} is newer than 1.{NEWEST_KNOWN}, whose rules this answer follows"
    if node.unread_state_files and not empty:
        yield "the agent cannot read the kubelet's state files, so less may be free"
