import asyncio
import contextlib
import os
from types import SimpleNamespace

import grpc
import pytest

from nrt_operator.agent.observer import NotYetError, Observer
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.model.node import Node
from nrt_operator.service.health import Health
from nrt_operator.settings.agent import AgentSettings
from sandbox import Hardware


async def observe_across_a_restart(folder):
    """The socket is replaced in the middle of the second reading, at a moment that no real kubelet can be held to."""
    socket, calls = folder / "pod-resources/kubelet.sock", []
    socket.parent.mkdir()
    Hardware().write(folder)
    (folder / "cpu_manager_state").write_text('{"policyName": "static"}')
    (folder / "config.yaml").write_text("cpuManagerPolicy: static")

    async def listed(request, context):
        if calls:
            os.utime(socket, (1, 1))
        return b""

    async def offered(request, context):
        return wire.AllocatableReply(cpu_ids=[1]).SerializeToString()

    answers = {"List": listed, "GetAllocatableResources": offered}
    handlers = {name: grpc.unary_unary_rpc_method_handler(answer) for name, answer in answers.items()}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("v1.PodResourcesLister", handlers)])
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    settings = AgentSettings(kubelet_dir=folder, sysfs_root=folder / "sys", configz=False)
    mirrors = SimpleNamespace(node=Node(name="n1"), pods=SimpleNamespace(items={}), just_departed=set())
    observer = Observer(settings, SimpleNamespace(kubelet_tls=lambda ca: None), mirrors, Health(60))
    try:
        with contextlib.suppress(NotYetError):  # a busy machine makes the reading too slow
            await observer.observe({}, urgent=True)
        calls.append("restart")
        with pytest.raises(NotYetError, match="has just started"):
            await observer.observe({}, urgent=True)
        calls.clear()
        with contextlib.suppress(NotYetError):
            await observer.observe({}, urgent=False)
        assert observer._kubelet._allocatable.cpus == {1}, "even at rest the new kubelet must be asked"
    finally:
        await observer.close()
        await server.stop(0)


def test_answers_from_a_kubelet_that_started_during_the_reading_are_not_believed(tmp_path):
    asyncio.run(observe_across_a_restart(tmp_path))
