"""kube-scheduler's queue, its check of a node's totals, and its calls to an extender, in the order of its source.

It leaves out the retry after five minutes, so a pod that nothing requeues waits for good.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import parse_quantity
from tests.support.simulation.api import Watch, key_of
from tests.support.simulation.volumes import CLAIMS, SELECTED_NODE, claim_of, volume_node


class ExtenderError(Exception):
    """A call to the extender has failed."""


def requests_of(pod):
    return Counter(Pod.parse(pod, "").total_requests)


def is_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


class KubeScheduler:
    """`call(verb, body)` asks the extender."""

    def __init__(self, api, call, lag):
        self._api, self._call, self._lag = api, call, lag
        self._pods, self._nodes, self._requests = {}, {}, {}
        self.assumed = {}
        self._ready_at, self._unschedulable, self._attempts = {}, {}, Counter()
        self._in_flight, self._stirred = None, False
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

    def has_totals(self, pod, node):
        """The plugin NodeResourcesFit."""
        used = Counter(self._requests.get(key_of(pod)) or requests_of(pod))
        wanted = set(used)
        for name in self._pods_on(node):
            used.update(self._requests[name])
        return all(used[name] <= self._nodes[node].get(name, 0) for name in wanted)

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
        name, old = key_of(pod), self._pods.get(key_of(pod))
        if deleted or is_finished(pod) or pod["spec"].get("nodeName"):
            for each in (self._ready_at, self._unschedulable, self.assumed):
                each.pop(name, None)
        if deleted or is_finished(pod):
            if self._pods.pop(name, None) and pod["spec"].get("nodeName"):
                self._requeue_all()
            return
        self._pods[name] = pod
        if old is None:
            self._requests[name] = requests_of(pod)
        if not pod["spec"].get("nodeName"):
            if old is None:
                self._ready_at[name] = 0
            self._stirred |= name == self._in_flight
            self._requeue(name)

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
                name = max(ready, key=lambda name: self._pods[name]["spec"]["priority"])
                del self._ready_at[name]
                self._in_flight, self._stirred = name, False
                self._attempts[name] += 1
                await self._schedule(self._pods[name])
                self._in_flight = None
                continue
            self._wake.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self._ready_at.values(), default=now + 3600) - now + 0.001):
                    await self._wake.wait()

    async def _schedule(self, pod):
        try:
            reasons = {}
            if not (passed := await self._filter(pod, list(self._nodes), reasons)):
                counted = sorted(f"{count} {reason}" for reason, count in Counter(reasons.values()).items())
                self._failed(pod, "Unschedulable", ", ".join(counted))
                return
            node = await self._best(pod, passed)
        except ExtenderError as error:
            self._failed(pod, "SchedulerError", str(error))
            return
        self.assumed[key_of(pod)] = node
        self._bindings.add(task := asyncio.create_task(self._bind(pod, node)))
        task.add_done_callback(self._bindings.discard)

    async def _filter(self, pod, nodes, reasons):
        tied_to = volume_node(self._api, pod)
        feasible = [node for node in nodes if tied_to in (None, node) and self.has_totals(pod, node)]
        reasons |= {node: "Insufficient resources" for node in nodes if node not in feasible}
        if not feasible:
            return []
        random.shuffle(feasible)  # the real one checks nodes in parallel
        reply = await self._call("filter", {"Pod": pod, "NodeNames": feasible})
        reasons |= reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]
        assert set(reply["NodeNames"]) <= set(feasible)
        return reply["NodeNames"]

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

    def _failed(self, pod, reason, message):
        name = key_of(pod)
        if name not in self._pods or self._pods[name]["spec"].get("nodeName"):
            return
        waits = reason == "Unschedulable" and not self._stirred
        backoff = min(2 ** (self._attempts[name] - 1), 10)
        (self._unschedulable if waits else self._ready_at)[name] = self._api.loop.time() + backoff
        self._wake.set()
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        if (current := self._api.all("pods").get(name)) and not current["spec"].get("nodeName"):
            self._api.patch("pods", name, {"status": {"conditions": [condition]}})
