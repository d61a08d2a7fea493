"""Hunts for orders of events in which the extender breaks what must always hold.

`python -m benchmarks.state_machine` runs it for longer. tests/e2e/test_extender.py has the real kubelets.
"""

import gc
import io
import json
import random
from contextlib import redirect_stderr, redirect_stdout
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from nrt_operator.cli.main import main
from nrt_operator.cluster.informer import version_of
from nrt_operator.nrt import names
from sandbox import NIC, container, pod
from sandbox.workloads import member
from tests.support.simulation.api import BINDING_FAULTS, key_of
from tests.support.simulation.kube_scheduler import is_finished, priority_of
from tests.support.simulation.kubelet import TOPOLOGIES, has_several_containers
from tests.support.simulation.volumes import volume_node, with_volume
from tests.support.simulation.world import HOSTS, USUAL_LAGS, World

SHAPES = {
    "9 CPUs": pod("", container(9)),
    "6 CPUs": pod("", container(6)),
    "1 CPU": pod("", container(1, "100Mi")),
    "100m": pod("", container("100m", "100Mi")),
    "a whole zone": pod("", container(14, "8Gi")),
    "two zones": pod("", container(20, "40Gi")),
    "much memory": pod("", container(2, "20Gi")),
    "CPUs and NICs": pod("", container(4, "1Gi", {NIC: 3})),
    "Burstable with NICs": pod("", container("500m", "1Gi", {NIC: 2}, guaranteed=False)),
    "Burstable": pod("", container(2, "1Gi", guaranteed=False)),
    "4 and 10 CPUs": pod("", container(4), container(10)),
    "two with NICs": pod("", container(3, "1Gi", {NIC: 1}), container(3, "1Gi", {NIC: 2})),
    "100m with init": pod("", container("100m", "100Mi"), init=[container("100m", "200Mi")]),
    "8 CPUs with init": pod("", container(8), init=[container(2, "12Gi")]),
}
ONE_CONTAINER = ["9 CPUs", "6 CPUs", "a whole zone", "much memory", "CPUs and NICs"]
NODES = st.tuples(
    st.sampled_from(["single-numa-node", "single-numa-node", "restricted", "best-effort", "none"]),
    st.sampled_from(["container", "pod"]),
    st.sampled_from(["Static", "Static", "None"]),
)
PAUSES = st.sampled_from([0, 0.004, 0.02, 0.1, 1, 6])
PICK = st.integers(0, 63)
FOREVER = 10**6
PRIORITIES, DRAINS, INITS = (0, 0, 100, 1000), (0, 0.05, 2, FOREVER), (0.02, 2, FOREVER)
QUIET = 45
"""Longer than any back-off, expiry or rate limit that a pod can wait for."""
LONGEST_BACKOFF = 330
"""Of a preemptor that has lost its room."""


def picked(choices, index):
    return sorted(choices)[index % len(choices)]


