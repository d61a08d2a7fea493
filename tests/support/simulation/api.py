"""An API server in memory, whose watches lag and whose Bindings can fail."""

import asyncio
from collections import Counter, deque
from typing import NamedTuple

from nrt_operator.cluster.errors import ApiError

LATENCY = 0.002
BINDING_FAULTS = ("fails", "is lost", "lands unanswered", "lands late")


class Eviction(NamedTuple):
    victim: str
    preemptor: str
    node: str
    version: int


def merged(body, patch):
    """A JSON merge patch, which leaves `body` as it was."""
    if not isinstance(patch, dict):
        return patch
    whole = (body if isinstance(body, dict) else {}) | patch
    return {
        key: merged((body or {}).get(key), value) if key in patch else value
        for key, value in whole.items()
        if value is not None
    }


def key_of(body):
    return body["metadata"]["name"]


class Watch:
    """The changes of one kind, in order, each `lag()` seconds after it was made."""

    def __init__(self, api, plural, version, lag):
        self._api, self.plural, self.version, self._lag = api, plural, version, lag
        self._events, self._arrived = deque(), asyncio.Event()
        for event in api.history.get(plural, ()):
            if int(event["object"]["metadata"]["resourceVersion"]) > version:
                self.push(event)
        api.watches.append(self)

    def push(self, event):
        self._events.append((self._api.loop.time() + self._lag(), event))
        self._arrived.set()

    @property
    def is_current(self):
        return not self._events

    async def events(self):
        try:
            while True:
                await self._arrived.wait()
                while self._events:
                    await asyncio.sleep(self._events[0][0] - self._api.loop.time())
                    event = self._events.popleft()[1]
                    self.version = int(event["object"]["metadata"]["resourceVersion"])
                    yield event
                self._arrived.clear()
        finally:
            self._api.watches.remove(self)


