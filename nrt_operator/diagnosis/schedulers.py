"""Finds the schedulers that cache these objects, from their pods and ConfigMaps."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from pydantic import AliasPath, Field

from nrt_operator.errors import InputError
from nrt_operator.model.pod import PodName
from nrt_operator.model.schema import Json, Value
from nrt_operator.nrt.fingerprint import InformerMode
from nrt_operator.text.documents import parse_documents, without_nulls

PLUGIN = "NodeResourceTopologyMatch"


class SchedulerPod(NamedTuple):
    key: PodName
    started_at: datetime | None
    config_map: str | None
    """None if its --config is a file on its node."""


class Cache(Value):
    """The plugin's arguments that decide what its cache takes in."""

    cache_resync_period_seconds: int = 0
    discard_reserved_nodes: bool = False
    informer_mode: InformerMode = Field("Dedicated", validation_alias=AliasPath("cache", "informerMode"))
    resync_method: str = Field("Autodetect", validation_alias=AliasPath("cache", "resyncMethod"))


class CachingScheduler(NamedTuple):
    pod: SchedulerPod
    cache: Cache


class _Mount(Value):
    name: str
    mount_path: str


class _Container(Value):
    name: str
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()


class _Volume(Value):
    name: str
    config_map: str | None = Field(None, validation_alias=AliasPath("configMap", "name"))


class _Status(Value):
    name: str
    started_at: datetime | None = Field(None, validation_alias=AliasPath("state", "running", "startedAt"))


class _Pod(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    containers: tuple[_Container, ...] = Field(validation_alias=AliasPath("spec", "containers"))
    volumes: tuple[_Volume, ...] = Field((), validation_alias=AliasPath("spec", "volumes"))
    statuses: tuple[_Status, ...] = Field((), validation_alias=AliasPath("status", "containerStatuses"))


def scheduler_pod(body: Json, container_index: int) -> SchedulerPod | None:
    """None unless that container runs a scheduler with a --config."""
    pod = _Pod.parse(body, "a pod")
    container = pod.containers[container_index]
    words = " ".join((*container.command, *container.args)).replace("--config=", "--config ").split()
    path = next((PurePosixPath(value) for flag, value in pairwise(words) if flag == "--config"), None)
    if path is None or not any("scheduler" in text for text in (container.image, *container.command[:1], words[0])):
        return None
    mounts = [mount for mount in container.volume_mounts if path.is_relative_to(mount.mount_path)]
    volume = max(mounts, key=lambda mount: len(mount.mount_path)).name if mounts else None
    return SchedulerPod(
        PodName(pod.namespace, pod.name),
        next((status.started_at for status in pod.statuses if status.name == container.name), None),
        next((each.config_map for each in pod.volumes if each.name == volume), None),
    )


def cache_in(config_map: Json) -> Cache | None:
    """None unless a KubeSchedulerConfiguration in it turns the plugin's cache on."""
    for arguments in _plugin_arguments(config_map):
        with suppress(InputError):  # a scheduler would not run on these
            cache = Cache.parse(without_nulls(arguments), PLUGIN)
            if cache.cache_resync_period_seconds > 0 and not cache.discard_reserved_nodes:
                return cache
    return None


def _plugin_arguments(config_map: Json) -> Iterator[object]:
    data = config_map.get("data")
    for text in data.values() if isinstance(data, dict) else ():
        with suppress(InputError, TypeError, AttributeError):
            for document in parse_documents(str(text).encode(), "") if PLUGIN in str(text) else ():
                for profile in document.get("profiles", ()):
                    yield from (
                        each.get("args") for each in profile.get("pluginConfig", ()) if each.get("name") == PLUGIN
                    )
