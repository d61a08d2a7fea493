"""`pods` as a table with a line for each container, or as JSON."""

from collections.abc import Callable, Iterable, Sequence

from nrt_operator.accounting.koordinator.tiers import cgroup_values, pod_qos, pod_tier, uses_koordinator
from nrt_operator.cli.output import painter, readable, table_lines
from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import zone_name

_NOTHING = "-"


def print_containers(containers: Sequence[PlacedContainer], *, wide: bool, namespaces: bool, nodes: bool) -> None:
    columns: dict[str, Callable[[PlacedContainer], str] | None] = {
        "NAMESPACE": (lambda each: each.pod.namespace) if namespaces else None,
        "POD": lambda each: each.pod.name,
        "CONTAINER": lambda each: each.name + (" (init)" if each.is_init else ""),
        "NODE": (lambda each: each.node) if nodes else None,
        "QOS": (lambda each: each.spec.qos_class if each.spec else "?") if wide else None,
        "CPUS": _cpus,
        "MEMORY": lambda each: _allocations(each.memory, wide) or ("-" if each.is_init else "shared"),
        "DEVICES": lambda each: _allocations(each.devices, wide) or _NOTHING,
        "ALIGNED": _alignment,
    }
    shown = {name: cell for name, cell in columns.items() if cell}
    header, rows = [*shown], [[cell(each) for cell in shown.values()] for each in containers]
    if any(each.spec and uses_koordinator(each.spec) for each in containers):
        header += ["TIER", "KOORD-QOS", "CPU-SHARES", "CPU-QUOTA", "MEMORY-LIMIT"]
        rows = [row + _koordinator(each) for row, each in zip(rows, containers, strict=True)]
    first, *lines = table_lines(header, rows)
    paint = painter()
    print(first)
    for line, container in zip(lines, containers, strict=True):
        print(paint(line, "red") if container.misalignment else line)


def _where(held: Allocation) -> str:
    return "(?)" if held.zones is None else f"({','.join(map(zone_name, sorted(held.zones))) or 'no zone'})"


def _cpus(container: PlacedContainer) -> str:
    if container.cpus is None:
        return _NOTHING if container.is_init else "shared"
    ids = f": {format_cpu_list(container.cpu_ids)}" if container.cpu_ids else ""
    return f"{container.cpus.amount}{ids} {_where(container.cpus)}"


def _allocations(allocations: Iterable[Allocation], with_ids: bool) -> str:
    texts = []
    for held in allocations:
        name = "" if held.resource == "memory" else f"{held.resource.replace(names.DRA_PREFIX, 'dra/')}="
        ids = f": {','.join(held.ids)}" if with_ids and held.ids else ""
        texts.append(f"{name}{readable(held.amount, held.resource)}{ids} {_where(held)}")
    return ", ".join(texts)


def _alignment(container: PlacedContainer) -> str:
    if reason := container.misalignment:
        return f"no: {reason}"
    return "yes" if container.aligned else _NOTHING if container.is_known else "?"


def _koordinator(container: PlacedContainer) -> list[str]:
    if container.spec is None:
        return ["?"] * 5
    cgroup = [_NOTHING] * 3
    if values := cgroup_values(container.spec):
        memory = "none" if values.memory_limit is None else readable(values.memory_limit, "memory")
        cgroup = [str(values.cpu_shares), "none" if values.cpu_quota is None else f"{values.cpu_quota}us", memory]
    return [pod_tier(container.spec), pod_qos(container.spec), *cgroup]


def container_json(container: PlacedContainer) -> Json:
    """One entry of `pods -o json`."""
    cpu_ids = {"ids": format_cpu_list(container.cpu_ids) or None}
    return {
        "namespace": container.pod.namespace,
        "pod": container.pod.name,
        "container": container.name,
        "init": container.is_init,
        "node": container.node,
        "qosClass": container.spec and container.spec.qos_class,
        "cpus": container.cpus and _allocation_json(container.cpus) | cpu_ids,
        "memory": [_allocation_json(held) for held in container.memory],
        "devices": [_allocation_json(held) for held in container.devices],
        "aligned": container.aligned,
        "reason": container.misalignment,
        "koordinator": _koordinator_json(container),
    }


def _allocation_json(held: Allocation) -> Json:
    zones = None if held.zones is None else [zone_name(zone) for zone in sorted(held.zones)]
    amount = format_quantity(held.amount, held.resource)
    return {"resource": held.resource, "amount": amount, "zones": zones, "ids": list(held.ids) or None}


def _koordinator_json(container: PlacedContainer) -> Json | None:
    """The cgroup values are the whole pod's."""
    if (pod := container.spec) is None or not uses_koordinator(pod):
        return None
    values = cgroup_values(pod)
    cgroup = values and dict(zip(("cpuShares", "cpuQuota", "memoryLimit"), values, strict=True))
    return {"tier": pod_tier(pod), "qosClass": pod_qos(pod), "cgroup": cgroup}
