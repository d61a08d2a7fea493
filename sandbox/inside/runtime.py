"""A container runtime that keeps records and runs nothing.

A container whose command is `exit CODE SECONDS` ends by itself; any other runs until it is stopped.
"""

import itertools
import threading
import time
import uuid
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import grpc

from .rpc import Fields

SERVICES = ("runtime.v1.RuntimeService", "runtime.v1.ImageService")
SOCKET = Path("/run/runtime.sock")
READY, NOT_READY = 0, 1
CREATED, RUNNING, EXITED = 0, 1, 2
CGROUPFS = 1
IMAGE = "sha256:stand-in"
LISTED = ("id", "metadata", "state", "created_at", "labels", "annotations")


def _matches(record: Fields, wanted: Any) -> bool:
    return (
        wanted.id in ("", record["id"])
        and (not wanted.HasField("state") or wanted.state.state == record["state"])
        and all(record["labels"].get(key) == value for key, value in wanted.labels.items())
    )


def _record(config: Any, **fields: Any) -> Fields:
    return {
        "id": uuid.uuid4().hex,
        "metadata": config.metadata,
        "created_at": time.time_ns(),
        "labels": dict(config.labels),
        "annotations": dict(config.annotations),
        **fields,
    }


def _find(records: dict[str, Fields], key: str, context: grpc.ServicerContext) -> Fields:
    record = records.get(key)
    if record is None:
        context.abort(grpc.StatusCode.NOT_FOUND, f"{key} not found")
    return record


class Runtime:
    """Calls run in parallel, so each change to a record is one `update`, and each listing works on a copy."""

    def __init__(self, notify_file: Path) -> None:
        self._notify_file = notify_file
        self._pods: dict[str, Fields] = {}
        self._containers: dict[str, Fields] = {}
        self._pod_of: dict[str, str] = {}
        self._commands: dict[str, list[str]] = {}
        self._addresses = (IPv4Address("10.128.0.0") + offset for offset in itertools.count(1))
        self._address_lock = threading.Lock()

    def version(self, *_: Any) -> Fields:
        return {"version": "0.1.0", "name": "stand-in", "runtime_version": "0.1.0", "api_version": "v1"}

    def status(self, *_: Any) -> Fields:
        return {"status": {"conditions": [{"type": kind, "holds": True} for kind in ("RuntimeReady", "NetworkReady")]}}

    def runtime_config(self, *_: Any) -> Fields:
        return {"linux": {"cgroup_driver": CGROUPFS}}

    def run_pod_sandbox(self, request: Any, _: Any) -> Fields:
        with self._address_lock:
            network = {"ip": str(next(self._addresses))}
        linux = {"namespaces": {"options": request.config.linux.security.namespace_options}}
        pod = _record(request.config, state=READY, network=network, linux=linux)
        self._pods[pod["id"]] = pod
        return {"id": pod["id"]}

    def stop_pod_sandbox(self, request: Any, _: Any) -> Fields:
        for container_id in self._containers_of(request.id):
            self._end(container_id, 137)
        self._pods.get(request.id, {}).update(state=NOT_READY)
        return {}

    def remove_pod_sandbox(self, request: Any, _: Any) -> Fields:
        for container_id in self._containers_of(request.id):
            self._forget(container_id)
        self._pods.pop(request.id, None)
        return {}

    def pod_sandbox_status(self, request: Any, context: grpc.ServicerContext) -> Fields:
        return {"status": dict(_find(self._pods, request.id, context))}

    def list_pod_sandbox(self, request: Any, _: Any) -> Fields:
        pods = [pod for pod in self._pods.copy().values() if _matches(pod, request.filter)]
        return {"items": [{key: pod[key] for key in LISTED} for pod in pods]}

    def create_container(self, request: Any, _: Any) -> Fields:
        config = request.config
        container = _record(
            config,
            state=CREATED,
            image=config.image,
            image_ref=IMAGE,
            log_path=str(Path(request.pod.log_directory, config.log_path)),
            resources={"linux": config.linux.resources},
        )
        self._pod_of[container["id"]] = request.pod_id
        self._commands[container["id"]] = list(config.command)
        self._containers[container["id"]] = container
        return {"id": container["id"]}

    def start_container(self, request: Any, context: grpc.ServicerContext) -> Fields:
        container = _find(self._containers, request.id, context)
        log = Path(container["log_path"])
        log.parent.mkdir(parents=True, exist_ok=True)
        log.touch()
        self._notify_file.touch()
        container.update(state=RUNNING, started_at=time.time_ns())
        match self._commands[request.id]:
            case ["exit", code, seconds]:
                threading.Timer(float(seconds), self._end, (request.id, int(code))).start()
        return {}

    def stop_container(self, request: Any, _: Any) -> Fields:
        self._end(request.id, 0)
        return {}

    def remove_container(self, request: Any, _: Any) -> Fields:
        self._forget(request.id)
        return {}

    def container_status(self, request: Any, context: grpc.ServicerContext) -> Fields:
        return {"status": dict(_find(self._containers, request.id, context))}

    def list_containers(self, request: Any, _: Any) -> Fields:
        return {
            "items": [
                {"pod_id": pod_id, **{key: container[key] for key in (*LISTED, "image", "image_ref")}}
                for container_id, pod_id in self._pod_of.copy().items()
                if request.filter.pod_id in ("", pod_id)
                and (container := self._containers.get(container_id))
                and _matches(container, request.filter)
            ]
        }

    def update_container_resources(self, request: Any, context: grpc.ServicerContext) -> Fields:
        container = _find(self._containers, request.id, context)
        # Of two concatenated messages the later one's fields win, and the kubelet sends only those that change.
        container.update(resources={"linux": container["resources"]["linux"] + request.linux})
        return {}

    def list_images(self, *_: Any) -> Fields:
        return {}

    def image_status(self, *_: Any) -> Fields:
        return {"image": {"id": IMAGE, "size": 1}}

    def pull_image(self, *_: Any) -> Fields:
        return {"id": IMAGE}

    def image_fs_info(self, *_: Any) -> Fields:
        one = {"value": 1}
        usage = {"timestamp": time.time_ns(), "mount": {"id": "/var/lib/kubelet"}, "bytes": one, "inodes": one}
        return {"images": [usage], "containers": [usage]}

    def _containers_of(self, pod_id: str) -> list[str]:
        return [container_id for container_id, owner in self._pod_of.copy().items() if owner == pod_id]

    def _end(self, container_id: str, code: int) -> None:
        container = self._containers.get(container_id)
        if container and container["state"] != EXITED:
            reason = "Error" if code else "Completed"
            container.update(state=EXITED, finished_at=time.time_ns(), exit_code=code, reason=reason)
            self._notify_file.touch()

    def _forget(self, container_id: str) -> None:
        for table in (self._containers, self._pod_of, self._commands):
            table.pop(container_id, None)