class Scheduling(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.serial = World(), count()
        self.groups = {}
        """The names of each group's pods."""
        self.disturbed = set()
        """The groups that existed when a node left."""
        self.last_fault = 0
        """The resource version at that time."""
        self.forgotten = set()
        """The pods that waited when an extender restarted alone. It has lost the victims that were proposed."""

    def teardown(self):
        try:
            if not (self.world.rejected or self.world.leader is None):
                self.events_stop()
                for kubelet in self.world.kubelets.values():
                    for name in list(kubelet.draining):
                        self.world.api.remove("pods", name)
                self.events_stop()
        finally:
            self.world.close()

    @property
    def running(self):
        return {name: kubelet for kubelet in self.world.kubelets.values() for name in kubelet.running}

    @property
    def unreserved_nodes(self):
        return [node for node in self.world.kubelets if node not in self.world.leader.extender.cache.reserved]

    @initialize(nodes=st.lists(NODES, min_size=1, max_size=3), seed=st.integers(0, 999))
    def start(self, nodes, seed):
        """The nodes are partly filled at first, since most faults need a node that is nearly full."""
        for node in nodes:
            self.node_joins(node, 0)
        rng = random.Random(seed)
        for shape in rng.choices(list(SHAPES), k=rng.randint(0, 6 * len(nodes))):
            self.pods_arrive([shape], 1, rng.choice(PRIORITIES), rng.choice(DRAINS), rng.choice(INITS), 0.1)

    @precondition(lambda self: len(self.world.pods) < 40)
    @rule(
        shapes=st.lists(st.sampled_from(list(SHAPES)), min_size=1, max_size=3),
        copies=st.sampled_from([1, 1, 2, 3, 8]),
        priority=st.sampled_from(PRIORITIES),
        drain=st.sampled_from(DRAINS),
        init=st.sampled_from(INITS),
        pause=PAUSES,
    )
    def pods_arrive(self, shapes, copies, priority, drain, init, pause):
        for shape in shapes * copies:
            manifest = SHAPES[shape] | {"metadata": {"name": f"p{next(self.serial)}"}}
            self.world.create_pod(manifest, priority, drain, init)
        self.world.advance(pause)

    @precondition(lambda self: len(self.world.pods) < 40)
    @rule(shapes=st.lists(st.sampled_from(ONE_CONTAINER), min_size=1, max_size=5), plain=st.booleans(), pause=PAUSES)
    def pods_with_volumes_arrive(self, shapes, plain, pause):
        for shape in shapes:
            manifest = SHAPES[shape] | {"metadata": {"name": f"p{next(self.serial)}"}}
            self.world.create_pod(with_volume(self.world.api, manifest))
            if plain:
                self.pods_arrive([shape], 1, 0, 0, 0, 0)
        self.world.advance(pause)

    @precondition(lambda self: len(self.world.pods) < 45)
    @rule(
        shape=st.sampled_from(list(SHAPES)), priority=st.sampled_from([500, 2000]), many=st.integers(1, 3), pause=PAUSES
    )
    def urgent_pods_arrive(self, shape, priority, many, pause):
        self.pods_arrive([shape], many, priority, 0, 0.02, pause)

    @precondition(lambda self: len(self.world.pods) < 40)
    @rule(
        shapes=st.lists(st.sampled_from([*ONE_CONTAINER, "Burstable"]), min_size=1, max_size=2),
        copies=st.integers(2, 3),
        priority=st.sampled_from([0, 700]),
        between=st.sampled_from([0, 0.02, 2]),
    )
    def group_arrives(self, shapes, copies, priority, between):
        group = f"g{next(self.serial)}"
        self.groups[group] = [f"p{next(self.serial)}" for _ in shapes * copies]
        for name, shape in zip(self.groups[group], shapes * copies, strict=True):
            manifest = member(SHAPES[shape] | {"metadata": {"name": name}}, group, len(shapes) * copies)
            self.world.create_pod(manifest, priority)
            self.world.advance(between)

    @precondition(lambda self: len(self.world.pods) < 40)
    @rule(shape=st.sampled_from(list(SHAPES)), priority=st.sampled_from(PRIORITIES), pause=PAUSES)
    def pod_demands_alignment(self, shape, priority, pause):
        metadata = {"name": f"p{next(self.serial)}", "annotations": {names.ALIGNMENT_ANNOTATION: "required"}}
        self.world.create_pod(SHAPES[shape] | {"metadata": metadata}, priority)
        self.world.advance(pause)

    @precondition(lambda self: self.world.pods)
    @rule(first=PICK, many=st.sampled_from([1, 1, 3, 10]), pause=PAUSES)
    def pods_are_deleted(self, first, many, pause):
        for name in [picked(self.world.pods, first + index) for index in range(many)]:
            self.world.api.delete_pod(name)
        self.world.advance(pause)

    @precondition(lambda self: self.running)
    @rule(index=PICK, vanishes=st.booleans(), pause=PAUSES)
    def pod_ends(self, index, vanishes, pause):
        name = picked(self.running, index)
        kubelet = self.running[name]
        if vanishes or name in kubelet.draining:
            self.world.api.remove("pods", name)
        else:
            kubelet.finish(name)
        self.world.advance(pause)

    @precondition(lambda self: len(self.world.kubelets) < 4)
    @rule(node=NODES, pause=PAUSES)
    def node_joins(self, node, pause):
        self.world.add_node(f"n{next(self.serial)}", *node)
        self.world.advance(pause)

    @precondition(lambda self: len(self.world.kubelets) > 1)
    @rule(index=PICK, pause=PAUSES)
    def node_leaves(self, index, pause):
        self.disturbed.update(self.groups)
        self.world.remove_node(picked(self.world.kubelets, index))
        self.world.advance(pause)

    @rule(what=st.sampled_from(sorted(USUAL_LAGS)), seconds=st.sampled_from([0.05, 0.3, 2, 7]))
    def something_lags(self, what, seconds):
        self.world.lags[what] = seconds

    @rule(faults=st.lists(st.sampled_from(BINDING_FAULTS), min_size=1, max_size=3))
    def bindings_go_wrong(self, faults):
        self.world.api.binding_faults.extend(faults)

    @rule(down_for=st.sampled_from([0.5, 5]), with_scheduler=st.booleans(), pause=PAUSES)
    def extender_restarts(self, down_for, with_scheduler, pause):
        self.world.kill_extender()
        self.world.advance(down_for)
        self.world.start_extender()
        self.last_fault = self.world.api.version
        if with_scheduler:
            self.world.restart_scheduler()
        else:
            self.forgotten.update(self.world.waiting)
        self.world.advance(pause)

    @rule(on_other_host=st.booleans(), pause=PAUSES)
    def scheduler_restarts(self, on_other_host, pause):
        self.world.restart_scheduler(on_other_host=on_other_host)
        self.last_fault = self.world.api.version
        self.world.advance(pause)

    @invariant()
    def the_kubelet_admits_each_pod_that_we_bind(self):
        assert self.world.rejected == []

    @rule()
    def events_stop(self):
        """Then no pod waits that fits somewhere or that a volume has tied to a node, and writes stop."""
        world = self.world
        world.lags, versions = dict(USUAL_LAGS), []
        world.advance(5)
        standby = next(host for host in HOSTS if host != world.api.leader)
        of_standby = world.api.writes[standby]
        world.api.binding_faults.clear()
        world.scheduler.retry_after_five_minutes(self.forgotten)
        self.forgotten.clear()
        while len(versions) < 2 or versions[-1] != versions[-2]:
            assert len(versions) < 10, "the writes do not stop"
            world.advance(QUIET)
            versions.append((world.api.version, world.api.writes.total()))
        assert (world.rejected, world.api.writes[standby]) == ([], of_standby)
        cache = world.leader.extender.cache
        cached = world.loop.run_until_complete(pods_by_node(cache, world.kubelets))
        assert all(world.pods[uid]["spec"]["nodeName"] == node for node, uid in cached), "the cache has a stray pod"
        for group, members in self.groups.items():
            self.check_group(group, members)
        for name in self.waiting_alone:
            waiting, tied_to = world.pods[name], volume_node(world.api, world.pods[name])
            if tied_to in world.kubelets:  # the node's totals are kube-scheduler's to keep
                assert not world.scheduler.has_totals(waiting, tied_to), f"{name} is stranded: {waiting['status']}"
            elif not tied_to:
                fitting = [node for node in self.unreserved_nodes if world.kubelets[node].surely_admits(waiting)]
                assert fitting == [], f"{name} waits: {waiting['status']}"
        if self.waiting_beside_victims():
            world.advance(LONGEST_BACKOFF)
        could_preempt, in_vain = self.waiting_beside_victims(), list(filter(self.was_in_vain, world.api.evictions))
        assert not could_preempt, f"these pods could preempt: {could_preempt}"
        assert not in_vain, f"evicted in vain: {in_vain}"
        event("pods waited" if world.waiting else "all pods ran")
        event("pods were preempted" if world.api.evictions else "no pod was preempted")

    @property
    def waiting_alone(self):
        members = {name for each in self.groups.values() for name in each}
        return [name for name in self.world.waiting if name not in members]

    def check_group(self, group, members):
        """A group that no one has touched is bound whole or not at all, and waits only if its pods do not fit."""
        world = self.world
        pods = [world.pods.get(name) for name in members]
        if not all(each and "deletionTimestamp" not in each["metadata"] and not is_finished(each) for each in pods):
            return
        waiting = [each for each in pods if not each["spec"].get("nodeName")]
        assert len(waiting) in (0, len(pods)) or group in self.disturbed, (
            f"{group} is partly bound: {waiting[0]['status']}"
        )
        free = self.unreserved_nodes
        homes = [[node for node in free if world.kubelets[node].surely_admits(each)] for each in waiting]
        is_spread = any(len(set(chosen)) == len(waiting) for chosen in product(*homes))
        assert not (waiting and is_spread), f"{group} waits: {waiting[0]['status']}"
        event("a group waited" if waiting else "a group ran")

    def awaits_room(self, name):
        """Whether the pod will fit where it has a reservation, once the pods that are draining there have ended."""
        world = self.world
        return any(
            kubelet.draining and kubelet.surely_admits(world.pods[name], kubelet.draining)
            for node, kubelet in world.kubelets.items()
            if any(uid == name for uid, _ in world.leader.extender.cache.reserved.get(node, ()))
        )

    def waiting_beside_victims(self):
        world, found = self.world, []
        for name in [name for name in self.waiting_alone if not self.awaits_room(name)]:
            if world.scheduler.waits_for_victims(world.pods[name]):  # even if the room has gone to a more urgent pod
                continue
            for node in self.unreserved_nodes:
                kubelet, priority = world.kubelets[node], priority_of(world.pods[name])
                lower = {each for each in kubelet.running if priority_of(world.pods[each]) < priority}
                if lower - kubelet.draining and kubelet.surely_admits(world.pods[name], lower):
                    found.append((name, node))
        return found

    def did_group_evict_in_vain(self, group, eviction):
        world, members = self.world, self.groups[group]
        if group in self.disturbed or self.last_fault > eviction.version or not world.pods.keys() >= set(members):
            return False
        priority = priority_of(world.pods[members[0]])
        later = (each for node in world.kubelets for each in arrivals(world.api, node, after=eviction.version))
        reserved = {uid for each in world.leader.extender.cache.reserved.values() for uid, _ in each}
        is_served = all(name in reserved or name not in world.waiting for name in members)
        return not (is_served or any(priority_of(each) > priority for each in later))

    def was_in_vain(self, eviction):
        """Short of a fault or a pod of higher priority, the preemptor runs, and has one set of victims."""
        world, preemptor = self.world, self.world.pods.get(eviction.preemptor)
        if preemptor is None or eviction.node not in world.kubelets:
            return False
        if group := preemptor["metadata"].get("labels", {}).get(names.GROUP_LABEL):
            return self.did_group_evict_in_vain(group, eviction)
        victims = {each.victim for each in world.api.evictions}
        if has_several_containers(preemptor) and world.kubelets[eviction.node].ended_after(eviction.version) - victims:
            return False  # more room can get such a pod rejected
        for each in arrivals(world.api, eviction.node, after=eviction.version):
            is_new = key_of(each) != eviction.preemptor
            if is_new and (priority_of(each) > priority_of(preemptor) or self.last_fault > eviction.version):
                return False
        own = [each for each in world.api.evictions if each.preemptor == eviction.preemptor]
        if any(each.version > eviction.version and each.node != eviction.node for each in own):
            return True
        return not (preemptor["spec"].get("nodeName") or self.awaits_room(eviction.preemptor))

    @invariant()
    def fit_and_filter_agree(self):
        """It asks about a pod that exists, whenever the extender has heard of all that `fit` would read."""
        world = self.world
        if not world.pods or world.scheduler.assumed:
            return
        if not all(each.live for each in world.leader.extender.reflectors) or not all(
            watch.is_current for watch in world.api.watches
        ):
            return
        version, manifest = world.api.version, world.pods[picked(world.pods, world.api.version)]
        probe = pod("probe", *manifest["spec"]["containers"], init=manifest["spec"].get("initContainers", ()))
        if not (nodes := [node for node in world.api.all(TOPOLOGIES) if world.scheduler.has_totals(probe, node)]):
            return
        reply = world.loop.run_until_complete(world.call("filter", {"Pod": probe, "NodeNames": nodes}))
        if world.api.version == version and not world.scheduler.assumed and not world.leader.extender.cache.assumed:
            for node, row in answer_of_fit(probe, world).items():
                # Totals are kube-scheduler's part. Only the extender knows for how long an agent has been silent.
                is_about_totals, refusal = " in all;" in row["reason"], reply["FailedAndUnresolvableNodes"].get(node)
                if (
                    node in nodes
                    and node in self.unreserved_nodes
                    and not is_about_totals
                    and "agent" not in str(refusal)
                ):
                    assert row["admitted"] == (refusal is None), (row, refusal)
            event("fit was compared with filter")


async def pods_by_node(cache, nodes):
    return [(node, each.uid) for node in nodes for each in cache[node].pods if each.uid not in cache.assumed]


def arrivals(api, node, after):
    """The pods that were bound or nominated to the node after this resource version."""
    yield from (pod for version, at, pod in api.lost_bindings if pod and at == node and version > after)
    earlier = set()
    for body in (each["object"] for each in api.history["pods"]):
        if version_of(body) <= after:
            earlier.update([key_of(body)] if body["spec"].get("nodeName") else [])
        elif key_of(body) not in earlier and node in (
            body["spec"].get("nodeName"),
            body["status"].get("nominatedNodeName"),
        ):
            yield body


def answer_of_fit(manifest, world):
    items = [body for plural in (TOPOLOGIES, "nodes", "pods") for body in world.api.all(plural).values()]
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        (saved := Path(folder, "saved.json")).write_text(json.dumps(items))
        (asked := Path(folder, "pod.json")).write_text(json.dumps(manifest))
        main(["fit", str(asked), "--objects", str(saved), "-o", "json"])
    gc.unfreeze()
    return {row["node"]: row for row in json.loads(out.getvalue())}


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(stateful_step_count=30, phases=[Phase.generate])  # shrinking takes many minutes
