"""When the socket is asked, at moments that no real kubelet can be held to."""

import asyncio
import contextlib
import json
import os
from types import SimpleNamespace

import grpc
import pytest

from nrt_operator.agent.freshness import Freshness
from nrt_operator.agent.observer import NotYetError, Observer
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.service.health import Health
from nrt_operator.settings.agent import AgentSettings
from sandbox import Hardware
from tests.support.fake_clock import FakeClock

NO_DEVICES = '{"Data": {"PodDeviceEntries": null}}'


class Scene:
    def __init__(self, folder):
        self.folder, self.socket = folder, folder / "pod-resources/kubelet.sock"
        self.pods, self.listed, self.lists, self.restart_at_list = {}, [], 0, False
        self.clock, self.disputed, self.offers, self.failure = FakeClock(), [], 0, None
        self.socket.parent.mkdir()
        (folder / "device-plugins").mkdir()
        Hardware().write(folder)
        (folder / "config.yaml").write_text("cpuManagerPolicy: static")
        (folder / "memory_manager_state").write_text('{"policyName": "None"}')
        (folder / "device-plugins/kubelet_internal_checkpoint").write_text(NO_DEVICES)
        self.record({})
        settings = AgentSettings(kubelet_dir=folder, sysfs_root=folder / "sys", configz=False)
        informers = SimpleNamespace(node=Node(name="n1"), pods=SimpleNamespace(items=self.pods))
        watches = SimpleNamespace(request_relist=lambda _informer, disputed: self.disputed.extend(disputed))
        cluster = SimpleNamespace(kubelet_tls=lambda ca: None)
        self.observer = Observer(settings, cluster, informers, watches, Health(60), Freshness(self.clock))

    def record(self, entries):
        (self.folder / "cpu_manager_state").write_text(json.dumps({"policyName": "static", "entries": entries}))

    def add_pod(self, name, phase, **metadata):
        metadata |= {"namespace": "default", "name": name, "uid": name}
        self.pods[name] = Pod.parse({"metadata": metadata, "spec": {"containers": []}, "status": {"phase": phase}}, "")

    async def observe(self, at_rest=False, urgent=False):
        return await self.observer.observe({}, at_rest=at_rest, urgent=urgent)

    @contextlib.asynccontextmanager
    async def serving(self):
        async def listed(request, context):
            self.lists += 1
            if self.failure:
                await context.abort(self.failure)
            if self.restart_at_list:
                os.utime(self.socket, (1, 1))
            pods = [wire.Pod(namespace="default", name=name) for name in self.listed]
            return wire.ListReply(pods=pods).SerializeToString()

        async def offered(request, context):
            self.offers += 1
            return wire.AllocatableReply(cpu_ids=[1, 2]).SerializeToString()

        answers = {"List": listed, "GetAllocatableResources": offered}
        handlers = {name: grpc.unary_unary_rpc_method_handler(answer) for name, answer in answers.items()}
        server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("v1.PodResourcesLister", handlers)])
        server.add_insecure_port(f"unix:{self.socket}")
        await server.start()
        try:
            await self.observe()
            yield self
        finally:
            await self.observer.close()
            await server.stop(0)


def test_answers_from_a_kubelet_that_started_during_the_reading_are_not_believed(tmp_path):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            await scene.observe()
            scene.restart_at_list = True
            with pytest.raises(NotYetError, match="has just started"):
                await scene.observe()
            assert scene.observer.kubelet_is_down
            inputs = await scene.observe(at_rest=True)
            assert not scene.observer.kubelet_is_down
            assert inputs.kubelet.allocatable.cpus == {1, 2}, "even at rest the new kubelet must be asked"

    asyncio.run(check())


def test_the_kubelet_is_down_only_after_two_unanswered_readings_in_a_row(tmp_path):
    silent, throttled = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED

    async def check():
        async with Scene(tmp_path).serving() as scene:
            down = []
            for scene.failure in (silent, None, silent, throttled, throttled, silent, silent, None):
                with contextlib.suppress(KubeletError):
                    await scene.observe()
                down.append(scene.observer.kubelet_is_down)
            assert down == [False] * 6 + [True, False]

    asyncio.run(check())


def test_at_rest_the_socket_is_asked_once_a_minute_and_whenever_a_file_changes(tmp_path):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            await scene.observe()
            scene.lists = 0
            for _ in range(12):
                scene.clock.time += 5
                await scene.observe(at_rest=True)
            assert scene.lists == 1
            scene.record({"new": {"app": "2"}})
            for _ in range(3):
                await scene.observe(at_rest=True)
            assert scene.lists == 3, "the first answer may trail the file"

    asyncio.run(check())


def test_a_change_of_the_device_checkpoint_renews_the_allocatable_devices(tmp_path):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            scene.offers = 0
            await scene.observe()
            assert scene.offers == 0
            (tmp_path / "device-plugins/kubelet_internal_checkpoint").write_text(f"{NO_DEVICES} ")
            await scene.observe()
            assert scene.offers == 1

    asyncio.run(check())


def test_an_aged_answer_on_allocatable_resources_serves_one_urgent_reading(tmp_path):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            scene.clock.time, scene.offers = scene.clock.time + 2, 0
            await scene.observe(urgent=True)
            assert scene.offers == 0
            await scene.observe(urgent=True)
            assert scene.offers == 1
            (tmp_path / "device-plugins/kubelet_internal_checkpoint").write_text(f"{NO_DEVICES} ")
            await scene.observe(urgent=True)
            assert scene.offers == 2

    asyncio.run(check())


def test_at_rest_a_disagreement_asks_both_sides_again(tmp_path):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            scene.listed.append("departed")
            await scene.observe()
            scene.clock.time += 1.2
            with pytest.raises(NotYetError, match="disagree"):
                await scene.observe()
            assert scene.disputed == ["default/departed"]
            assert (await scene.observe()).kubelet.listed

            scene.listed.clear()  # which writes no file
            scene.clock.time += 5
            assert not (await scene.observe(at_rest=True)).kubelet.listed

    asyncio.run(check())
