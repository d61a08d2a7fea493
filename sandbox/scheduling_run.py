"""A seeded run of workloads under our scheduler, with real kubelets as the judges.

Each round starts some workloads of mixed priorities at once, and disturbs something in mid-burst. When all is quiet,
each pod that has preempted must run. One pod of each workload that still waits is then bound by hand to every node,
whose kubelet must reject it.
"""

import random
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from signal import SIGKILL

from nrt_operator.admission.alignment import fewest_zones
from nrt_operator.admission.demand import Demand
from nrt_operator.admission.reading import read_state
from nrt_operator.model.pod import Pod
from nrt_operator.model.routing import ROUTING_LABEL
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.names import ALIGNMENT_ANNOTATION, GROUP_LABEL, MIGHT_REJECT, MIN_MEMBER_ANNOTATION
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.zone_bounds import held_by_zone
from sandbox import (
    PODS,
    TOPOLOGIES,
    Cluster,
    Json,
    Node,
    SandboxError,
    create_pod,
    delete_pods,
    run_pod,
    start_agent,
    wait_until,
)
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.random_pods import Setup, random_pod, start_node
from sandbox.workloads import (
    COLLECTIONS,
    create_priority_class,
    create_workload,
    member,
    refusal,
    rejections,
    start_workload_controllers,
)

_QUIET = 2.5
_PATIENCE = 240
_SAME_MOMENT = timedelta(seconds=0.3)
_PRIORITIES = {"usual": 0, "raised": 100, "urgent": 1000}
_LONGEST_BACKOFF = 12
_SHARE_OF_GROUPS, _SHARE_THAT_DEMANDS_ALIGNMENT = 0.15, 0.1
_CAN_END_PODS = ("second scheduler", "kubelet killed", "node replaced", "rolling update")


@dataclass
class Tally:
    """What a run saw. The promise holds if there are no `faults`."""

    pods: set[str] = field(default_factory=set)
    bound: set[str] = field(default_factory=set)
    rejected: list[str] = field(default_factory=list)
    stranded: list[str] = field(default_factory=list)
    evicted: set[str] = field(default_factory=set)
    evicted_in_vain: list[str] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)
    aligned: set[str] = field(default_factory=set)
    broken_promises: list[str] = field(default_factory=list)
    """Groups that were partly bound, and pods that demanded alignment in vain."""
    tried: int = 0
    """How often a waiting pod was tried on a kubelet."""
    apart: Counter[str] = field(default_factory=Counter)
    """What no binder can see, and pods that a kubelet admits after a verdict of "cannot tell"."""
    disturbances: Counter[str] = field(default_factory=Counter)

    @property
    def faults(self) -> list[str]:
        return [*self.rejected, *self.stranded, *self.evicted_in_vain, *self.broken_promises]


