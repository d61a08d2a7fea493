"""kube-scheduler's queue, check of a node's totals, preemption and calls to an extender, in the order of its source.

The retry after five minutes comes only on request, so a pod that nothing requeues waits for good.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from nrt_operator.model.autoscaling import PLACEHOLDER_SCHEDULER
from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import parse_quantity
from tests.support.simulation.api import Watch, key_of
from tests.support.simulation.placement_rules import has_rules, passes_rules
from tests.support.simulation.volumes import CLAIMS, SELECTED_NODE, claim_of, volume_node

UNCHANGED = object()


class ExtenderError(Exception):
    """A call to the extender has failed."""


def requests_of(pod):
    return Counter(Pod.parse(pod, "").total_requests)


def is_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def host_ports(pod):
    return {port["hostPort"] for each in pod["spec"]["containers"] for port in each.get("ports", ())}


def tolerates(pod, node):
    """By the taints' keys alone."""
    keys = {each["key"] for each in pod["spec"].get("tolerations", ())}
    return all(each["key"] in keys for each in node.get("spec", {}).get("taints", ()))


def priority_of(pod):
    return pod["spec"]["priority"]


def was_preempted(pod):
    reasons = [each.get("reason") for each in pod["status"].get("conditions", ())]
    return "deletionTimestamp" in pod["metadata"] and "PreemptionByScheduler" in reasons


