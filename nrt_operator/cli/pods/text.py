"""`pods` as a table, with a line for each container."""

from collections.abc import Callable, Iterable, Sequence

from nrt_operator.cli.output import painter, readable, table_lines
from nrt_operator.cli.pods.containers import Placed, Share
from nrt_operator.integrations.koordinator.tiers import cgroup_values, pod_qos, pod_tier
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import zone_name

_NOTHING = "-"


def print_containers(containers: Sequence[Placed], *, wide: bool, namespaces: bool, nodes: bool) -> None:
    columns: dict[str, Callable[[Placed], str] | None] = {
        "NAMESPACE": (lambda each: each.pod.namespace) if namespaces else None,
        "POD": lambda each: each.pod.name,
        "CONTAINER": lambda each: each.name + (" (init)" if each.is_init else ""),
        "NODE": (lambda each: each.node) if nodes else None,
        "QOS": (lambda each: each.spec.qos_class if each.spec else "?") if wide else None,
        "CPUS": _cpus,
        "MEMORY": lambda each: _shares(each.memory, wide) or ("-" if each.is_init else "shared"),
        "DEVICES": lambda each: _shares(each.devices, wide) or _NOTHING,
        "ALIGNED": _alignment,
    }
    shown = {name: cell for name, cell in columns.items() if cell}
    header, rows = [*shown], [[cell(each) for cell in shown.values()] for each in containers]
    if any(each.koordinator for each in containers):
        header += ["TIER", "KOORD-QOS", "CPU-SHARES", "CPU-QUOTA", "MEMORY-LIMIT"]
        rows = [row + _koordinator(each) for row, each in zip(rows, containers, strict=True)]
    first, *lines = table_lines(header, rows)
    paint = painter()
    print(first)
    for line, container in zip(lines, containers, strict=True):
        print(paint(line, "red") if container.misalignment else line)


def _where(share: Share) -> str:
    return "(?)" if share.zones is None else f"({','.join(map(zone_name, sorted(share.zones))) or 'no zone'})"


def _cpus(container: Placed) -> str:
    if container.cpus is None:
        return _NOTHING if container.is_init else "shared"
    ids = f": {format_cpu_list(container.cpu_ids)}" if container.cpu_ids else ""
    return f"{container.cpus.amount}{ids} {_where(container.cpus)}"


def _shares(shares: Iterable[Share], with_ids: bool) -> str:
    texts = []
    for share in shares:
        name = "" if share.resource == "memory" else f"{share.resource.replace(names.DRA_PREFIX, 'dra/')}="
        ids = f": {','.join(share.ids)}" if with_ids and share.ids else ""
        texts.append(f"{name}{readable(share.amount, share.resource)}{ids} {_where(share)}")
    return ", ".join(texts)


def _alignment(container: Placed) -> str:
    if reason := container.misalignment:
        return f"no: {reason}"
    return "yes" if container.aligned else _NOTHING if container.is_known else "?"


def _koordinator(container: Placed) -> list[str]:
    if container.spec is None:
        return ["?"] * 5
    cgroup = [_NOTHING] * 3
    if values := cgroup_values(container.spec):
        memory = "none" if values.memory_limit is None else readable(values.memory_limit, "memory")
        cgroup = [str(values.cpu_shares), "none" if values.cpu_quota is None else f"{values.cpu_quota}us", memory]
    return [pod_tier(container.spec), pod_qos(container.spec), *cgroup]
