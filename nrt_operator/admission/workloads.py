"""The pod that a manifest would make, checked as the API server checks its resources."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from nrt_operator.admission.demand import is_extended
from nrt_operator.admission.snapshot import PodInfo
from nrt_operator.model.documents import without_nulls
from nrt_operator.model.errors import InputError
from nrt_operator.model.pod import Pod, Requirements
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.model.text import nearest, quoted

MAX_CONTAINERS = 256
MAX_WORKLOADS = 1000


class WorkloadKind(NamedTuple):
    group: str
    template: tuple[str, ...]
    """The path to the pod."""
    short_name: str = ""


KINDS = {
    "Pod": WorkloadKind("", (), "po"),
    "Deployment": WorkloadKind("apps", ("spec", "template"), "deploy"),
    "ReplicaSet": WorkloadKind("apps", ("spec", "template"), "rs"),
    "StatefulSet": WorkloadKind("apps", ("spec", "template"), "sts"),
    "DaemonSet": WorkloadKind("apps", ("spec", "template"), "ds"),
    "Job": WorkloadKind("batch", ("spec", "template")),
    "CronJob": WorkloadKind("batch", ("spec", "jobTemplate", "spec", "template"), "cj"),
}
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_RESOURCE_FIELDS = ("requests", "limits", "claims")


@dataclass(frozen=True)
class Workload:
    kind: str
    name: str
    pod: PodInfo

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def find_workloads(documents: Iterable[Json], source: str) -> list[Workload]:
    """Skips other kinds, and raises InputError if nothing is left."""
    found: list[Workload] = []
    others = set()
    for body in documents:
        kind, group = str(body.get("kind")), str(body.get("apiVersion", "")).rpartition("/")[0]
        if kind in KINDS and group in ("", KINDS[kind].group):
            if len(found) == MAX_WORKLOADS:
                raise InputError(f"{source}: more than {MAX_WORKLOADS:,} workloads, which is the limit")
            found.append(_workload(kind, without_nulls(body), source))
        else:
            others.add(quoted(kind if kind not in KINDS else f"{kind}.{group}") if "kind" in body else "no kind")
    if not found:
        seen = f" (found: {', '.join(sorted(others)[:5])})" if others else ""
        raise InputError(f"{source}: no workload in it{seen}; the field kind must be one of {', '.join(KINDS)}")
    return found


def _workload(kind: str, body: Json, source: str) -> Workload:
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    name = str(metadata.get("name") or metadata.get("generateName") or "unnamed")
    template: Any = body
    place = f"{source}: {kind} {name}: "
    for step in (*KINDS[kind].template, "spec"):
        if not isinstance(template := template.get(step), dict):
            raise InputError(f"{place}{step}: {'is missing' if template is None else 'must be a mapping'}")
        place += f"{step}."
    try:
        pod = Pod.parse({"metadata": {"name": name}, "spec": template}, "")
        _check_containers(pod, template)
    except InputError as error:
        raise InputError(place + str(error).removeprefix("spec.")) from None
    return Workload(kind, name, PodInfo(pod, body if kind == "Pod" else {"spec": template}))


def _check_containers(pod: Pod, spec: Json) -> None:
    if not pod.containers:
        raise InputError("containers: needs at least one container")
    if len(pod.containers) + len(pod.init_containers) > MAX_CONTAINERS:
        raise InputError(f"containers: more than {MAX_CONTAINERS}, which is the limit")
    for field, containers in (("initContainers", pod.init_containers), ("containers", pod.containers)):
        for index, (container, written) in enumerate(zip(containers, spec.get(field, ()), strict=False)):
            for fault in (*_stray_fields(written), *_faults(container.resources)):
                raise InputError(f"{field}[{index}].{fault}")


def _stray_fields(container: Json) -> Iterator[str]:
    """Overlooked, these would turn a pod that fits nowhere into one that fits everywhere."""
    for key in container:
        if key in ("requests", "limits") or (key != "resources" and str(key).lower() in ("resource", "resources")):
            yield f"{key}: is not a field of a container; requests and limits go under resources"
    for key in container.get("resources", ()):
        if key not in _RESOURCE_FIELDS:
            yield f"resources.{key}: is not a field of resources; it has {', '.join(_RESOURCE_FIELDS)}"


def _faults(resources: Requirements) -> Iterator[str]:
    for field, amounts in (("limits", resources.limits), ("requests", resources.requests)):
        for name, amount in amounts.items():
            place, limit = f"resources.{field}.{name}: ", resources.limits.get(name)
            exact = is_extended(name) or name.startswith("hugepages-")
            if not exact and "/" not in name and name not in _STANDARD_RESOURCES:
                guess = nearest(name.lower(), _STANDARD_RESOURCES)
                yield f"{place}is not a resource; write {guess}, or a device's full name such as nvidia.com/gpu"
            elif amount < 0:
                yield f"{place}must not be negative"
            elif is_extended(name) and amount.denominator != 1:
                yield f"{place}must be a whole number"
            elif exact and amount != limit:
                yield f"{place}needs an equal limit, since it cannot be overcommitted"
            elif limit is not None and amount > limit:
                yield f"{place}{format_quantity(amount, name)} is above the limit of {format_quantity(limit, name)}"
