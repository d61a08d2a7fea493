"""The extender on a cache that the test fills by hand, without its watches."""

import json
from types import SimpleNamespace

from nrt_operator.extender.verbs import Extender
from nrt_operator.service.health import Health
from nrt_operator.settings.extender import ExtenderSettings
from tests.support.commands import bound
from tests.support.fake_clock import LoopClock, run_simulated


class Scene:
    """`clock` defaults to the event loop's. `bindings` and `patched` name the pods that the extender wrote."""

    def __init__(self, *objects, clock=None, **settings):
        self.bindings, self.patched, self._version = [], [], 0
        api = SimpleNamespace(
            request=self._post, patch=self._patch, items=self._nothing, get=self._nothing, context_namespace="a"
        )
        self.extender = Extender(ExtenderSettings(**settings), api, Health(60), clock or LoopClock())
        self.extender.reflectors = ()
        for each in objects:
            self.publish(each)

    async def _post(self, method, path, body):
        self.bindings.append(body["metadata"]["name"])

    async def _patch(self, path, body):
        self.patched.append(path.split("/")[-2])

    async def _nothing(self, *_, **__):
        return []

    def _versioned(self, body):
        self._version += 1
        return body | {"metadata": body["metadata"] | {"resourceVersion": str(self._version)}}

    def publish(self, made, **labels):
        body = made if isinstance(made, dict) else made.to_wire("v1alpha2")
        self.extender.cache.objects.apply(self._versioned(body | {"metadata": body["metadata"] | {"labels": labels}}))

    def publish_copies(self, made, count):
        """Returns the names of the nodes."""
        body, names = made.to_wire("v1alpha2"), [f"node-{index}" for index in range(count)]
        for name in names:
            self.publish(body | {"metadata": {"name": name}})
        return names

    def see(self, *bodies, deleted=False):
        for body in bodies:
            self.extender.cache.pods.apply(self._versioned(body), deleted=deleted)

    def see_node(self, name, labels):
        self.extender.cache.nodes.apply(self._versioned({"metadata": {"name": name, "labels": labels}}))

    def see_claim(self, name, annotations):
        body = {"metadata": {"namespace": "a", "name": name, "annotations": annotations}, "spec": {}}
        self.extender.holds.claims.apply(self._versioned(body))

    async def call(self, verb, body):
        request = SimpleNamespace(path=f"/{verb}", method="POST", transport=True)
        reply = await self.extender.handle(request, body if isinstance(body, bytes) else json.dumps(body).encode())
        return reply.status, json.loads(reply.body)

    async def filter(self, manifest, *nodes):
        return (await self.call("filter", {"Pod": manifest, "NodeNames": nodes}))[1]

    def ask(self, verb, manifest, *nodes):
        return run_simulated(self.call(verb, {"Pod": manifest, "NodeNames": nodes}))[1]

    async def bind(self, name, cpus, node="n1", **status):
        self.see(waiting(name, cpus, **status))
        _, reply = await self.call("bind", {"PodName": name, "PodNamespace": "a", "PodUID": name, "Node": node})
        return reply["Error"]


def waiting(name, cpus, priority=0, **status):
    return bound(name, None, cpus, priority=priority) | {"status": status}


def terminating(body):
    return body | {"metadata": body["metadata"] | {"deletionTimestamp": "2026-01-01T00:00:00Z"}}