class KubeScheduler:
    """`call(verb, body)` asks the extender."""

    def __init__(self, api, call, lag):
        self._api, self._call, self._lag = api, call, lag
        self._pods, self._nodes, self._requests = {}, {}, {}
        self.assumed = {}
        self._ready_at, self._unschedulable, self.attempts = {}, {}, Counter()
        self._in_flight, self._stirred, self._updated = None, False, False
        self._nominated, self._has_seen_rules = {}, False
        self.most_candidates = 100
        """The nodes that one attempt at preemption proposes."""
        self._refused_by_extender = set()
        """An update of the pod itself requeues only these."""
        self._wake = asyncio.Event()
        self._bindings = set()
        followers = (self._follow("pods", self._pod_changed), self._follow("nodes", self._node_changed))
        self.tasks = [api.loop.create_task(each) for each in (*followers, self._run())]

    @property
    def is_idle(self):
        return not (self._ready_at or self._in_flight or self.assumed)

    def stop(self):
        for task in (*self.tasks, *self._bindings):
            task.cancel()

    def retry_after_five_minutes(self, names):
        for name in set(names) - self._refused_by_extender:
            self._requeue(name)

    def has_totals(self, pod, node, without=()):
        """The plugins that filter, with the nominated pods that it must give way to."""
        used = Counter(self._requests.get(key_of(pod)) or requests_of(pod))
        wanted = set(used)
        nominated = [name for name, at in self._nominated.items() if at == node and name != key_of(pod)]
        ahead = [name for name in nominated if priority_of(self._pods[name]) >= pod["spec"].get("priority", 0)]
        for name in {*self._pods_on(node), *ahead}.difference(without):
            used.update(self._requests[name])
            if host_ports(pod) & host_ports(self._pods[name]):
                return False
        has_room = all(used[name] <= self._nodes[node].get(name, 0) for name in wanted)
        return has_room and self._obeys(pod, node, without, ahead)

    def _obeys(self, pod, node, without, ahead):
        if not (self._has_seen_rules or has_rules(pod)):
            return True
        labels = {name: each["metadata"].get("labels", {}) for name, each in self._api.all("nodes").items()}
        nodes = {name: each["spec"].get("nodeName", self.assumed.get(name)) for name, each in self._pods.items()}
        placed = [(self._pods[name], at) for name, at in nodes.items() if at in labels and name not in without]
        expected = [(self._pods[name], node) for name in ahead]
        return all(passes_rules(pod, node, each, labels) for each in (placed, placed + expected))

    def waits_for_victims(self, pod):
        nominated = pod["status"].get("nominatedNodeName")
        return bool(nominated) and any(map(was_preempted, self._below(pod, nominated)))

    def _pods_on(self, node):
        return [name for name, pod in self._pods.items() if pod["spec"].get("nodeName", self.assumed.get(name)) == node]

    async def _follow(self, plural, handle):
        for body in self._api.all(plural).values():
            handle(body, False)
        async for event in Watch(self._api, plural, self._api.version, lambda: self._lag("scheduler")).events():
            handle(event["object"], event["type"] == "DELETED")

    def _node_changed(self, node, deleted):
        if deleted:
            del self._nodes[key_of(node)]
        else:
            allocatable = node["status"]["allocatable"]
            self._nodes[key_of(node)] = {name: parse_quantity(amount) for name, amount in allocatable.items()}
            self._requeue_all()

    def _pod_changed(self, pod, deleted):
        if pod["spec"].get("schedulerName") == PLACEHOLDER_SCHEDULER:
            return
        name, old = key_of(pod), self._pods.get(key_of(pod))
        self._has_seen_rules |= has_rules(pod)
        is_newly_bound = pod["spec"].get("nodeName") and not (old and old["spec"].get("nodeName"))
        # A deleted pod's binding fails, which frees its room. A bound pod may be the one that an affinity needs.
        if (deleted and name in self.assumed) or (self._has_seen_rules and is_newly_bound):
            self._requeue_all()
        if deleted or is_finished(pod) or pod["spec"].get("nodeName"):
            for each in (self._ready_at, self._unschedulable, self.assumed):
                each.pop(name, None)
            was_nominated = old and not old["spec"].get("nodeName") and old["status"].get("nominatedNodeName")
            if self._nominated.pop(name, None) or was_nominated:
                self._requeue_all()
        if deleted or is_finished(pod):
            if self._pods.pop(name, None) and pod["spec"].get("nodeName"):
                self._requeue_all()
            return
        self._pods[name] = pod
        if old is None:
            self._requests[name] = requests_of(pod)
        if not (pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates")):
            self._pending_pod_changed(name, old, pod)

    def _pending_pod_changed(self, name, old, pod):
        if old is None:
            self._ready_at[name] = 0
            self._wake.set()
        was, now = old and old["status"].get("nominatedNodeName"), pod["status"].get("nominatedNodeName")
        if was != now:
            self._nominate(name, now)
        self._updated |= name == self._in_flight
        if name in self._refused_by_extender:
            self._requeue(name)

    def _nominate(self, name, node):
        if self._nominated.pop(name, node) != node:
            self._requeue_all()
        if node:
            self._nominated[name] = node

    def _requeue_all(self):
        self._stirred = True
        for name in list(self._unschedulable):
            self._requeue(name)

    def _requeue(self, name):
        if name in self._unschedulable:
            self._ready_at[name] = self._unschedulable.pop(name)
        self._wake.set()

    async def _run(self):
        while True:
            now = self._api.loop.time()
            if ready := [name for name, at in self._ready_at.items() if at <= now]:
                name = max(ready, key=lambda name: priority_of(self._pods[name]))
                del self._ready_at[name]
                self._in_flight, self._stirred, self._updated = name, False, False
                self._refused_by_extender.discard(name)
                self.attempts[name] += 1
                await self._schedule(self._pods[name])
                self._in_flight = None
                continue
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self._ready_at.values(), default=now + 3600) - now + 0.001):
                    await self._wake.wait()

    async def _schedule(self, pod):
        try:
            reasons, unresolvable, passed = {}, set(), []
            if (nominated := pod["status"].get("nominatedNodeName")) in self._nodes:
                with suppress(ExtenderError):
                    passed = await self._filter(pod, [nominated], reasons, unresolvable)
            if not (passed := passed or await self._filter(pod, list(self._nodes), reasons, unresolvable)):
                counted = sorted(f"{count} {reason}" for reason, count in Counter(reasons.values()).items())
                nomination, why = await self._preempt(pod, unresolvable)
                self._failed(pod, "Unschedulable", ", ".join([*counted, f"preemption: {why}"]), nomination)
                return
            node = await self._best(pod, passed)
        except ExtenderError as error:
            self._failed(pod, "SchedulerError", str(error))
            return
        self.assumed[key_of(pod)] = node
        self._nominated.pop(key_of(pod), None)
        self._bindings.add(task := asyncio.create_task(self._bind(pod, node)))
        task.add_done_callback(self._bindings.discard)

    async def _filter(self, pod, nodes, reasons, unresolvable):
        tied_to = volume_node(self._api, pod)
        feasible = [node for node in nodes if tied_to in (None, node) and self.has_totals(pod, node)]
        feasible = [node for node in feasible if tolerates(pod, self._api.all("nodes").get(node, {}))]
        reasons |= {node: "Insufficient resources" for node in nodes if node not in feasible}
        unresolvable.update(node for node in nodes if tied_to not in (None, node))
        if not feasible:
            return []
        random.shuffle(feasible)  # the real one checks nodes in parallel
        reply = await self._call("filter", {"Pod": pod, "NodeNames": feasible})
        reasons |= reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]
        unresolvable.difference_update(feasible)
        unresolvable.update(reply["FailedAndUnresolvableNodes"])
        assert set(reply["NodeNames"]) <= set(feasible)
        if len(reply["NodeNames"]) < len(feasible):
            self._refused_by_extender.add(key_of(pod))
        return reply["NodeNames"]

    async def _preempt(self, pod, unresolvable):
        """The pod's nomination from now on, and the message."""
        if (pod := self._pods.get(key_of(pod))) is None:
            return UNCHANGED, "the pod is gone"
        if self.waits_for_victims(pod) and pod["status"]["nominatedNodeName"] not in unresolvable:
            return UNCHANGED, "not eligible due to a terminating pod on the nominated node"
        found = {node: self._victims(pod, node) for node in self._nodes if node not in unresolvable}
        if not (proposed := {node: {"Pods": [{"UID": uid} for uid in uids]} for node, uids in found.items() if uids}):
            return (UNCHANGED, "expected at least one victim pod") if [] in found.values() else (None, "not helpful")
        if len(proposed) > self.most_candidates:
            proposed = dict(random.sample(sorted(proposed.items()), self.most_candidates))
        try:
            reply = await self._call("preempt", {"Pod": pod, "NodeNameToMetaVictims": proposed})
        except ExtenderError as error:
            return UNCHANGED, str(error)
        for node, victims in reply["NodeNameToMetaVictims"].items():
            names = [each["UID"] for each in victims["Pods"]]
            assert names
            if not set(names) <= set(self._pods_on(node)):
                return UNCHANGED, "the extender names a pod that is not on the node"
            self._evict(pod, node, names)
            return node, "found a potential placement"
        return UNCHANGED, "no candidate node for preemption"

    def _below(self, pod, node):
        return [each for each in map(self._pods.get, self._pods_on(node)) if priority_of(each) < priority_of(pod)]

    def _victims(self, pod, node):
        victims = [key_of(each) for each in sorted(self._below(pod, node), key=priority_of, reverse=True)]
        if not (victims and self.has_totals(pod, node, victims)):
            return None
        for spared in list(victims):
            if self.has_totals(pod, node, rest := [each for each in victims if each != spared]):
                victims = rest
        return victims

    def _evict(self, pod, node, victims):
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        for name in victims:
            victim = self._api.patch("pods", name, {"status": {"conditions": [condition]}})
            if victim and "deletionTimestamp" not in victim["metadata"]:
                self._api.note_eviction(name, key_of(pod), node)
                self._api.delete_pod(name)
        for name, at in list(self._nominated.items()):
            if at == node and priority_of(self._pods[name]) < priority_of(pod):
                self._api.patch("pods", name, {"status": {"nominatedNodeName": None}})

    async def _best(self, pod, nodes):
        scores = {}
        if len(nodes) > 1:
            with suppress(ExtenderError):
                reply = await self._call("prioritize", {"Pod": pod, "NodeNames": nodes})
                scores = {each["Host"]: each["Score"] for each in reply}
        return max(nodes, key=lambda node: scores.get(node, 0))

    async def _bind(self, pod, node):
        name = key_of(pod)
        if claim := claim_of(self._api, pod):  # the plugin VolumeBinding
            if not volume_node(self._api, pod):
                self._api.patch(CLAIMS, key_of(claim), {"metadata": {"annotations": {SELECTED_NODE: node}}})
            while not claim_of(self._api, pod)["spec"]:
                await asyncio.sleep(1)
        await asyncio.sleep(random.random() * self._lag("binding"))  # so a later pod's calls can come first
        try:
            await self._call("bind", {"PodName": name, "PodNamespace": "default", "PodUID": name, "Node": node})
        except ExtenderError as error:
            if self.assumed.pop(name, None):
                self._requeue_all()
                self._failed(pod, "SchedulerError", str(error))

    def _failed(self, pod, reason, message, nomination=None):
        name = key_of(pod)
        if name not in self._pods or self._pods[name]["spec"].get("nodeName"):
            return
        is_stirred = self._stirred or (self._updated and name in self._refused_by_extender)
        waits = reason == "Unschedulable" and not is_stirred
        backoff = min(2 ** (self.attempts[name] - 1), 10)
        (self._unschedulable if waits else self._ready_at)[name] = self._api.loop.time() + backoff
        self._wake.set()
        status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason, "message": message}]}
        if nomination is not UNCHANGED:
            self._nominate(name, nomination)
            if nomination != self._pods[name]["status"].get("nominatedNodeName"):
                status["nominatedNodeName"] = nomination
        if (current := self._api.all("pods").get(name)) and not current["spec"].get("nodeName"):
            self._api.patch("pods", name, {"status": status})
