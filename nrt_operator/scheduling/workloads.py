"""The pods that a manifest would make, checked as the API server checks their resources."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

from nrt_operator.admission.reasons import listed
from nrt_operator.admission.specs import check_spec
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.nrt.names import is_extended
from nrt_operator.scheduling.injection import missing_devices, unjudged_injections
from nrt_operator.scheduling.node_selection import NodeSelection, unjudged_fields
from nrt_operator.scheduling.pod_info import PodInfo, detailed_pod_info
from nrt_operator.scheduling.pod_templates import PodTemplate, UnreadField, pod_templates, pods_at_once
from nrt_operator.scheduling.replicas import MAX_REPLICAS
from nrt_operator.scheduling.rollout import Rollout, rollout_of
from nrt_operator.text.documents import without_nulls
from nrt_operator.text.printable import some

MAX_WORKLOADS = 1000
_MOST_FINDINGS = 2 * MAX_WORKLOADS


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
_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for names in (
        ("admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"),
        ("certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver"),
        ("networking", "node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
    )
    for name in names
)
"""Those with a dot, which every custom group has. Other projects' groups end in `.k8s.io` too."""
_MADE_PODS = {"kubevirt.io": "its virt-launcher pod, to which KubeVirt adds CPUs and memory of its own"}
"""By API group. Such an object makes a pod even if it names no size itself."""


@dataclass(frozen=True)
class Role:
    """One kind of pod in a workload, such as the workers of a training job."""

    name: str
    """Empty in a workload of one of Kubernetes' own kinds."""
    pod: PodInfo
    replicas: int = 1
    unjudged: tuple[str, ...] = ()
    """What else in its spec can keep it from a node."""
    doubt: str | None = None
    """Why the real pod may differ from `pod`, so that no node can be said to admit it."""
    has_template: bool = True
    has_count: bool = True
    assumed_tolerations: tuple[str, ...] = ()
    """The keys of those that the admission plugin ExtendedResourceToleration would add."""


@dataclass(frozen=True)
class Workload:
    """An object that makes pods."""

    kind: str
    name: str
    roles: tuple[Role, ...]
    live: Pod | None = None
    """For a pod that was named and not read from a manifest, that pod with its status."""
    rollout: Rollout | None = None
    real_pod: str = "its real pod"
    """What to call the pod that its controller makes."""

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"

    def with_pods(self, change: Callable[[PodInfo], PodInfo]) -> "Workload":
        return replace(self, roles=tuple(replace(role, pod=change(role.pod)) for role in self.roles))


class Manifest(NamedTuple):
    """What was found in one file."""

    workloads: list[Workload]
    skipped: list[str]
    """The objects that make no pods as far as we can tell, as `kind/name`."""


def find_workloads(documents: Iterable[Json], source: str, networks: Mapping[str, str] = {}) -> Manifest:
    """`networks` are the `network_resources` of all the manifests."""
    found, roles = Manifest([], []), 0
    for body in documents:
        workload = _workload(without_nulls(body), source, networks)
        if workload.roles:
            found.workloads.append(workload)
        else:
            found.skipped.append(str(workload))
        if (roles := roles + len(workload.roles)) > MAX_WORKLOADS:
            raise InputError(f"{source}: more than {MAX_WORKLOADS:,} workloads, which is the limit")
    return found


def live_workload(body: Json, source: str) -> Workload:
    """For an object from the cluster. A pod is judged as a new one like it, wherever a scheduler has bound it."""
    if not (workload := _workload(without_nulls(body), source, {})).roles:
        raise InputError(f"{source}: {workload} has no pod template", "name one of its pods, as in `fit pod/NAME`")
    if workload.kind != "Pod":
        return workload
    live = Pod.parse(without_nulls(body), str(workload))
    uid = "" if live.node_name else live.uid  # a pod that waits may use the room that is reserved for it
    spec = without_nulls(body["spec"])
    # Admission has added all that it will.
    pod = workload.roles[0].pod._replace(uid=uid, namespace=live.namespace, selection=NodeSelection.of(spec).unbound())
    return replace(workload, roles=(Role("", pod, unjudged=tuple(unjudged_fields(spec))),), live=live)


def _workload(body: Json, source: str, networks: Mapping[str, str]) -> Workload:
    metadata, kind = metadata_of(body), str(body.get("kind", "object"))
    name = str(metadata.get("name") or metadata.get("generateName") or "unnamed")
    place, group = f"{source}: {kind} {name}: ", str(body.get("apiVersion", "")).rpartition("/")[0]
    if kind in KINDS and group in ("", KINDS[kind].group):
        role = _role(_required_template(body, kind, place), kind, name, place, networks)
        return Workload(kind, name, (role,), rollout=rollout_of(body) if kind == "Deployment" else None)
    found = list(islice(pod_templates(body), _MOST_FINDINGS))
    templates = [each for each in found if isinstance(each, PodTemplate)][: MAX_WORKLOADS + 1]
    # Kubernetes' other kinds, such as ResourceQuota, make no pods from their sizes.
    is_custom = "." in group and group not in _BUILT_IN_GROUPS
    unread = [
        each for each in found if isinstance(each, UnreadField) and is_custom and (templates or not each.is_count)
    ]
    unread = unread or ([UnreadField("spec", "", False)] if group in _MADE_PODS and "VirtualMachine" in kind else [])
    roles = [
        replace(_role(_with_container_names(each), kind, name, place, networks), name=each.role or f"pod{number}")
        for number, each in enumerate(templates, 1)
    ]
    roles = _with_doubts(roles, templates, unread, name)
    return Workload(kind, name, tuple(roles), real_pod=_MADE_PODS.get(group, Workload.real_pod))


