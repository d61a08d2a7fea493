"""`fit` against real kubelets: seeded random pods on part-filled nodes, prediction beside outcome.

python -m benchmarks.agreement [--pods 1000] [--seed 1] [--keep FOLDER]
"""

import argparse
import json
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from nrt_operator.admission.masks import members
from nrt_operator.admission.verdict import Verdict
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.nrt.topology import Topology
from nrt_operator.simulation.snapshot import NodeInfo, PodInfo
from nrt_operator.text.documents import without_nulls
from sandbox import (
    FLAT,
    GIB,
    NIC,
    WIDE,
    Cluster,
    Device,
    Hardware,
    Json,
    Node,
    Recorder,
    attributes,
    container,
    delete_pods,
    pod,
    run_pod,
    sidecar,
    start_agent,
    wait_until,
)

MIXED = "example.com/mixed"
POLICIES = ("single-numa-node", "restricted", "best-effort", "none")
MACHINES = (
    Hardware(memory_per_zone=16 * GIB),
    Hardware(zones_per_socket=2, cores_per_zone=4, memory_per_zone=16 * GIB),
    Hardware(sockets=3, cores_per_zone=6, threads_per_core=1, memory_per_zone=16 * GIB),
    Hardware(zones_per_socket=3, cores_per_zone=3, memory_per_zone=12 * GIB),
    Hardware(sockets=1, cores_per_zone=12, memory_per_zone=48 * GIB),
)
PATIENCE = 180


@dataclass(frozen=True)
class Setup:
    seed: str
    hardware: Hardware
    policy: str
    scope: str
    cpus: bool = True
    memory: bool = True
    whole_cores: bool = False
    closest: bool = False


@dataclass(frozen=True)
class Trial:
    setup: Setup
    topology: Json
    manifest: Json
    verdict: Verdict
    outcome: str
    """`admitted`, or the kubelet's reason."""
    slips: Sequence[str] = field(default=())
    """Where the verdict was right, details that were not."""

    @property
    def agrees(self) -> bool:
        return self.verdict.admitted == (self.outcome == "admitted")

    def describe(self) -> str:
        asked = [
            (each["name"], each.get("restartPolicy", ""), each["resources"]["requests"])
            for part in ("initContainers", "containers")
            for each in self.manifest["spec"].get(part, ())
        ]
        said = "admitted" if self.verdict.admitted else f"{self.verdict.code}: {self.verdict.reason}"
        return f"{self.setup}\n  pod {asked}\n  fit: {said}\n  kubelet: {self.outcome} {'; '.join(self.slips)}"


def random_setups(seed: int, count: int) -> list[Setup]:
    """Each policy and scope in turn; the rest by chance."""
    rng, pairs = random.Random(seed), list(product(POLICIES, ("container", "pod")))
    return [
        Setup(
            f"{seed}/{index}",
            rng.choices(MACHINES, (4, 4, 1, 2, 1))[0],
            *pairs[index % len(pairs)],
            cpus=rng.random() < 0.87,
            memory=rng.random() < 0.75,
            whole_cores=rng.random() < 0.25,
            closest=rng.random() < 0.4,
        )
        for index in range(count)
    ]


def start_node(cluster: Cluster, name: str, setup: Setup) -> Node:
    zones = list(setup.hardware.zones)
    places = [zones[:1], zones[-1:], zones[-1:], zones[-2:], []]
    mixed = [Device(f"mixed{index}", place) for index, place in enumerate(places)]
    devices = dict(setup.hardware.default_devices())
    settings: dict[str, Any] = {
        "topology_policy": setup.policy,
        "scope": setup.scope,
        "cpu_policy": "static" if setup.cpus else "none",
        "memory_policy": "Static" if setup.memory else "None",
        "config": {
            "cpuManagerPolicyOptions": {"full-pcpus-only": "true"} if setup.cpus and setup.whole_cores else None,
            "topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "true"} if setup.closest else None,
        },
    }
    node = cluster.add_node(name, setup.hardware, devices=devices | {MIXED: mixed}, **settings)
    start_agent(node)
    return node


