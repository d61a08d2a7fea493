"""The controller in this process, on a real API server whose answers are spoilt on the way."""

import asyncio
import time

import pytest

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer
from nrt_operator.controller.loop import Controller
from nrt_operator.service.health import Health
from nrt_operator.settings.controller import ControllerSettings
from sandbox import NODES

QUICK = {"stale_after": "2s", "delete_after": "2s", "orphan_after": "0"}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


def run(scene, spoil, script, hang_after=60):
    """`spoil(path, answer)` may change or refuse each answer but those of watches."""

    class Spoilt(Cluster):
        async def request(self, method, path, query=None, *arguments, **options):
            query = query and query | {"continue": None}  # the tokens are made up
            return await spoil(path, await super().request(method, path, query, *arguments, **options))

    async def main():
        health, settings = Health(hang_after), ControllerSettings(namespace=scene.namespace, **QUICK)
        async with Spoilt.connect(scene.cluster.kubeconfig) as cluster, asyncio.TaskGroup() as group:
            controller = Controller(settings, cluster, health)
            loops = controller.run(), controller.election.run(), *(each.run() for each in controller.reflectors)
            tasks = [group.create_task(loop) for loop in loops]
            await until(lambda: health.why_not_ready)  # the loops have started
            await script(health)
            for task in tasks:
                task.cancel()

    asyncio.run(main())


@pytest.mark.parametrize("kind", ["nodes", "leases"])
@pytest.mark.parametrize("broken_off", [True, False], ids=["broken-off", "short"])
def test_a_partial_list_deletes_nothing(scene, kind, broken_off):
    published = scene.agent("a")
    spoilt_at = []

    async def spoil(path, answer):
        if path.endswith(f"/{kind}") and "items" in answer:
            spoilt_at.append(time.monotonic())
            if broken_off and len(spoilt_at) % 2 == 0:
                raise ApiError("the API server answers 410: the continue token is too old", 410)
            return {"items": [], "metadata": answer["metadata"] | {"continue": "more" if broken_off else ""}}
        return answer

    async def script(health):
        await until(lambda: spoilt_at and spoilt_at[-1] - spoilt_at[0] > 3)
        assert any("410" in reason for reason in health.why_not_ready) == broken_off

    run(scene, spoil, script)
    assert scene.find("a")["metadata"]["uid"] == published["metadata"]["uid"]


def test_the_sweep_catches_a_deletion_that_the_watch_lost(scene, monkeypatch):
    def lose(*_, **__):
        pass

    async def keep(_path, answer):
        return answer

    async def script(health):
        await until(lambda: not health.why_not_ready)
        scene.api.delete(f"{NODES}/a")
        await until(lambda: not scene.find("a"))

    monkeypatch.setattr(Informer, "apply", lose)
    scene.publish("a", "someone", scene.node("a"))
    run(scene, keep, script)


def test_a_hung_loop_fails_the_liveness_probe(scene):
    hang = asyncio.Event()

    async def spoil(path, answer):
        if hang.is_set() and path.endswith("/leases"):
            await asyncio.Event().wait()
        return answer

    async def script(health):
        await until(lambda: not health.why_not_ready)
        hang.set()
        await until(lambda: health.why_not_alive)

    run(scene, spoil, script, hang_after=2)
