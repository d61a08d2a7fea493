"""Sends random pods to real kubelets, and records what `fit` predicted beside what each kubelet did."""

import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from nrt_operator.admission.masks import members
from nrt_operator.admission.verdict import Verdict
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from sandbox import (
    Cluster,
    Json,
    Node,
    Recorder,
    attributes,
    delete_pods,
    run_pod,
    wait_until,
)
from sandbox.random_pods import Setup, random_pod, start_node

PATIENCE = 180


@dataclass(frozen=True)
class Trial:
    """One pod on one node: the prediction, and the kubelet's answer."""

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
        verdict = NodeInfo.of(Topology.from_wire(topology, node.name)).judge(pod_info(manifest))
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
