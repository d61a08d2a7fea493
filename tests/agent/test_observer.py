"""When the socket is asked, at moments that no real kubelet can be held to."""

import asyncio
import contextlib
import json
import math
import os
from types import SimpleNamespace

import grpc
import pytest

from nrt_operator.accounting.consistency import arriving_pods
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.agent import observer
from nrt_operator.agent.observer import NotYetError, Observer
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.service.health import Health
from nrt_operator.settings.agent import AgentSettings
from sandbox import Hardware

NO_DEVICES = '{"Data": {"PodDeviceEntries": null}}'


@pytest.fixture(autouse=True)
def no_reading_is_too_slow(monkeypatch):
    monkeypatch.setattr(observer, "_OLDEST_READING", math.inf)


class Scene:
    def __init__(self, folder):
        self.folder, self.socket = folder, folder / "pod-resources/kubelet.sock"
        self.pods, self.listed, self.lists, self.restart_at_list = {}, [], 0, False
        self.socket.parent.mkdir()
        (folder / "device-plugins").mkdir()
        Hardware().write(folder)
        (folder / "config.yaml").write_text("cpuManagerPolicy: static")
        (folder / "memory_manager_state").write_text('{"policyName": "None"}')
        (folder / "device-plugins/kubelet_internal_checkpoint").write_text(NO_DEVICES)
        self.record({})
        settings = AgentSettings(kubelet_dir=folder, sysfs_root=folder / "sys", configz=False)
        informers = SimpleNamespace(node=Node(name="n1"), pods=SimpleNamespace(items=self.pods), just_departed=set())
        self.observer = Observer(settings, SimpleNamespace(kubelet_tls=lambda ca: None), informers, Health(60))

    def record(self, entries):
        (self.folder / "cpu_manager_state").write_text(json.dumps({"policyName": "static", "entries": entries}))

    def add_pod(self, name, phase, **metadata):
        metadata |= {"namespace": "default", "name": name, "uid": name}
        self.pods[name] = Pod.parse({"metadata": metadata, "spec": {"containers": []}, "status": {"phase": phase}}, "")

    async def observe(self, urgent=True):
        return await self.observer.observe({}, urgent=urgent)

    @contextlib.asynccontextmanager
    async def serving(self):
        async def listed(request, context):
            self.lists += 1
            if self.restart_at_list:
                os.utime(self.socket, (1, 1))
            pods = [wire.Pod(namespace="default", name=name) for name in self.listed]
            return wire.ListReply(pods=pods).SerializeToString()

        async def offered(request, context):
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
            inputs = await scene.observe(urgent=False)
            assert inputs.kubelet.allocatable.cpus == {1, 2}, "even at rest the new kubelet must be asked"

    asyncio.run(check())


@pytest.mark.parametrize(
    ("complication", "lists"),
    [(None, 0), ("a pod is leaving", 1), ("the API lacks the pod", 1), ("devices change", 1), ("a file is cut", 1)],
)
def test_an_admission_is_taken_from_the_files_alone_only_if_they_tell_all(tmp_path, complication, lists):
    async def check():
        async with Scene(tmp_path).serving() as scene:
            leaving = {"deletionTimestamp": "2026-01-01T00:00:00Z"} if complication == "a pod is leaving" else {}
            scene.add_pod("old", "Running", **leaving)
            scene.listed.append("old")
            await scene.observe()
            if complication != "the API lacks the pod":
                scene.add_pod("new", "Pending")
            if complication == "devices change":
                (tmp_path / "device-plugins/kubelet_internal_checkpoint").write_text(f"{NO_DEVICES} ")
            if complication == "a file is cut":
                (tmp_path / "memory_manager_state").write_text("{")
            scene.record({"new": {"app": "2"}})
            scene.lists = 0
            free = build_ledger(await scene.observe()).cpus.free
            assert scene.lists == lists
            assert complication or free == {1}

            scene.add_pod("newer", "Pending")
            scene.record({"new": {"app": "2"}, "newer": {"app": "1"}})
            await scene.observe()
            assert scene.lists == lists + 1, "the socket is never passed over twice in a row"

    asyncio.run(check())


def test_a_namesake_in_the_last_list_is_not_taken_for_the_new_pod():
    body = {"metadata": {"namespace": "default", "name": "web-0", "uid": "new"}, "spec": {"containers": []}}
    new = Pod.parse(body | {"status": {"phase": "Pending"}}, "")
    assert arriving_pods([new], {new.key: {"app": Resources()}}) == {"new"}
    assert not arriving_pods([new], {new.key: {"app": Resources(cpus=frozenset({1}))}})
