"""A kubelet that hears of its pods late, and an agent that publishes later still."""

import asyncio
import random
from itertools import product

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.verdict import judge
from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import format_quantity
from nrt_operator.nrt import names
from sandbox.simulated_node import SimulatedNode
from tests.support.simulation.api import Watch, key_of

TOPOLOGIES = "noderesourcetopologies"
INIT_SECONDS = "example.com/init-seconds"
_MOST_WAYS = 600


def has_several_containers(pod):
    return len(pod["spec"]["containers"]) + len(pod["spec"].get("initContainers", ())) > 1


def _demand_of(manifest):
    must_align = names.ALIGNMENT_ANNOTATION in manifest["metadata"].get("annotations", {})
    return Demand.of(Pod.parse(manifest, "")).aligned(must_align)


class Kubelet:
    """Runs the pods of one node. A pod drains for its whole grace period.

    A pod that demands alignment and would not get it counts as rejected.
    """

    def __init__(self, api, name, idle, lag):
        self._api, self.name, self._lag = api, name, lag
        self.books = SimulatedNode(name, idle)
        self.rejected, self.rejected_unforeseeably = [], []
        self.draining = set()
        self._seen, self._changed = set(), asyncio.Event()
        self._end_announced = {}
        """By pod, the first resource version from which a reader can tell that it ends."""
        self._timers = []
        totals = {name: format_quantity(amount, name) for name, amount in self.books.state().totals.items()}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        api.put("nodes", {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": totals}})
        self._watch = Watch(api, "pods", api.version, lambda: lag("kubelet"))
        self.tasks = [api.loop.create_task(each) for each in (self._follow_pods(), self._publish())]

    @property
    def running(self):
        return sorted(uid for uid, lasting in self.books.taken if lasting)

    def stop(self):
        for each in (*self.tasks, *self._timers):
            each.cancel()

    def finish(self, name, phase="Succeeded"):
        self._release(name)
        self._api.patch("pods", name, {"status": {"phase": phase}})
        self._end_announced.setdefault(name, self._api.version)

    def ended_after(self, version):
        """The pods whose end was announced after this resource version."""
        return {name for name, announced in self._end_announced.items() if announced > version}

    def surely_admits(self, manifest, without=()):
        """Whether it admits the pod, whichever of its draining pods and init containers end first."""
        demand, gone = _demand_of(manifest), [key for key in self.books.taken if key[0] in without]
        alike = {}
        for key, taken in self.books.taken.items():
            if key not in gone and (key[0] in self.draining or not key[1]):
                alike.setdefault(taken[:3], []).append([key, (key[0], False)])
        counts = [range(len(each) + 1) for each in alike.values()]
        for tried, chosen in enumerate(product(*counts)):
            ended = [
                key for each, count in zip(alike.values(), chosen, strict=True) for keys in each[:count] for key in keys
            ]
            if tried == _MOST_WAYS or not judge(self.books.state([*gone, *ended]), demand).admitted:
                return False
        return True

    async def _follow_pods(self):
        async for event in self._watch.events():
            pod, name = event["object"], key_of(event["object"])
            if pod["spec"].get("nodeName") != self.name:
                continue
            if event["type"] == "DELETED":
                self._end_announced.setdefault(name, self._watch.version)
                self._release(name)
            elif name not in self._seen:
                self._seen.add(name)
                self._admit(pod)
            elif "deletionTimestamp" in pod["metadata"] and name not in self.draining:
                self._end_announced.setdefault(name, self._watch.version)
                self.draining.add(name)
                seconds = pod["spec"]["terminationGracePeriodSeconds"] if name in self.running else 0
                self._later(seconds, self._drained, name)

    def _admit(self, pod):
        name = key_of(pod)
        is_misaligned = (demand := _demand_of(pod)).must_align and not judge(self.books.state(), demand).admitted
        if not is_misaligned and self.books.admit(pod, random.randrange(100)):
            self._api.patch("pods", name, {"status": {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}})
            self._later(float(pod["metadata"]["annotations"][INIT_SECONDS]), self._initialised, name)
        else:
            (self.rejected_unforeseeably if self._was_unforeseeable(pod) else self.rejected).append(name)
            self._api.patch("pods", name, {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}})
        self._changed.set()

    def _was_unforeseeable(self, pod):
        """More room can get a pod of several containers rejected, and no binder knows of an end that is unannounced."""
        is_delicate = has_several_containers(pod) or _demand_of(pod).must_align
        return is_delicate and self.ended_after(self._api.known_at_binding[key_of(pod)])

    def _later(self, seconds, action, name):
        self._timers.append(self._api.loop.call_later(seconds, action, name))

    def _initialised(self, name):
        self.books.end_init_containers(name)
        self._changed.set()

    def _drained(self, name):
        self.finish(name, "Failed")
        self._api.remove("pods", name)

    def _release(self, name):
        self.books.remove(name)
        self.draining.discard(name)
        self._changed.set()

    async def _publish(self):
        published = None
        while True:
            self._changed.clear()
            body = self.books.topology.to_wire("v1alpha2")
            await asyncio.sleep(self._lag("agent"))
            if body != published:
                self._api.put(TOPOLOGIES, published := body)
            await self._changed.wait()
