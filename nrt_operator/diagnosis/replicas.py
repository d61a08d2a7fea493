"""Reads a pod of the chart's scheduler: how its extender is set up, and whether that is ready."""

from typing import NamedTuple

from pydantic import AliasPath, Field

from nrt_operator.model.schema import Json, Value, metadata_of
from nrt_operator.model.versions import minor_version
from nrt_operator.settings.extender import ExtenderSettings

_LABELS = {"app.kubernetes.io/name": "nrt-operator", "app.kubernetes.io/component": "scheduler"}
_FLAGS = (
    "leader_lease",
    "numa_nodes",
    "scheduler_version",
    "when_unknown",
    "scheduler_name",
    "routing_webhook",
    "routing_port",
    "autoscaler",
)


class Replica(NamedTuple):
    """One pod of the chart's scheduler."""

    lease: tuple[str, str] | None
    """The namespace and name of kube-scheduler's Lease."""
    minor: int | None
    """kube-scheduler's minor version, if it is known."""
    settings: ExtenderSettings
    is_extender_ready: bool


class _Container(Value):
    name: str
    image: str = ""
    args: tuple[str, ...] = ()


class _Status(Value):
    name: str
    ready: bool = False


class _Pod(Value):
    containers: tuple[_Container, ...] = Field(validation_alias=AliasPath("spec", "containers"))
    statuses: tuple[_Status, ...] = Field((), validation_alias=AliasPath("status", "containerStatuses"))


def is_scheduler_pod(body: Json) -> bool:
    """Whether it is a pod of the chart's scheduler, by its labels."""
    labels = metadata_of(body).get("labels")
    return isinstance(labels, dict) and labels.items() >= _LABELS.items()


def replica_of(body: Json) -> Replica | None:
    """None if the pod has no extender. Raises `InputError` for flags that the extender would refuse."""
    pod = _Pod.parse(body, "a pod")
    containers = {each.name: each for each in pod.containers}
    if "extender" not in containers:
        return None
    pairs = (word.removeprefix("--").partition("=") for word in containers["extender"].args)
    flags = {flag.replace("-", "_"): value for flag, _, value in pairs if value}
    settings = ExtenderSettings.load({name: flags.get(name) for name in _FLAGS}, {})
    image = containers["kube-scheduler"].image if "kube-scheduler" in containers else ""
    namespace, _, name = (settings.leader_lease or "").partition("/")
    return Replica(
        (namespace, name) if name else None,
        minor_version(settings.scheduler_version or image.partition("@")[0].rpartition(":")[2]),
        settings,
        any(each.ready for each in pod.statuses if each.name == "extender"),
    )
