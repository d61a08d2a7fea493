"""gRPC for the stand-ins, driven by the descriptors compiled from `sandbox/wire`.

A method `RunPodSandbox` is served by the function `run_pod_sandbox`, which takes the request and the call's context,
and returns the reply's fields, or yields them if the reply is a stream.
"""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Fields = dict[str, Any]


class Wire:
    def __init__(self, descriptors: Path) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file:
            self._pool.Add(file)

    def serve(self, socket: Path, servicer: object, *services: str) -> grpc.Server:
        """The server stops once nothing refers to it."""
        socket.parent.mkdir(parents=True, exist_ok=True)
        server = grpc.server(ThreadPoolExecutor(8), [self._handlers(servicer, service) for service in services])
        server.add_insecure_port(f"unix://{socket}")
        server.start()
        return server

    def call(self, socket: Path, service: str, method: str, fields: Mapping[str, Any]) -> None:
        request = message_factory.GetMessageClass(self._pool.FindMethodByName(f"{service}.{method}").input_type)
        with grpc.insecure_channel(f"unix://{socket}") as channel:
            send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{service}/{method}")
            send(request(**fields).SerializeToString(), timeout=5)

    def _handlers(self, servicer: object, service: str) -> grpc.GenericRpcHandler:
        methods = self._pool.FindServiceByName(service).methods
        return grpc.method_handlers_generic_handler(service, {m.name: _handler(servicer, m) for m in methods})


def _handler(servicer: object, method: Any) -> "grpc.RpcMethodHandler[Any, Any]":
    function = getattr(servicer, re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower())
    request = message_factory.GetMessageClass(method.input_type)
    reply = message_factory.GetMessageClass(method.output_type)
    wrap = grpc.unary_stream_rpc_method_handler if method.server_streaming else grpc.unary_unary_rpc_method_handler
    return wrap(function, request.FromString, lambda fields: reply(**fields).SerializeToString())
