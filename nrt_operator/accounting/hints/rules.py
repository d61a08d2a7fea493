"""A container's hints, less those that its pod's annotations turn off."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias

from nrt_operator.accounting.hints.glob import Glob
from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import DeviceZones
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.pod import PodName
from nrt_operator.model.schema import Value
from nrt_operator.text.documents import parse_documents, without_nulls
from nrt_operator.text.printable import quoted

PROVIDER = "podresourceapi:"
ANNOTATION = "topologyhints.resource-policy.nri.io"
MAX_LIST_LENGTH = 16384

DeviceZoneHints: TypeAlias = dict[str, tuple[int, ...]]
"""`podresourceapi:<resource>`, to the NUMA nodes of the container's devices of that resource."""

_FALSE = ("0", "f", "F", "false", "False", "FALSE")
_SOURCES = ("mounts", "devices", "pod-resources", "all", "none")


class _PathList(Value):
    type: Literal["prefix", "glob"] = "prefix"
    paths: tuple[str, ...] = ()


def container_hints(
    pod: PodName, container: str, devices: DeviceZones, annotations: Mapping[str, str]
) -> tuple[DeviceZoneHints, list[str]]:
    """Also returns one message for each annotation that was skipped as malformed."""
    zones = {resource: sorted(frozenset().union(*by_id.values())) for resource, by_id in devices.items()}
    hints = {PROVIDER + resource: tuple(zones[resource]) for resource in sorted(zones) if zones[resource]}
    skipped: list[str] = []
    if not hints:
        return hints, skipped

    def effective(key: str) -> str | None:
        return next((name for name in (f"{key}/container.{container}", f"{key}/pod", key) if name in annotations), None)

    def matching(kind: str) -> frozenset[str]:
        key = effective(f"{kind}.{ANNOTATION}")
        matched = _matching(annotations[key], tuple(hints)) if key else frozenset[str]()
        if isinstance(matched, str):
            skipped.append(f"skipping the annotation {key} of pod {pod}: {matched}")
            return frozenset()
        return matched

    if key := effective(ANNOTATION):
        enabled, unknown = _switch(annotations[key])
        if unknown is not None:
            known = f"write true, false or some of {','.join(_SOURCES)}"
            skipped.append(f"skipping {quoted(unknown)} in the annotation {key} of pod {pod}: {known}")
        if not enabled:
            return {}, skipped
    dropped = matching("deny") - matching("allow")
    return {name: nodes for name, nodes in hints.items() if name not in dropped}, skipped


def _switch(value: str) -> tuple[bool, str | None]:
    """Whether hints from the pod-resources API are on, and the first word that means nothing."""
    if is_true(value) or value in _FALSE:
        return is_true(value), None
    words = value.split(",")
    enabled = "none" not in words and ("pod-resources" in words or "all" in words)
    return enabled, next((word for word in words if word not in _SOURCES), None)


@lru_cache(maxsize=1024)
def _matching(text: str, names: tuple[str, ...]) -> frozenset[str] | str:
    """The names that a list matches, or else what is wrong with it, which unlike an exception is cached."""
    if len(text) > MAX_LIST_LENGTH:
        return f"it is longer than {MAX_LIST_LENGTH:,} characters, which is the limit"
    try:
        document = without_nulls(next(iter(parse_documents(text.encode(), "its value")), {}))
        if isinstance(document, dict):  # Go reads field names in any case
            document = {str(key).lower(): value for key, value in document.items()}
        listed = _PathList.parse(document, "its value")
        if listed.type == "prefix":
            return frozenset(name for name in names if name.startswith(listed.paths))
        globs = [Glob(path) for path in listed.paths]
    except InputError as error:
        return str(error)
    return frozenset(name for name in names if any(glob.matches(name) for glob in globs))
