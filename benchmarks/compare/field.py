"""The cluster in which the publishers run."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.compare.publishers import USER_PREFIX, Publisher
from sandbox import Cluster, Hardware, Json, Node, Process, Recorder, amounts
from sandbox.witness import Witness

Figures = dict[str, dict[str, float]]
"""By measure, then by publisher."""
HARDWARE = Hardware(cores_per_zone=32)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete"],
}


def held_cpus(topology: Json) -> float:
    unreserved = len(HARDWARE.cpus) - HARDWARE.threads_per_core
    return unreserved - sum(available or 0 for available in amounts(topology, "cpu"))


@dataclass
class Contender:
    name: str
    cluster: Cluster
    node: Node
    processes: Sequence[Process]
    witness: Witness
    recorder: Recorder
    audit_log: Path

    def timeline(self) -> list[tuple[float, float]]:
        """When each version of the object arrived, and how many CPUs it showed as held."""
        return [(version.arrived, held_cpus(version.topology)) for version in self.recorder.versions(self.node)]

    def shows(self, cpus: int) -> bool:
        latest = self.recorder.latest(self.node)
        return latest is not None and held_cpus(latest) == cpus

    def requests(self) -> Counter[tuple[str, str]]:
        """All its calls on the API server so far, by verb and resource."""
        entries = (json.loads(line) for line in self.audit_log.read_text().split("\n")[:-1])
        own = (entry for entry in entries if entry["user"]["username"] == USER_PREFIX + self.node.name)
        return Counter((entry["verb"], entry.get("objectRef", {}).get("resource", "")) for entry in own)


def object_writes(requests: Counter[tuple[str, str]]) -> int:
    return sum(requests[verb, "noderesourcetopologies"] for verb in ("create", "update", "patch"))


@contextmanager
def lined_up(publishers: Sequence[Publisher]) -> Iterator[list[Contender]]:
    with ExitStack() as stack:
        folder, names = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            [f"n{n}" for n in range(len(publishers))],
        )
        rules = [{"level": "Metadata", "users": [USER_PREFIX + name for name in names]}]
        (folder / "policy.json").write_text(json.dumps(_AUDIT_POLICY | {"rules": rules}))
        flags = f"--audit-policy-file={folder}/policy.json", f"--audit-log-path={folder}/audit.log"
        cluster = stack.enter_context(Cluster(api_server_flags=flags))
        cluster.install_crds()
        recorder, contenders = stack.enter_context(Recorder(cluster)), []
        for name, publisher in zip(names, publishers, strict=True):
            node = cluster.add_node(name, HARDWARE)
            witness = stack.enter_context(Witness(node))
            processes = publisher.start(node, {}, partial(recorder.latest, name))
            contenders.append(
                Contender(publisher.name, cluster, node, processes, witness, recorder, folder / "audit.log")
            )
        yield contenders
