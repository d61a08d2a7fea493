"""Finds the pod templates in an object of any kind by their shape, and the sizes and counts that belong to none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nrt_operator.model.schema import Json

_NO_ROLE = {"", "spec", "template", "pod", "job"}
_SUFFIX = re.compile(r"(Group|Pod)?(Template|Spec)*s?$")
_COUNTS = ("replicas", "replicaCount", "count", "instances", "numNodes", "nodeCount", "numWorkers", "minReplicas")
"""A holder has one number of pods, so the first of these counts."""
_READ_COUNTS = {*_COUNTS, "parallelism", "completions", "numOfHosts"}
_LIKE_A_COUNT = re.compile(r"(?!min|max)(.*(count|replicas|instances|shards|nodes|workers|members|servers)|size|num.+)")
_LIKE_A_SIZE = re.compile(r".*(cpus?|cores?|coreRequest|coreLimit|memory|gpus?|tpus?)|guest|hugepages.*", re.IGNORECASE)
_NOT_OF_PODS = re.compile(
    r"minResources|capability|deserved|guarantee|.*([sS]trategy|[sS]elector|[lL]abels|[aA]nnotations|[cC]onfig|[cC]onf)"
    r"|.*Params|metadata"
)
"""What stands under these keys is a quota, a label or a program's own setting."""
_POD_SPEC_FIELDS = frozenset().union(
    ("containers", "initContainers", "ephemeralContainers", "volumes", "resources", "resourceClaims", "overhead"),
    ("nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName", "os"),
    ("schedulingGates", "priority", "priorityClassName", "preemptionPolicy", "runtimeClassName", "workloadRef"),
    ("restartPolicy", "terminationGracePeriodSeconds", "activeDeadlineSeconds", "readinessGates", "securityContext"),
    ("serviceAccount", "serviceAccountName", "automountServiceAccountToken", "imagePullSecrets", "enableServiceLinks"),
    ("hostNetwork", "hostPID", "hostIPC", "hostUsers", "hostAliases", "shareProcessNamespace", "dnsPolicy"),
    ("dnsConfig", "hostname", "hostnameOverride", "subdomain", "setHostnameAsFQDN"),
)


class PodTemplate(NamedTuple):
    """One kind of pod that an object makes."""

    spec: Json
    path: str
    """Where the spec is, such as `spec.tasks[0].template.spec`."""
    role: str
    replicas: int | None
    """None if no count was found."""
    metadata: object = None


class UnreadField(NamedTuple):
    """A size or a count from which a controller makes pods in a way that we do not know."""

    path: str
    role: str
    is_count: bool


def pod_templates(body: Json) -> Iterator[PodTemplate | UnreadField]:
    """Every pod spec in the object, apart from its metadata and its status, and each such field outside of those."""
    for key, value in body.items():
        if key not in ("metadata", "status"):
            yield from _search(value, str(key), "", None, None)


def _search(
    value: object, path: str, role: str, replicas: int | None, metadata: object
) -> Iterator[PodTemplate | UnreadField]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            name = item.get("name") or item.get("groupName") if isinstance(item, dict) else None
            yield from _search(item, f"{path}[{index}]", name if isinstance(name, str) else role, replicas, None)
    elif isinstance(value, dict) and _is_pod_spec(value):
        # A custom kind may put fields of its own among those of a pod spec.
        own = {key: child for key, child in value.items() if key not in _POD_SPEC_FIELDS}
        yield PodTemplate(value, path, role, _count(own, "containers", replicas), metadata)
        yield from _search_holder(own, path, role, replicas, has_template=True)
    elif isinstance(value, dict):
        yield from _search_holder(value, path, role, replicas)


def _search_holder(
    holder: Json, path: str, role: str, replicas: int | None, *, has_template: bool = False
) -> Iterator[PodTemplate | UnreadField]:
    for key, child in holder.items():
        word, count = _SUFFIX.sub("", str(key)[:100]).lower(), _count(holder, key, replicas)
        for found in _search(child, f"{path}.{key}", role if word in _NO_ROLE else word, count, holder.get("metadata")):
            has_template |= isinstance(found, PodTemplate)
            if isinstance(found, PodTemplate) or not _NOT_OF_PODS.fullmatch(str(key)[:100]):
                yield found
    for key, child in holder.items():
        if _is_size(str(key)[:100], child, path):
            yield UnreadField(f"{path}.{key}", role, is_count=False)
        elif _is_unread_count(holder, str(key)[:100], child, has_template=has_template):
            yield UnreadField(f"{path}.{key}", role, is_count=True)


def _is_pod_spec(value: Json) -> bool:
    containers = value.get("containers")
    return isinstance(containers, list) and any(
        isinstance(each, dict) and ("image" in each or "resources" in each) for each in containers
    )


def _is_size(key: str, value: object, path: str) -> bool:
    is_amount = type(value) in (int, float) or (isinstance(value, str) and value[:1].isdigit())
    is_request = path.endswith((".requests", ".limits")) and path != "spec.limits" and "storage" not in key
    return is_amount and (is_request or bool(_LIKE_A_SIZE.fullmatch(key) and path != "spec.limits"))


def _is_unread_count(holder: Json, key: str, value: object, *, has_template: bool) -> bool:
    if key in _READ_COUNTS or (key == "size" and "workerTemplate" in holder):
        return type(value) is not int if has_template else type(value) is int and value > 1
    return has_template and type(value) is int and value > 1 and bool(_LIKE_A_COUNT.fullmatch(key.lower()))


def _count(holder: Json, key: str, replicas: int | None) -> int | None:
    """How many there are of what is under the key, given the number of holders."""
    factor = _multiplier(holder, key)
    return replicas if factor is None else factor * (1 if replicas is None else replicas)


def _multiplier(holder: Json, key: str) -> int | None:
    """How many times the holder makes what is under the key, or None if it does not say."""

    def number(*fields: str, default: int = 1) -> int:
        given = (holder[name] for name in fields if type(holder.get(name)) is int)
        return max(next(given, default), 0)

    if "workerTemplate" in holder and "size" in holder:  # a group of pods, one of which is its leader
        return max(number("size") - ("leaderTemplate" in holder), 0) if key == "workerTemplate" else 1
    if not any(type(holder.get(name)) is int for name in _READ_COUNTS):
        return None
    # Where the bounds contradict each other, the larger one is the safe answer.
    count = max(min(number(*_COUNTS), number("maxReplicas", *_COUNTS)), number("minReplicas", default=0))
    return count * pods_at_once(holder) * number("numOfHosts")


def pods_at_once(job: Json) -> int:
    """How many pods a Job's spec runs at one time."""
    parallelism, completions = job.get("parallelism"), job.get("completions")
    at_once = parallelism if type(parallelism) is int else 1
    return max(min(at_once, completions) if type(completions) is int else at_once, 0)
