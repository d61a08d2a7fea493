"""The pod that a manifest would make, checked as the API server checks its resources."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nrt_operator.admission.specs import check_spec
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.simulation.snapshot import PodInfo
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
        check_spec(pod, template)
    except InputError as error:
        raise InputError(place + str(error).removeprefix("spec.")) from None
    return Workload(kind, name, PodInfo(pod, body if kind == "Pod" else {"spec": template}))
