"""The real extender among a simulated API server, kube-scheduler and kubelets, on a clock that skips all waiting."""

import asyncio
import json
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import looptime

from nrt_operator.extender.verbs import Extender
from nrt_operator.service.health import Health
from nrt_operator.settings.extender import ExtenderSettings
from sandbox.made_up_nodes import idle_object
from tests.support.fake_clock import LoopClock
from tests.support.simulation.api import LATENCY, Api, Client, Watch, key_of, merged
from tests.support.simulation.kube_scheduler import ExtenderError, KubeScheduler, was_preempted
from tests.support.simulation.kubelet import INIT_SECONDS, TOPOLOGIES, Kubelet
from tests.support.simulation.volumes import CLAIMS, provision

USUAL_LAGS = {"kubelet": 0.01, "agent": 0.03, "scheduler": 0.005, "binding": 0.005, "provisioner": 3}
USUAL_LAGS |= dict.fromkeys(("pods", TOPOLOGIES, CLAIMS), 0.005)
"""In seconds. The last three are the extender's watches."""
HOSTS = ("first", "second")


class Replica:
    """One extender, with the tasks that end when it is killed."""

    def __init__(self, world, host):
        self.client = Client(world.api, host, world.lag)
        with patch("socket.gethostname", return_value=host):
            self.extender = Extender(world.settings, self.client, Health(60), LoopClock())
        self.tasks = {world.loop.create_task(each) for each in self.extender.loops()}


@cache
def _idle(policy, scope, memory):
    return idle_object(topology_manager_policy=policy, topology_manager_scope=scope, memory_manager_policy=memory)


class World:
    """Nothing happens in it but during `advance`."""

    def __init__(self, **settings):
        self.loop = looptime.new_event_loop(start=1000, noop_cycles=0, _enabled=True)
        self.settings, self._crashes = ExtenderSettings(leader_lease="default/scheduler", **settings), []
        self.loop.set_exception_handler(lambda _, context: self._crashes.append(context))
        self.api, self.lags, self.kubelets = Api(self.loop), dict(USUAL_LAGS), {}
        self.rejected, self.rejected_unforeseeably = [], []
        self.api.leader, self.replicas = HOSTS[0], {host: Replica(self, host) for host in HOSTS}
        self.scheduler = KubeScheduler(self.api, self.call, self.lag)
        self._controllers = [self.loop.create_task(each) for each in (provision(self.api, self.lag), self._replace())]

    @property
    def leader(self):
        """None while the leader's extender is down."""
        return self.replicas.get(self.api.leader)

    def lag(self, what):
        return self.lags.get(what, LATENCY)

    def close(self):
        tasks = asyncio.all_tasks(self.loop)
        for task in tasks:
            task.cancel()
        self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()

    def advance(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))
        of_nodes = (task for kubelet in self.kubelets.values() for task in kubelet.tasks)
        of_extenders = (task for replica in self.replicas.values() for task in replica.tasks)
        for task in (*self._controllers, *of_extenders, *self.scheduler.tasks, *of_nodes):
            if task.done() and not task.cancelled():
                task.result()
        assert not self._crashes

    def add_node(self, name, policy="single-numa-node", scope="container", memory="Static"):
        self.kubelets[name] = kubelet = Kubelet(self.api, name, _idle(policy, scope, memory), self.lag)
        kubelet.rejected, kubelet.rejected_unforeseeably = self.rejected, self.rejected_unforeseeably

    def remove_node(self, name):
        self.kubelets.pop(name).stop()
        self.api.remove("nodes", name)
        self.api.remove(TOPOLOGIES, name)
        for pod in [key for key, pod in self.pods.items() if pod["spec"].get("nodeName") == name]:
            self.api.remove("pods", pod)

    @property
    def pods(self):
        return self.api.all("pods")

    @property
    def waiting(self):
        return [name for name, pod in self.pods.items() if not pod["spec"].get("nodeName")]

    def create_pod(self, manifest, priority=0, drain_seconds=0, init_seconds=0):
        name, annotations = manifest["metadata"]["name"], {INIT_SECONDS: str(init_seconds)}
        metadata = manifest["metadata"] | {"namespace": "default", "uid": name}
        metadata["annotations"] = metadata.get("annotations", {}) | annotations
        spec = manifest["spec"] | {"priority": priority, "terminationGracePeriodSeconds": drain_seconds}
        self.api.put("pods", manifest | {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})

    async def _replace(self):
        """Makes each victim again, as its ReplicaSet would."""
        replaced = set()
        async for event in Watch(self.api, "pods", self.api.version, lambda: 0.05).events():
            pod, name = event["object"], key_of(event["object"])
            if was_preempted(pod) and name not in replaced and not pod["spec"].get("volumes"):
                replaced.add(name)
                spec = merged(pod["spec"], {"nodeName": None})
                manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"{name}r"}, "spec": spec}
                self.create_pod(manifest, spec["priority"], spec["terminationGracePeriodSeconds"])

    def start_extender(self):
        self.replicas[self.api.leader] = Replica(self, self.api.leader)

    def kill_extender(self):
        for task in self.replicas.pop(self.api.leader).tasks:
            task.cancel()

    def restart_scheduler(self, *, on_other_host=False):
        self.scheduler.stop()
        # A new kube-scheduler miscounts a node's totals if a Binding of the old one lands later.
        if (seconds := self.api.late_binding_lands_at - self.loop.time()) > 0:
            self.advance(seconds + 0.1)
        if on_other_host:
            self.advance(0.1)
            self.api.leader = HOSTS[self.api.leader == HOSTS[0]]
        self.scheduler = KubeScheduler(self.api, self.call, self.lag)

    async def call(self, verb, body):
        """Calls a verb as over HTTP: the handler goes on if its caller leaves."""
        await asyncio.sleep(LATENCY)
        if (replica := self.leader) is None:
            raise ExtenderError("connection refused")
        request = SimpleNamespace(path=f"/{verb}", method="POST", transport=True)
        replica.tasks.add(handler := asyncio.create_task(replica.extender.handle(request, json.dumps(body).encode())))
        try:
            await asyncio.wait([handler])
        finally:
            request.transport = None
        replica.tasks.discard(handler)
        if handler.cancelled():
            raise ExtenderError("connection reset")
        reply = json.loads(handler.result().body)
        assert handler.result().status in (200, 503), reply
        if isinstance(reply, dict) and reply.get("Error"):
            raise ExtenderError(reply["Error"])
        return reply