def random_pod(rng: random.Random, name: str, setup: Setup) -> Json:
    guaranteed = rng.random() < 0.85
    kinds = [rng.choice([container, container, sidecar]) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
    apps = rng.choice([1, 1, 1, 2, 2, 3])
    made = [make(*_random_requests(rng, setup), guaranteed=guaranteed) for make in (*kinds, *[container] * apps)]
    if rng.random() < 0.02:
        made = [container(None, None) for _ in made]
        return pod(name, *made[-apps:], resources=rng.choice([None, {"limits": {"cpu": "3", "memory": "2Gi"}}]))
    return pod(name, *made[-apps:], init=made[:-apps])


def _random_requests(rng: random.Random, setup: Setup) -> tuple[int | str, str, dict[str, int | str]]:
    """Mostly a part of one zone, and now and then more than a zone."""
    hardware = setup.hardware
    zone_cpus, zone_mib = len(hardware.cpus_of_zone(0)), hardware.memory_per_zone // 2**20 - 3072
    wide = rng.random() < 0.12
    count = rng.randint(zone_cpus, zone_cpus * 3 // 2 + 1) if wide else rng.randint(1, max(zone_cpus // 3, 3))
    if setup.whole_cores and rng.random() < 0.9:
        count += count % hardware.threads_per_core
    cpu = rng.choice(["300m", "1500m"]) if rng.random() < 0.18 else count
    spans = rng.random() < (0.6 if wide else 0.04)
    memory = f"{rng.randint(zone_mib, zone_mib * 3 // 2) if spans else rng.randint(100, zone_mib // 3)}Mi"
    extras: dict[str, int | str] = {
        NIC: rng.randint(5, 6) if wide else rng.choice([0, 1, 1, 1, 2, 2, 3]),
        WIDE: rng.choice([1, 1, 2]),
        FLAT: rng.choice([1, 1, 2]),
        MIXED: rng.choice([1, 1, 2, 3]),
        "hugepages-2Mi": f"{2 * rng.randint(1, 700 if wide else 300)}Mi",
        "hugepages-1Gi": f"{rng.randint(1, 3 if wide else 2)}Gi",
    }
    chosen = {name: amount for name, amount in extras.items() if rng.random() < (0.25 if name == NIC else 0.07)}
    return cpu, "1.1Gi" if rng.random() < 0.005 else memory, chosen


def run_trials(cluster: Cluster, recorder: Recorder, name: str, setup: Setup, pods: int) -> list[Trial]:
    node = start_node(cluster, name, setup)
    try:
        return list(_trials(node, recorder, setup, pods))
    finally:
        node.remove()


def _trials(node: Node, recorder: Recorder, setup: Setup, pods: int) -> Iterator[Trial]:
    rng = random.Random(setup.seed)
    running: list[str] = []
    present: set[str] = set()
    for number in range(pods):
        topology = current_object(node, recorder, present)
        manifest = random_pod(rng, name := f"{node.name}-{number}", setup)
        verdict = NodeInfo.of(Topology.from_wire(topology, node.name)).judge(
            PodInfo(Pod.parse(without_nulls(manifest), name))
        )
        placed = run_pod(node, manifest, None, PATIENCE)
        present.add(name)
        if placed["status"]["phase"] == "Running":
            running.append(name)
            yield Trial(setup, topology, manifest, verdict, "admitted", list(_misplacements(node, placed, verdict)))
        else:
            reason = placed["status"]["reason"]
            # Of several totals that are short, the kubelet names any one.
            same = verdict.admitted or reason == verdict.code or reason[:5] == verdict.code[:5] == "OutOf"
            yield Trial(setup, topology, manifest, verdict, reason, () if same else ["another reason"])
        # Deleting after refusals keeps the node near the point at which about half the pods fit.
        if running and rng.random() < (0.15 if running[-1] == name else 0.6):
            present.remove(leaving := running.pop(rng.randrange(len(running))))
            delete_pods(node, leaving, timeout=PATIENCE)


def current_object(node: Node, recorder: Recorder, pods: Iterable[str]) -> Json:
    """The object once its fingerprint says that it counts these pods, as a scheduler would wait."""
    expected = fingerprint([PodName("default", name) for name in pods])

    def current() -> Json | None:
        latest = recorder.latest(node)
        return latest if latest and attributes(latest).get(names.FINGERPRINT) == expected else None

    agent = next(process for process in node.processes if process.name == "agent")
    return wait_until(current, lambda: f"the object of {node.name} to count its pods:\n{agent.tail()}", PATIENCE)


def _misplacements(node: Node, placed: Json, verdict: Verdict) -> Iterator[str]:
    """Compares with the kubelet's state files: the pod's CPU ids, and each lasting container's zones."""
    if not verdict.outcome or verdict.outcome.nondeterministic:
        return
    uid, parsed = placed["metadata"]["uid"], Pod.parse(placed, "")
    cpu_state = node.state("cpu_manager_state")
    cpus = {name: parse_cpu_list(text) for name, text in cpu_state.get("entries", {}).get(uid, {}).items()}
    blocks = node.state("memory_manager_state").get("entries", {}).get(uid, {})
    if after := verdict.outcome.node.cpus:
        expected, free = set(members(after.free | after.layout.reserved)), parse_cpu_list(cpu_state["defaultCpuSet"])
        if cpus and expected != free:
            yield f"left the CPUs {sorted(free)}, not {sorted(expected)}"
    for each, mask in zip((*parsed.init_containers, *parsed.containers), verdict.outcome.placed, strict=True):
        held = cpus.get(each.name, frozenset())
        zones = {zone for zone in node.hardware.zones if held.intersection(node.hardware.cpus_of_zone(zone))}
        zones.update(zone for block in blocks.get(each.name, ()) for zone in block["numaAffinity"])
        predicted = set(members(mask))
        # An init container's memory has left the file, and devices can add zones.
        partial = each in parsed.init_containers or any("/" in name for name in each.resources.limits)
        if not zones <= predicted or (zones != predicted and not partial):
            yield f"put {each.name} in {sorted(zones)}, not {sorted(predicted)}"


def run_all(cluster: Cluster, setups: Sequence[Setup], pods_each: int, at_once: int) -> Iterator[Trial]:
    with Recorder(cluster) as recorder, ThreadPoolExecutor(at_once) as pool:
        runs = [
            pool.submit(run_trials, cluster, recorder, f"trial{index}", setup, pods_each)
            for index, setup in enumerate(setups)
        ]
        for run in runs:
            yield from run.result()


def _report(trials: Sequence[Trial]) -> bool:
    agreed = sum(trial.agrees for trial in trials)
    false_admissions = sum(trial.verdict.admitted and not trial.agrees for trial in trials)
    print(f"{'pods':<44}{len(trials)}")
    for outcome, count in Counter(trial.outcome for trial in trials).most_common():
        print(f"  {outcome:<42}{count}")
    print(f"{'verdict agrees (goal: 99.5%)':<44}{agreed} ({agreed / len(trials):.1%})")
    print(f"{'admitted by fit, then refused (goal: 0)':<44}{false_admissions}")
    print(f"{'fit could not tell (counted as refused)':<44}{sum(not trial.verdict.certain for trial in trials)}")
    print(f"{'agrees, with another reason, zone or CPU':<44}{sum(bool(trial.slips) for trial in trials)}")
    return agreed >= 0.995 * len(trials) and not false_admissions


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares fit's predictions with real kubelets.")
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("--pods-per-node", type=int, default=25)
    parser.add_argument("--nodes-at-once", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each disagreement, for a test")
    arguments = parser.parse_args()
    setups = random_setups(arguments.seed, -(-arguments.pods // arguments.pods_per_node))
    trials = []
    with Cluster() as cluster:
        cluster.install_crds()
        for trial in run_all(cluster, setups, arguments.pods_per_node, arguments.nodes_at_once):
            trials.append(trial)
            if trial.slips or not trial.agrees:
                print(trial.describe(), file=sys.stderr)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    case = {"object": trial.topology, "pod": trial.manifest, "outcome": trial.outcome}
                    (arguments.keep / f"{trial.manifest['metadata']['name']}.json").write_text(json.dumps(case))
            if len(trials) % 100 == 0:
                print(f"{len(trials)} pods", file=sys.stderr)
    return 0 if _report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
