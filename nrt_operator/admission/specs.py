"""The API server's rules for the resources in a pod's spec. Each fault starts with its field."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod, Requirements
from nrt_operator.model.quantity import Amount, format_quantity, parse_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.text.printable import nearest

MAX_CONTAINERS = 256
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_SPEC_FIELDS = {"resource": "resources", "initcontainer": "initContainers", "overhead": "overhead"}
"""By their names in lower case and the singular."""


def check_spec(pod: Pod, spec: Json) -> None:
    """`spec` is as it was written."""
    if not pod.containers:
        raise InputError("containers: needs at least one container")
    if len(pod.containers) + len(pod.init_containers) > MAX_CONTAINERS:
        raise InputError(f"containers: more than {MAX_CONTAINERS}, which is the limit")
    for faults in (negative_amounts(pod), _container_faults(pod, spec), _pod_faults(pod, spec)):
        for fault in faults:
            raise InputError(fault)


def negative_amounts(pod: Pod) -> Iterator[str]:
    """No admission can be replayed with one."""
    holders = {"": pod.resources}
    for field, containers in (("initContainers", pod.init_containers), ("containers", pod.containers)):
        holders |= {f"{field}[{index}].": each.resources for index, each in enumerate(containers)}
    fields = {"overhead": pod.overhead}
    for place, resources in holders.items():
        fields |= {f"{place}resources.limits": resources.limits, f"{place}resources.requests": resources.requests}
    for place, amounts in fields.items():
        yield from (f"{place}.{name}: must not be negative" for name, amount in amounts.items() if amount < 0)


def _container_faults(pod: Pod, spec: Json) -> Iterator[str]:
    for field, containers in (("initContainers", pod.init_containers), ("containers", pod.containers)):
        for index, (container, written) in enumerate(zip(containers, spec.get(field, ()), strict=False)):
            resources = container.resources
            for fault in (
                *_stray_fields(written, "a container", ("requests", "limits", "claims")),
                *_amount_faults(resources),
                *_lone_hugepages(resources.requested),
                *_above_pod_limits(resources.limits, pod.resources.limits if field == "containers" else {}),
            ):
                yield f"{field}[{index}].{fault}"


def _pod_faults(pod: Pod, spec: Json) -> Iterator[str]:
    for key in spec:
        if (meant := _SPEC_FIELDS.get(str(key).lower().removesuffix("s"), key)) != key:
            yield f"{key}: is not a field of a pod; write {meant}"
    yield from _stray_fields(spec, "a pod", ("requests", "limits"))
    own, needed, requests = pod.resources, pod.container_requests(), pod.pod_requests
    for name in own.requested:
        place = f"resources.{'requests' if name in own.requests else 'limits'}.{name}: "
        if name != "cpu" and not is_memory(name):
            yield f"{place}a pod's own resources are cpu, memory and hugepages; put any other on a container"
        elif (amount := own.requested[name]) < needed.get(name, 0):
            together = format_quantity(needed[name], name)
            yield f"{place}{format_quantity(amount, name)} is below the {together} that its containers request"
    yield from _amount_faults(own)
    if own.requested:
        yield from _lone_hugepages(requests)


def _stray_fields(holder: Json, what: str, fields: tuple[str, ...]) -> Iterator[str]:
    """Overlooked, these would turn a pod that fits nowhere into one that fits everywhere."""
    for key in holder:
        if key in ("requests", "limits") or (key != "resources" and str(key).lower() in ("resource", "resources")):
            yield f"{key}: is not a field of {what}; requests and limits go under resources"
    for key in holder.get("resources", ()):
        if key not in fields:
            yield f"resources.{key}: is not a field of resources; in {what} it has {', '.join(fields)}"


def _amount_faults(resources: Requirements) -> Iterator[str]:
    for field, amounts in (("limits", resources.limits), ("requests", resources.requests)):
        for name, amount in amounts.items():
            place, limit = f"resources.{field}.{name}: ", resources.limits.get(name)
            paged = name.startswith("hugepages-")
            exact = is_extended(name) or paged
            if not exact and "/" not in name and name not in _STANDARD_RESOURCES:
                guess = nearest(name.lower(), _STANDARD_RESOURCES)
                yield f"{place}is not a resource; write {guess}, or a device's full name such as nvidia.com/gpu"
            elif is_extended(name) and amount.denominator != 1:
                yield f"{place}must be a whole number"
            elif paged and not _page_size(name):
                yield f"{place}names no page size; write it like hugepages-2Mi or hugepages-1Gi"
            elif paged and math.ceil(amount) % _page_size(name):
                yield f"{place}{format_quantity(amount, name)} is not a whole number of pages"
            elif exact and amount != limit:
                yield f"{place}needs an equal limit, since it cannot be overcommitted"
            elif limit is not None and amount > limit:
                yield f"{place}{format_quantity(amount, name)} is above the limit of {format_quantity(limit, name)}"


def _page_size(resource: str) -> int:
    """0 if the name gives none."""
    with suppress(InputError):
        if isinstance(size := parse_quantity(resource.removeprefix("hugepages-")), int):
            return max(size, 0)
    return 0


def _lone_hugepages(requested: Mapping[str, Amount]) -> Iterator[str]:
    if any(name.startswith("hugepages-") for name in requested) and requested.keys().isdisjoint(("cpu", "memory")):
        yield "resources: hugepages need cpu or memory beside them"


def _above_pod_limits(limits: Mapping[str, Amount], of_pod: Mapping[str, Amount]) -> Iterator[str]:
    for name, limit in limits.items():
        if limit > of_pod.get(name, limit):
            ours, its = format_quantity(limit, name), format_quantity(of_pod[name], name)
            yield f"resources.limits.{name}: {ours} is above the pod's limit of {its}"