class Api:
    """Holds each object by its kind's plural and its name. Bodies never change in place."""

    def __init__(self, loop):
        self.loop, self.version = loop, 1
        self.objects, self.history, self.watches = {}, {}, []
        self.binding_faults = deque()
        self.writes = Counter()
        """By the name of the client."""
        self.leader = None
        """The host that holds the scheduler's Lease."""
        self.known_at_binding = {}
        """By pod, the version up to which the client that bound it had seen the pods."""
        self.late_binding_lands_at = 0
        self.lost_bindings = []
        """The resource version, the node and the pod of each Binding that did not land."""
        self.events = []
        self.evictions = []
        """Each pod that was running when it was preempted."""

    def all(self, plural):
        return self.objects.setdefault(plural, {})

    def put(self, plural, body):
        self.all(plural)[key_of(body)] = body = self._announce(plural, "MODIFIED", body)
        return body

    def patch(self, plural, name, patch):
        if (body := self.all(plural).get(name)) is None:
            return None
        return body if (new := merged(body, patch)) == body else self.put(plural, new)

    def remove(self, plural, name):
        if body := self.all(plural).pop(name, None):
            self._announce(plural, "DELETED", body)

    def delete_pod(self, name):
        """A bound pod stays until its kubelet has stopped it."""
        if (pod := self.all("pods").get(name)) and pod["spec"].get("nodeName"):
            grace = {"deletionGracePeriodSeconds": int(pod["spec"]["terminationGracePeriodSeconds"])}
            self.patch("pods", name, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", **grace}})
        else:
            self.remove("pods", name)

    def note_eviction(self, victim, preemptor, node):
        self.evictions.append(Eviction(victim, preemptor, node, self.version))

    def _announce(self, plural, change, body):
        self.version += 1
        body = body | {"metadata": body["metadata"] | {"resourceVersion": str(self.version)}}
        self.history.setdefault(plural, []).append(event := {"type": change, "object": body})
        for watch in self.watches:
            if watch.plural == plural:
                watch.push(event)
        return body


def _parts(path):
    """The plural, the name and the subresource."""
    words = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return (*(words[2:] if words[:1] == ["namespaces"] else words), None, None, None)[:3]


class Client:
    """What the extender uses of `Cluster`."""

    context_namespace = "default"

    def __init__(self, api, name, lag):
        self._api, self._name, self._lag, self.watches = api, name, lag, {}

    async def pages(self, path, fields=None, **_):
        await asyncio.sleep(LATENCY)
        items = list(self._api.all(_parts(path)[0]).values())
        if fields:
            field, _, value = fields.partition("=")
            part, _, key = field.partition(".")
            items = [each for each in items if each[part].get(key) == value]
        yield {"metadata": {"resourceVersion": str(self._api.version)}, "items": items}

    async def items(self, path, **options):
        return [each async for page in self.pages(path, **options) for each in page["items"]]

    async def current_version(self, _path):
        return self._api.version

    async def watch(self, path, version, on_open, **_):
        plural = _parts(path)[0]
        self.watches[plural] = watch = Watch(self._api, plural, int(version), lambda: self._lag(plural))
        on_open()
        async for event in watch.events():
            yield event

    async def get(self, path):
        await asyncio.sleep(LATENCY)
        plural, name, _ = _parts(path)
        if plural is None:  # discovery
            return {"resources": [{"name": name} for name in ("noderesourcetopologies", *self._api.objects)]}
        if plural == "leases":
            renewed = {"renewTime": self._api.loop.time() // 2, "leaseDurationSeconds": 15}
            return {"spec": {"holderIdentity": f"{self._api.leader}_uuid", **renewed}}
        return self._api.all(plural).get(name)

    async def patch(self, path, body):
        plural, name, _ = await self._write(path)
        self._check(plural, name, body.get("metadata", {}))
        return self._api.patch(plural, name, body)

    async def delete(self, path, preconditions):
        plural, name, _ = await self._write(path)
        self._check(plural, name, preconditions)
        self._api.delete_pod(name)

    async def create(self, path, body):
        if (plural := (await self._write(path))[0]) == "pods":
            if key_of(body) in self._api.all("pods"):
                raise ApiError("it exists already", 409)
            body = merged(body, {"metadata": {"namespace": "default", "uid": f"uid-{self._api.version}"}})
            return self._api.put("pods", body | {"status": {"phase": "Pending"}})
        assert plural == "events"
        self._api.events.append(body)
        if body["reason"] == "Preempted":
            self._api.note_eviction(body["regarding"]["name"], body["related"]["name"], body["note"].split()[-1])
        return body

    merge_by_key = patch  # a bound pod has no other condition here

    async def request(self, method, path, body=None):
        assert (method, _parts(path)[2]) == ("POST", "binding")
        known = self.watches["pods"].version
        fault = self._api.binding_faults.popleft() if self._api.binding_faults else None
        await self._write(path)
        if fault in ("fails", "is lost"):
            self._api.lost_bindings.append(
                (self._api.version, body["target"]["name"], self._api.all("pods").get(key_of(body)))
            )
        if fault == "fails":
            raise ApiError("the API server answers 500", 500)
        if fault == "lands late":
            self._api.late_binding_lands_at = self._api.loop.time() + 3
            await asyncio.sleep(3)
        if fault != "is lost":
            if self._check("pods", key_of(body), body["metadata"])["spec"].get("nodeName"):
                raise ApiError("the pod is bound already", 409)
            self._api.known_at_binding[key_of(body)] = known
            bound = {"spec": {"nodeName": body["target"]["name"]}, "status": {"conditions": None}}
            self._api.patch("pods", key_of(body), bound)
        if fault in ("is lost", "lands unanswered"):
            await asyncio.sleep(10)
            raise ApiError("cannot reach the API server")
        return {}

    async def _write(self, path):
        await asyncio.sleep(LATENCY)
        self._api.writes[self._name] += 1
        return _parts(path)

    def _check(self, plural, name, expected):
        if (body := self._api.all(plural).get(name)) is None:
            raise ApiError("not found", 404)
        if any(expected.get(key) not in (None, body["metadata"].get(key)) for key in ("uid", "resourceVersion")):
            raise ApiError("the object has changed", 409)
        return body