class SchedulingRun:
    """Starts a node for each setup, the workload controllers, our scheduler and the default one."""

    def __init__(self, cluster: Cluster, setups: Sequence[Setup], seed: int) -> None:
        self._cluster, self._rng, self.tally = cluster, random.Random(seed), Tally()
        self._setups = {f"run{index}": setup for index, setup in enumerate(setups)}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: start_node(cluster, name, self._setups[name]), self._setups))
        for name, value in _PRIORITIES.items():
            create_priority_class(cluster, name, value)
        start_workload_controllers(cluster)
        cluster.start_scheduler()
        self.scheduler = NumaScheduler(cluster, routes=True)
        self._workloads: list[str] = []
        self._serial = 0
        self._seen: set[str] = set()
        self._restarted: str | None = None
        self._lost_a_pod: set[str] = set()
        self.disturbances: dict[str, Callable[[], None]] = {
            "extender killed": self._kill_extender,
            "agent killed": self._kill_agent,
            "rolling update": self._roll,
            "second scheduler": self._other_scheduler,
            "kubelet killed": self._kill_kubelet,
            "node replaced": lambda: self._replace(self._node()),
            "none": lambda: None,
        }

    def round(self, disturbance: str, workloads: int) -> None:
        rng, self._restarted = self._rng, None
        for path in rng.sample(self._workloads, len(self._workloads) * 3 // 4):
            self._workloads.remove(path)
            self._cluster.api.delete(f"{path}?propagationPolicy=Background")
        for _ in range(workloads):
            kind = rng.choice(["Deployment", *COLLECTIONS])
            manifest, replicas = self._pod("w", SCHEDULER), rng.randint(2, 8)
            # While the one extender is down, a pod without a schedulerName rightly goes to the default scheduler.
            # So only Jobs rely on routing, since those make their pods in this round.
            manifest["spec"]["schedulerName"] = (
                None if kind == "Job" and disturbance != "extender killed" else SCHEDULER
            )
            if (dice := rng.random()) < _SHARE_OF_GROUPS:
                manifest = member(manifest, manifest["metadata"]["name"], replicas := min(replicas, 4))
            elif dice < _SHARE_OF_GROUPS + _SHARE_THAT_DEMANDS_ALIGNMENT:
                manifest["metadata"]["annotations"] = {ALIGNMENT_ANNOTATION: "required"}
            self._workloads.append(create_workload(self._cluster, kind, manifest, replicas))
        time.sleep(rng.uniform(0.3, 1.5))
        self.disturbances[disturbance]()
        self.tally.disturbances[disturbance] += 1
        waiting = self._settle()
        if self._unrewarded(waiting) or any(
            "being bound first" in refusal(pod) or pod["status"].get("nominatedNodeName") for pod in waiting
        ):
            time.sleep(_LONGEST_BACKOFF)
            waiting = self._settle()
        self._count_evictions(waiting, disturbance)
        self._count_rejections(disturbance)
        self._check_groups(disturbance)
        self._check_alignment()
        # A kubelet knows neither of groups nor of the annotation.
        plain = (pod for pod in waiting if not (_group_of(pod) or _demands_alignment(pod)))
        for pod in {_workload_of(pod): pod for pod in plain}.values():
            self._try_everywhere(pod)

    def _check_groups(self, disturbance: str) -> None:
        """It looks at each group once, since a later preemption may rightly take some of its pods."""
        groups: dict[str, list[Json]] = {}
        for pod in self._cluster.api.items(f"{PODS}?labelSelector={GROUP_LABEL}"):
            groups.setdefault(_group_of(pod), []).append(pod)
        for name in groups.keys() - self.tally.groups:
            self.tally.groups.add(name)
            size = int(groups[name][0]["metadata"]["annotations"][MIN_MEMBER_ANNOTATION])
            bound = sum(bool(pod["spec"].get("nodeName")) for pod in groups[name])
            is_disturbed = name in self._lost_a_pod or disturbance in _CAN_END_PODS
            if 0 < bound < size and is_disturbed:
                self.tally.apart["groups that lost a pod"] += 1
            elif 0 < bound < size:
                self.tally.broken_promises.append(f"{name} has {bound} of {size} pods bound, after {disturbance}")

    def _check_alignment(self) -> None:
        """By the kubelets' own assignments, which the objects show."""
        running = self._cluster.api.items(f"{PODS}?fieldSelector=status.phase=Running")
        for pod in filter(_demands_alignment, running):
            topology = Topology.from_wire(self._cluster.api.get(f"{TOPOLOGIES}/{pod['spec']['nodeName']}"), "")
            counted = decode(topology).counted_pods
            if pod["metadata"]["uid"] in self.tally.aligned or not (
                counted and (entry := counted.get(pod["metadata"]["uid"]))
            ):
                continue
            self.tally.aligned.add(pod["metadata"]["uid"])
            empty = read_state(topology, empty=True)
            used = {zone for resource, zone in held_by_zone(empty, entry.holdings) if resource in ("cpu", "memory")}
            fewest = fewest_zones(empty, Demand.of(Pod.parse(pod, "")).on(empty))
            if len(used) > max(fewest, 1):
                self.tally.broken_promises.append(
                    f"{pod['metadata']['name']} has {sorted(used)}, where {fewest} would do"
                )

    def _pod(self, prefix: str, scheduler: str) -> Json:
        self._serial += 1
        manifest = random_pod(self._rng, f"{prefix}{self._serial}", self._rng.choice(list(self._setups.values())))
        seconds = self._rng.choice([1, 1, 1, 4])
        slow = {"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}} if seconds > 1 else {}
        spec = {
            "containers": [each | slow for each in manifest["spec"]["containers"]],
            "terminationGracePeriodSeconds": seconds,
            "priorityClassName": self._rng.choices(list(_PRIORITIES), [4, 1, 1])[0] if scheduler == SCHEDULER else None,
        }
        labels = {} if scheduler == SCHEDULER else {ROUTING_LABEL: "disabled"}
        return manifest | {"metadata": manifest["metadata"] | {"labels": labels}, "spec": manifest["spec"] | spec}

    def _node(self) -> Node:
        return self._cluster.nodes[self._rng.choice(list(self._setups))]

    def _kill_extender(self) -> None:
        self.scheduler.extender.kill()
        self.scheduler.start_extender()

    def _kill_agent(self) -> None:
        node = self._node()
        [process for process in node.processes if process.name == "agent"][-1].kill()
        agent = start_agent(node, "--http-port", port := self._cluster.free_port())
        agent.wait_until(lambda: self._cluster.http_get(port, "/readyz").status == 200, "be ready")

    def _kill_kubelet(self) -> None:
        node = self._node()
        node.stop_kubelet(SIGKILL)
        try:
            node.start_kubelet()
        except SandboxError:  # it refuses a state file in which it has leaked memory, or that the kill cut in half
            self.tally.apart["kubelets that did not start again"] += 1
            self._replace(node)
            return
        self._restarted = node.name
        time.sleep(10)  # the Node's status, which the scheduler goes by, shows the devices that late

    def _replace(self, old: Node) -> None:
        old.remove()
        self._serial += 1
        self._setups[name := f"run-{self._serial}"] = self._setups.pop(old.name)
        start_node(self._cluster, name, self._setups[name])
        time.sleep(3)
        # A pod may have been bound just as the node left. In a real cluster, the pod garbage collector deletes it.
        self._cluster.api.delete(f"{PODS}?fieldSelector=spec.nodeName={old.name}&gracePeriodSeconds=0")

    def _roll(self) -> None:
        for path in (path for path in self._workloads if "/deployments/" in path):
            patch = {"spec": {"template": {"metadata": {"annotations": {"rolled": str(self._serial)}}}}}
            self._cluster.api.patch(path, patch)

    def _other_scheduler(self) -> None:
        for _ in range(3):
            self._workloads.append(
                f"{PODS}/{create_pod(self._cluster, self._pod('other', 'default-scheduler'))['metadata']['name']}"
            )

    def _settle(self) -> list[Json]:
        """Waits until no pod has changed for a while, and returns those of ours that wait."""
        last: tuple[object, float] = None, 0.0
        waiting: list[Json] = []

        def is_quiet() -> bool:
            nonlocal last
            pods = self._cluster.api.items(PODS)
            ours = [pod for pod in pods if pod["spec"]["schedulerName"] == SCHEDULER]
            self.tally.pods.update(pod["metadata"]["uid"] for pod in ours)
            self.tally.bound.update(pod["metadata"]["uid"] for pod in ours if pod["spec"].get("nodeName"))
            waiting[:] = [pod for pod in ours if refusal(pod)]
            state = {(pod["metadata"]["uid"], pod["status"]["phase"], refusal(pod)) for pod in pods}
            if state != last[0] or any(map(_is_busy, pods)):
                last = state, time.monotonic()
            return time.monotonic() > last[1] + _QUIET

        def busy() -> str:
            pods = list(filter(_is_busy, self._cluster.api.items(PODS)))
            return f"quiet: {[(pod['metadata']['name'], pod['status']) for pod in pods[:3]]}"

        wait_until(is_quiet, busy, _PATIENCE, 0.5)
        return waiting

    def _new_evictions(self) -> list[Json]:
        events = self._cluster.api.items("/api/v1/namespaces/default/events?fieldSelector=reason=Preempted")
        return [each for each in events if each["involvedObject"]["uid"] not in self.tally.evicted]

    def _unrewarded(self, waiting: list[Json]) -> list[tuple[Json, str]]:
        """Each pod that has preempted in this round and still waits, with its victim's node."""
        by_uid = {pod["metadata"]["uid"]: pod for pod in waiting}
        evictions = ((each["related"]["uid"], each["message"].split()[-1]) for each in self._new_evictions())
        return [(by_uid[uid], node) for uid, node in evictions if uid in by_uid]

    def _count_evictions(self, waiting: list[Json], disturbance: str) -> None:
        for pod, node in self._unrewarded(waiting):
            there = self._cluster.api.items(f"{PODS}?fieldSelector=spec.nodeName={node}")
            later = [
                each for each in there if each["status"].get("startTime", "~") >= pod["metadata"]["creationTimestamp"]
            ]
            if any(each["spec"]["priority"] > pod["spec"]["priority"] for each in later):
                self.tally.apart["victims whose room went to a more urgent pod"] += 1
            elif disturbance == "extender killed" and _workload_of(pod) in map(_workload_of, later):
                # An error ends a nomination, so nothing says which replica the room was made for.
                self.tally.apart["victims whose room went to another replica, after a restart"] += 1
            elif node not in self._setups or node == self._restarted or any(map(_is_others, later)):
                self.tally.apart["victims whose node was disturbed"] += 1
            else:
                self.tally.evicted_in_vain.append(
                    f"{pod['metadata']['name']} on {node}, after {disturbance}: {refusal(pod)}"
                )
        for victim in (each["involvedObject"] for each in self._new_evictions()):
            self.tally.evicted.add(victim["uid"])
            self._lost_a_pod.add(victim["name"].partition("-")[0])

    def _count_rejections(self, disturbance: str) -> None:
        others = {pod["spec"].get("nodeName") for pod in self._cluster.api.items(PODS) if _is_others(pod)}
        bindings = self._cluster.api.items("/api/v1/namespaces/default/events?fieldSelector=reason=Scheduled")
        for uid, event in rejections(self._cluster).items():
            name, node = event["involvedObject"]["name"], event["source"]["host"]
            if uid in self._seen or not name.startswith("w"):
                continue
            self._seen.add(uid)
            if node == self._restarted:
                self.tally.apart["ended by a restarting kubelet"] += 1
            elif (disturbance == "second scheduler" and node in others) or _met_another_binding(uid, bindings):
                self.tally.apart["rejected beside another scheduler's binding"] += 1
            else:
                self.tally.rejected.append(
                    f"{name} on {self._setups.get(node)}, after {disturbance}: {event['message']}"
                )

    def _try_everywhere(self, pod: Json) -> None:
        def admits(node: Node) -> bool:
            name = f"probe-{pod['metadata']['name']}-{node.name}"
            spec = pod["spec"] | {"schedulerName": "none"}
            placed = run_pod(node, {"metadata": {"name": name}, "spec": spec}, None, _PATIENCE)
            delete_pods(node, name, timeout=_PATIENCE)
            return "reason" not in placed["status"]

        nodes = [self._cluster.nodes[name] for name in self._setups]
        with ThreadPoolExecutor(len(nodes)) as pool:
            admitting = [node.name for node, admitted in zip(nodes, pool.map(admits, nodes), strict=True) if admitted]
        self.tally.tried += len(nodes)
        if admitting and MIGHT_REJECT in refusal(pod) and not re.search("object|agent", refusal(pod)):
            self.tally.apart['held back by "cannot tell"'] += 1
        elif admitting:
            self.tally.stranded.append(f"{pod['metadata']['name']} fits {self._setups[admitting[0]]}: {refusal(pod)}")


def _met_another_binding(uid: str, bindings: Sequence[Json]) -> bool:
    """Whether the other scheduler bound a pod to the same node at that moment. Jobs that pin nothing are not routed."""
    return any(
        other["reportingComponent"] != own["reportingComponent"]
        and other["message"].split()[-1] == own["message"].split()[-1]
        and abs(datetime.fromisoformat(other["eventTime"]) - datetime.fromisoformat(own["eventTime"])) < _SAME_MOMENT
        for own in bindings
        if own["involvedObject"]["uid"] == uid
        for other in bindings
    )


def _workload_of(pod: Json) -> str:
    return str(pod["metadata"].get("labels", {}).get("app", ""))


def _group_of(pod: Json) -> str:
    return str(pod["metadata"].get("labels", {}).get(GROUP_LABEL, ""))


def _demands_alignment(pod: Json) -> bool:
    return ALIGNMENT_ANNOTATION in pod["metadata"].get("annotations", {})


def _is_others(pod: Json) -> bool:
    """Whether it is a pod of the second scheduler."""
    return bool(pod["metadata"]["name"].startswith("other"))


def _is_busy(pod: Json) -> bool:
    is_job = pod["spec"]["restartPolicy"] == "Never"
    phase = pod["status"]["phase"]
    return (
        "deletionTimestamp" in pod["metadata"]
        or (phase == "Pending" and not refusal(pod))
        or (is_job and phase == "Running")
    )
