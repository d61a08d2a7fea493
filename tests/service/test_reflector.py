import asyncio

import pytest

from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES
from nrt_operator.service.health import Health
from nrt_operator.service.reflector import Reflector
from tests.support.fake_clock import LoopClock, run_simulated

END = object()
BUSY = ApiError("busy", 429, retry_after=2)
PLACES = ["status", "event", "check"]


def node(name, version, state="up"):
    return {"metadata": {"name": name, "resourceVersion": str(version)}, "state": state}


class Scene:
    """A reflector, and the cluster that it reads. A list takes a second."""

    def __init__(self):
        self.clock, self.stream = LoopClock(), asyncio.Queue()
        self.version, self.nodes, self.refusal = 10, [node("a", 9)], None
        self.lists, self.watched_from = 0, []
        self.throttled_at, self.throttled, self.states = None, 0, []
        self.health = Health(float("inf"), self.clock)
        self.informer = Informer(NODES, lambda body: body["state"], lambda *_: None)
        self.reflector = Reflector(
            self, self.informer, lambda: self.states.append(self.reflector.live), health=self.health, clock=self.clock
        )

    async def pages(self, *_, **__):
        self.lists += 1
        if self.refusal:
            raise self.refusal
        page = {"metadata": {"resourceVersion": str(self.version)}, "items": list(self.nodes)}
        await self.clock.sleep(1)
        yield page

    async def current_version(self, _path):
        self._throttle("check")
        return self.version

    async def watch(self, _path, version, *, on_open, **_):
        self._throttle("status")
        on_open()
        self._throttle("event")
        self.watched_from.append(int(version))
        while (event := await self.stream.get()) is not END:
            if isinstance(event, Exception):
                raise event
            yield {"type": event[0], "object": event[1]}

    def _throttle(self, place):
        if place == self.throttled_at:
            self.throttled += 1
            raise BUSY

    async def send(self, *events, then=5):
        for event in events:
            self.stream.put_nowait(event)
        await asyncio.sleep(then)


def play(script):
    async def run():
        scene = Scene()
        running = asyncio.create_task(scene.reflector.run())
        await asyncio.sleep(0.5)
        assert scene.health.why_not_ready and not scene.reflector.has_synced
        await asyncio.sleep(1)
        assert scene.reflector.live and scene.reflector.has_synced and not scene.health.why_not_ready
        await script(scene)
        assert not running.done()

    run_simulated(run())


def test_a_watch_that_ends_is_resumed_from_its_bookmark_without_a_list():
    async def script(scene):
        scene.version = 20
        await scene.send(("ADDED", node("b", 11)), ("DELETED", node("a", 12)), ("BOOKMARK", node("", 15)), END)
        assert (scene.informer.items, scene.watched_from, scene.lists) == ({"b": "up"}, [10, 15], 1)

    play(script)


def test_an_expired_version_leads_to_a_list_and_is_no_failure(caplog):
    async def script(scene):
        scene.version, scene.nodes = 30, [node("b", 25)]
        await scene.send(ApiError("too old", 410))
        assert (scene.informer.items, scene.watched_from) == ({"b": "up"}, [10, 30])

    play(script)
    assert not caplog.text


def test_an_outage_is_reported_and_retried_ever_more_slowly():
    async def script(scene):
        scene.refusal = ApiError("no answer")
        await scene.send(scene.refusal, then=60)
        assert (scene.reflector.live, scene.health.why_not_ready) == (False, ["no answer"])
        assert 8 <= scene.lists <= 20
        scene.refusal = None
        await asyncio.sleep(10)
        assert scene.reflector.live and not scene.health.why_not_ready

    play(script)


@pytest.mark.parametrize("place", PLACES)
def test_after_a_429_the_watch_resumes_without_a_list_and_stays_live(place, caplog):
    async def script(scene):
        for version in range(11, 31):  # brief pauses do not add up
            scene.version, scene.throttled_at = version, place
            await scene.send(("MODIFIED", node("a", version)), END, then=1.5)
            scene.throttled_at = None
            await asyncio.sleep(5)
        assert (scene.throttled, scene.watched_from) == (20, list(range(10, 31)))
        assert (scene.lists, scene.states) == (1, [True])

    play(script)
    assert not caplog.text


def test_a_429_that_ends_a_long_watch_is_a_brief_pause():
    async def script(scene):
        await asyncio.sleep(50)
        await scene.send(BUSY)
        assert (scene.watched_from, scene.lists, scene.states) == ([10, 10], 1, [True])

    play(script)


def test_a_long_retry_after_is_obeyed_and_is_not_live():
    async def script(scene):
        await scene.send(ApiError("busy", 429, retry_after=20), then=19)
        assert (scene.watched_from, scene.reflector.live, scene.health.why_not_ready) == ([10], False, ["busy"])
        await asyncio.sleep(2)
        assert (scene.watched_from, scene.reflector.live, scene.lists) == ([10, 10], True, 1)

    play(script)


@pytest.mark.parametrize("place", PLACES)
def test_a_lasting_429_is_not_live_and_ends_in_a_list(place):
    async def script(scene):
        scene.throttled_at = place
        await scene.send(END, then=11)
        assert (scene.reflector.live, scene.reflector.failure, scene.lists) == (False, BUSY, 1)
        scene.version, scene.nodes = 99, [node("a", 9, "restored")]
        await asyncio.sleep(59)
        scene.throttled_at = None
        await asyncio.sleep(10)
        assert (scene.reflector.live, scene.informer.items) == (True, {"a": "restored"})

    play(script)


@pytest.mark.parametrize(
    ("sign", "restored_version"),
    [
        (ApiError("no answer"), 12),
        (ApiError("no answer"), 99),
        (END, 12),
        (BUSY, 12),
        (("MODIFIED", node("a", 12)), 12),
    ],
    ids=["outage", "outage, and the versions have caught up", "the watch ends", "429", "an older event"],
)
@pytest.mark.parametrize("object_version", [9, 11], ids=["older object", "another body under a known version"])
def test_a_restored_etcd_replaces_the_copy(sign, restored_version, object_version):
    async def script(scene):
        await scene.send(("MODIFIED", node("a", 11, "down")), ("ADDED", node("b", 50)))
        scene.version, scene.nodes = restored_version, [node("a", object_version, "restored")]
        await scene.send(sign)
        assert scene.informer.items == {"a": "restored"}
        await scene.send(("ADDED", node("b", restored_version + 1)))
        assert scene.informer.items == {"a": "restored", "b": "up"}

    play(script)


def test_a_relist_that_is_requested_during_a_list_follows_it_and_stays_live():
    async def script(scene):
        scene.reflector.request_relist()
        await asyncio.sleep(0.5)
        scene.version, scene.nodes = 11, [node("b", 11)]
        scene.reflector.request_relist()
        await asyncio.sleep(2)
        assert (scene.informer.items, scene.reflector.version, scene.states) == ({"b": "up"}, 11, [True])

    play(script)


def test_other_tasks_run_during_a_burst():
    async def script(scene):
        for number in range(1000):
            scene.stream.put_nowait(("ADDED", node(f"n{number}", 11 + number)))
        while len(scene.informer.items) == 1:
            await asyncio.sleep(0)
        assert len(scene.informer.items) < 100

    play(script)
