"""Finds the pod templates in an object of any kind by their shape, each with its role and its number of pods."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nrt_operator.model.schema import Json

_NO_ROLE = {"", "spec", "template", "pod", "job"}
_SUFFIX = re.compile(r"(Group|Pod)?(Template|Spec)*s?$")


class PodTemplate(NamedTuple):
    """One kind of pod that an object makes."""

    spec: Json
    path: str
    """Where the spec is, such as `spec.tasks[0].template.spec`."""
    role: str
    replicas: int


def pod_templates(body: Json) -> Iterator[PodTemplate]:
    """Every pod spec in the object, apart from its metadata and its status."""
    for key, value in body.items():
        if key not in ("metadata", "status"):
            yield from _search(value, str(key), "", 1)


def _search(value: object, path: str, role: str, replicas: int) -> Iterator[PodTemplate]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            name = item.get("name") or item.get("groupName") if isinstance(item, dict) else None
            yield from _search(item, f"{path}[{index}]", name if isinstance(name, str) else role, replicas)
    elif isinstance(value, dict):
        if _is_pod_spec(value):
            yield PodTemplate(value, path, role, replicas)
            return
        for key, child in value.items():
            word = _SUFFIX.sub("", str(key)[:100]).lower()
            count = replicas * _multiplier(value, key)
            yield from _search(child, f"{path}.{key}", role if word in _NO_ROLE else word, count)


def _is_pod_spec(value: Json) -> bool:
    containers = value.get("containers")
    return isinstance(containers, list) and any(
        isinstance(each, dict) and ("image" in each or "resources" in each) for each in containers
    )


def _multiplier(holder: Json, key: str) -> int:
    """How many times the holder makes what is under the key."""

    def number(*fields: str) -> int:
        given = (holder[name] for name in fields if type(holder.get(name)) is int)
        return max(next(given, 1), 0)

    if "workerTemplate" in holder and "size" in holder:  # a group of pods, one of which is its leader
        return max(number("size") - ("leaderTemplate" in holder), 0) if key == "workerTemplate" else 1
    at_once = min(number("parallelism"), number("completions", "parallelism"))
    return number("replicas", "minReplicas") * at_once * number("numOfHosts")