def _with_container_names(template: PodTemplate) -> PodTemplate:
    """A custom kind may leave the names to its controller."""
    named = {
        key: [
            each | {"name": each.get("name") or f"unnamed-{word}-{number}"} if isinstance(each, dict) else each
            for number, each in enumerate(containers, 1)
        ]
        for key, word in (("initContainers", "init-container"), ("containers", "container"))
        if isinstance(containers := template.spec.get(key), list)
    }
    return template._replace(spec=template.spec | named)


def _with_doubts(roles: list[Role], templates: list[PodTemplate], unread: list[UnreadField], name: str) -> list[Role]:
    """A field puts the templates beside it in doubt. One that has none beside it stands for a role of its own."""

    def doubt(fields: Iterable[UnreadField]) -> str | None:
        paths = [each.path for each in fields]
        return f"{some(paths, 4)} cannot be tied to a pod template" if paths else None

    beside = [[each for each in unread if _is_beside(each, template)] for template in templates]
    roles = [replace(role, doubt=doubt(own) or role.doubt) for role, own in zip(roles, beside, strict=True)]
    apart: dict[str, list[UnreadField]] = {}
    for each in (each for each in unread if not any(each in own for own in beside)):
        apart.setdefault(each.path.split(".")[:2][-1] if templates else "", []).append(each)
    unknown = detailed_pod_info({"metadata": {"name": name}, "spec": {"containers": [{"name": "unknown"}]}})
    return [*roles, *(Role(role, unknown, doubt=doubt(own), has_template=False) for role, own in apart.items())]


def _is_beside(field: UnreadField, template: PodTemplate) -> bool:
    """Whether they have the same holder, once the keys that only wrap a template or a size are left out."""
    holder = re.sub(r"(\.(\w*[tT]emplate|spec|podSpec))+$", "", template.path)
    own = re.sub(r"(\.(resources?|requests|limits))*\.[^.]*(\.[^.]*/[^.]*)?$", "", field.path)
    return holder == own or own == "spec" or (holder != "spec" and field.path.startswith(f"{holder}."))


def _required_template(body: Json, kind: str, place: str) -> PodTemplate:
    """Kubernetes' own kinds have exactly one, so a missing one is an error."""
    holders: list[Any] = [body]
    steps = (*KINDS[kind].template, "spec")
    for depth, step in enumerate(steps, 1):
        holders.append(value := holders[-1].get(step))
        if not isinstance(value, dict):
            raise InputError(
                f"{place}{'.'.join(steps[:depth])}: {'is missing' if value is None else 'must be a mapping'}"
            )
    is_job = kind in ("Job", "CronJob")
    for key in ("parallelism", "completions") if is_job else ("replicas",):
        if type((holders[-3] if is_job else body["spec"]).get(key)) not in (int, NoneType):
            raise InputError(f"{place}{key}: must be a whole number, without quotes")
    replicas = pods_at_once(holders[-3]) if is_job else body["spec"].get("replicas")
    count = min(replicas, MAX_REPLICAS) if isinstance(replicas, int) else 1
    return PodTemplate(holders[-1], ".".join(steps), "", count, holders[-2].get("metadata"))


def _role(template: PodTemplate, kind: str, name: str, place: str, networks: Mapping[str, str]) -> Role:
    spec, metadata = template.spec, {"name": name} | _labels_and_annotations(template.metadata)
    try:
        check_spec(pod := Pod.parse(body := {"metadata": metadata, "spec": spec}, ""), spec)
        info = detailed_pod_info(body)
        extended = tuple(filter(is_extended, info.extended_resources))
        info = info._replace(selection=NodeSelection.of(spec, daemon=kind == "DaemonSet", tolerated=extended))
        unjudged = [*unjudged_fields(spec), *unjudged_injections(pod, networks)]
    except InputError as error:
        raise InputError(f"{place}{template.path}.{str(error).removeprefix('spec.')}") from None
    if (replicas := 1 if template.replicas is None else template.replicas) > MAX_REPLICAS:
        raise InputError(f"{place}{template.path}: more than {MAX_REPLICAS:,} replicas, which is the limit")
    devices = [f"{count} {resource}" for resource, count in missing_devices(pod, networks).items()]
    doubt = f"its Multus networks take {listed(devices)}, which an injector will add to it" if devices else None
    return Role(template.role, info, replicas, tuple(unjudged), doubt, True, template.replicas is not None, extended)


def _labels_and_annotations(metadata: object) -> Json:
    """As text, since YAML reads a value such as `true` as something else."""
    given = {key: metadata.get(key) for key in ("labels", "annotations")} if isinstance(metadata, dict) else {}
    return {
        key: {str(name): str(value).lower() if isinstance(value, bool) else str(value) for name, value in pairs.items()}
        for key, pairs in given.items()
        if isinstance(pairs, dict)
    }
