"""The pods that a manifest would make, checked as the API server checks their resources."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from nrt_operator.admission.specs import check_spec
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.scheduling.node_selection import NodeSelection, unjudged_fields
from nrt_operator.scheduling.pod_info import PodInfo, detailed_pod_info
from nrt_operator.scheduling.pod_templates import PodTemplate, pod_templates
from nrt_operator.scheduling.replicas import MAX_REPLICAS
from nrt_operator.text.documents import without_nulls
from nrt_operator.text.printable import quoted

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


@dataclass(frozen=True)
class Role:
    """One kind of pod in a workload, such as the workers of a training job."""

    name: str
    """Empty in a workload of one of Kubernetes' own kinds."""
    pod: PodInfo
    replicas: int = 1
    unjudged: tuple[str, ...] = ()
    """What else in its spec can keep it from a node."""


@dataclass(frozen=True)
class Workload:
    """An object that makes pods."""

    kind: str
    name: str
    roles: tuple[Role, ...]
    live: Pod | None = None
    """For a pod that was named and not read from a manifest, that pod with its status."""

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    def with_pods(self, change: Callable[[PodInfo], PodInfo]) -> "Workload":
        return replace(self, roles=tuple(replace(role, pod=change(role.pod)) for role in self.roles))


class Manifest(NamedTuple):
    """What was found in one file."""

    workloads: list[Workload]
    skipped: list[str]
    """The objects that have no pod template, as `kind/name`."""


def find_workloads(documents: Iterable[Json], source: str) -> Manifest:
    """Raises InputError if no document has a pod template."""
    found, roles = Manifest([], []), 0
    for body in documents:
        workload = _workload(without_nulls(body), source)
        if workload.roles:
            found.workloads.append(workload)
        else:
            found.skipped.append(str(workload))
        if (roles := roles + len(workload.roles)) > MAX_WORKLOADS:
            raise InputError(f"{source}: more than {MAX_WORKLOADS:,} workloads, which is the limit")
    if not found.workloads:
        seen = f" (found: {', '.join(map(quoted, found.skipped[:5]))})" if found.skipped else ""
        raise InputError(f"{source}: no workload in it{seen}", "give a Pod, or an object that has a pod template")
    return found


def live_workload(body: Json, source: str) -> Workload:
    """For an object from the cluster. A pod is judged as a new one like it, wherever a scheduler has bound it."""
    (workload,) = find_workloads([body], source).workloads
    if workload.kind != "Pod":
        return workload
    live = Pod.parse(without_nulls(body), str(workload))
    uid = "" if live.node_name else live.uid  # a pod that waits may use the room that is reserved for it
    unbound = workload.with_pods(lambda pod: pod._replace(uid=uid, selection=pod.selection and pod.selection.unbound()))
    return replace(unbound, live=live)


def _workload(body: Json, source: str) -> Workload:
    metadata, kind = metadata_of(body), str(body.get("kind", "object"))
    name = str(metadata.get("name") or metadata.get("generateName") or "unnamed")
    place = f"{source}: {kind} {name}: "
    if kind in KINDS and str(body.get("apiVersion", "")).rpartition("/")[0] in ("", KINDS[kind].group):
        templates = [_required_template(body, kind, place)]
    else:
        found = enumerate(islice(pod_templates(body), MAX_WORKLOADS + 1), 1)
        templates = [each._replace(role=each.role or f"pod{number}") for number, each in found]
    return Workload(kind, name, tuple(_role(each, kind, name, place) for each in templates))


def _required_template(body: Json, kind: str, place: str) -> PodTemplate:
    """Kubernetes' own kinds have exactly one, so a missing one is an error."""
    value: Any = body
    steps = (*KINDS[kind].template, "spec")
    for depth, step in enumerate(steps, 1):
        if not isinstance(value := value.get(step), dict):
            raise InputError(
                f"{place}{'.'.join(steps[:depth])}: {'is missing' if value is None else 'must be a mapping'}"
            )
    replicas = body["spec"].get("replicas")
    return PodTemplate(value, ".".join(steps), "", min(replicas, MAX_REPLICAS) if isinstance(replicas, int) else 1)


def _role(template: PodTemplate, kind: str, name: str, place: str) -> Role:
    spec = template.spec
    try:
        check_spec(Pod.parse(body := {"metadata": {"name": name}, "spec": spec}, ""), spec)
        info = detailed_pod_info(body)._replace(selection=NodeSelection.of(spec, daemon=kind == "DaemonSet"))
        unjudged = unjudged_fields(spec)
    except InputError as error:
        raise InputError(f"{place}{template.path}.{str(error).removeprefix('spec.')}") from None
    if template.replicas > MAX_REPLICAS:
        raise InputError(f"{place}{template.path}: more than {MAX_REPLICAS:,} replicas, which is the limit")
    return Role(template.role, info, template.replicas, tuple(unjudged))
