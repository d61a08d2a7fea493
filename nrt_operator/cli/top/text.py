"""`top` as text: a grid of bars for each node, or a summary of many."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.accounting.koordinator.tiers import TIER_RESOURCES, in_plain_units
from nrt_operator.cli.output import Colour, painter, readable, screen_width, table_lines, wrapped
from nrt_operator.cli.top.nodes import NodeUsage, Total, zone_figures
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.quantity import Amount, counts_bytes
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Zone, resource_order
from nrt_operator.text.printable import printable

_USED, _AVAILABLE = "█", "░"
_BAR = 8
_COLUMN = 21
"""Three of these fit in 80 characters."""
_GAP = "  "


class _Cell(NamedTuple):
    text: str
    width: int
    """Without the colour codes."""

    def padded(self, width: int) -> str:
        return self.text + " " * (width - self.width)


def _plain(text: str) -> _Cell:
    text = printable(text)
    return _Cell(text, len(text))


def _title(resource: str) -> str:
    if resource in TIER_RESOURCES:
        return resource.partition("/")[2]
    return f"{resource.removeprefix(names.DRA_PREFIX)} (DRA)" if resource.startswith(names.DRA_PREFIX) else resource


def _figure(amount: Amount, resource: str) -> str:
    if counts_bytes(resource):
        return readable(amount, resource)
    return f"{float(in_plain_units(amount, resource)):,.3f}".rstrip("0").rstrip(".")


def _bar(total: Total, length: int) -> tuple[str, str]:
    """The used part and the rest. It is empty only if nothing is used, and full only if nothing is left."""
    share = min(max(1 - total.available / total.allocatable, 0), 1)
    used = min(max(round(share * length), 1), length - 1) if 0 < share < 1 else int(share) * length
    return _USED * used, _AVAILABLE * (length - used)


def _listed(amounts: Mapping[str, Amount]) -> str:
    return ", ".join(f"{_title(name)}={_figure(amounts[name], name)}" for name in sorted(amounts, key=resource_order))


def _briefly(amounts: Mapping[str, Amount]) -> str:
    """CPUs and memory alone."""
    return ", ".join(_figure(amounts.get(name, 0), name) for name in ("cpu", "memory"))


def _counted(words: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(words).most_common())


def _policy(node: NodeUsage) -> str:
    return (node.topology and node.topology.policy) or "unknown policy"


def _order(resource: str) -> tuple[bool, bool, bool, object]:
    """Devices before hugepages, since they are more often what runs out; the tiers last."""
    is_basic = resource in ("cpu", "memory")
    return not is_basic, resource in TIER_RESOURCES, resource.startswith("hugepages-"), resource_order(resource)


def _is_empty(zone: Zone) -> bool:
    return zone.numa_id is not None and not any(each.capacity or each.allocatable for each in zone.resources.values())


class Page:
    """Lays nodes out for the terminal."""

    def __init__(self, *, every_zone: bool = False) -> None:
        self._every_zone = every_zone
        self._paint = painter()
        self._width = screen_width()

    def details(self, nodes: Iterable[NodeUsage]) -> list[str]:
        legend = f"{_USED} used  {_AVAILABLE} available  Figures are available/allocatable."
        return [*(line for node in nodes for line in (*self._node(node), "")), self._paint(legend, "dim")]

    def _node(self, node: NodeUsage) -> Iterator[str]:
        scope = f", {node.topology.scope} scope" if node.topology and node.topology.scope else ""
        yield self._paint(printable(node.name), "bold") + _GAP + printable(_policy(node) + scope)
        if node.problem:
            lines = wrapped("  problem      ", ": ".join(filter(None, (node.problem, node.reasons))), self._width)
            yield from (self._paint(line, "red") for line in lines)
        if node.topology is None:
            return
        zones = node.zones if self._every_zone or not node.topology.numa_zones else node.main_zones
        empty = [] if self._every_zone else [zone for zone in zones if _is_empty(zone)]
        if len(empty) > 1:
            zones = [zone for zone in zones if not _is_empty(zone)]
        yield from self._grid(node, [zone for zone in zones if zone.resources])
        if len(empty) > 1:
            ids = format_cpu_list(zone.numa_id or 0 for zone in empty)
            yield from wrapped(
                "  empty        ", f"{len(empty)} zones have no CPUs, memory or devices: {ids}", self._width
            )
        for zone in zones:
            if not zone.resources:
                kind = "no resources" if zone.numa_id is not None else zone.type
                facts = (kind, zone.parent and f"in {zone.parent}", zone.attributes.get(names.CPUSET))
                yield from wrapped(f"  {printable(zone.name):<11}  ", ", ".join(filter(None, facts)), self._width)
        for label, text in self._verdicts(node):
            yield from wrapped(f"  {label:<13}", text, self._width)

    @staticmethod
    def _verdicts(node: NodeUsage) -> Iterator[tuple[str, str]]:
        if (fragmentation := node.fragmentation) is None:
            cause = node.fault or "the object lacks a policy, or NUMA zones with CPUs or memory"
            yield "largest pod", f"not known: {cause}"
            return
        where = f" in node-{format_cpu_list(fragmentation.zones)}" if len(fragmentation.zones) == 1 else ""
        if len(fragmentation.zones) > 1:
            where = f" over zones {format_cpu_list(fragmentation.zones)}"
        yield (
            "largest pod",
            _listed(fragmentation.largest) + where if fragmentation.largest else "none with whole CPUs fits",
        )
        yield "stranded", _listed(fragmentation.stranded) or "nothing"

    def _grid(self, node: NodeUsage, zones: Sequence[Zone]) -> Iterator[str]:
        """Zones are rows, so that 16 read as well as 2. Resources that do not fit go into further bands."""
        rows = [zone_figures(zone) for zone in zones]
        resources = {name for row in rows for name, figures in row.items() if figures.capacity or figures.allocatable}
        labels = [_plain(""), *(_plain(zone.name) for zone in zones)]
        indent = max(label.width for label in labels) + 2 * len(_GAP)
        not_pinned = node.not_pinned(resources)
        band: list[tuple[list[_Cell], int]] = []
        for name in sorted(resources, key=_order):
            heading = printable(_title(name)) + (" (not pinned)" if name in not_pinned else "")
            totals = (Total(row[name].available, row[name].allocatable) if name in row else None for row in rows)
            column = [_Cell(self._paint(heading, "bold"), len(heading)), *(self._cell(each, name) for each in totals)]
            width = max(cell.width for cell in column)
            if band and indent + sum(taken + len(_GAP) for _, taken in band) + width > self._width:
                yield from self._band(labels, band)
                band = []
            band.append((column, max(width, _COLUMN)))
        if band:
            yield from self._band(labels, band)

    @staticmethod
    def _band(labels: list[_Cell], band: list[tuple[list[_Cell], int]]) -> Iterator[str]:
        columns = [(labels, max(label.width for label in labels)), *band]
        for row in range(len(labels)):
            yield "".join(_GAP + column[row].padded(width) for column, width in columns).rstrip()

    def _cell(self, total: Total | None, resource: str) -> _Cell:
        if total is None or total.allocatable <= 0:
            return _plain("-")
        figures = f" {_figure(total.available, resource)}/{_figure(total.allocatable, resource)}"
        used, left = _bar(total, _BAR)
        colour: Colour = "red" if not left else "yellow" if len(left) == 1 else "green"
        return _Cell(self._paint(used, colour) + self._paint(left, "dim") + figures, _BAR + len(figures))

    def summary(self, nodes: Collection[NodeUsage], shown: Sequence[NodeUsage]) -> list[str]:
        lines = wrapped(f"{len(nodes):,} nodes: ", _counted(map(_policy, nodes)), self._width)
        if problems := _counted(node.problem for node in nodes if node.problem):
            lines += [self._paint(line, "red") for line in wrapped("Problems: ", problems, self._width)]
        header = ("NODE", "CPU USED", "MEM USED", "LARGEST POD", "STRANDED", "PROBLEM")
        lines += ["", *self._cluster_totals(nodes), "", *table_lines(header, map(_summary_row, shown), len(_GAP))]
        hint = "`top NODE` shows a node's zones."
        if len(shown) < len(nodes):
            hint = f"{len(nodes) - len(shown):,} more; see --limit and --sort-by. {hint}"
        return [*lines, "", self._paint("A pair of figures is CPUs, memory.", "dim"), self._paint(hint, "dim")]

    def _cluster_totals(self, nodes: Iterable[NodeUsage]) -> list[str]:
        sums: dict[str, list[Amount]] = {}
        for node in nodes:
            stranded = node.fragmentation.stranded if node.fragmentation else {}
            for name, total in node.totals().items():
                row = sums.setdefault(name, [0, 0, 0])
                row[:] = row[0] + total.available, row[1] + total.allocatable, row[2] + stranded.get(name, 0)
        rows = [
            (_title(name), "".join(_bar(Total(*sums[name][:2]), 16)), *(_figure(each, name) for each in sums[name]))
            for name in sorted(sums, key=_order)
        ]
        return table_lines(("RESOURCE", "USED", "AVAILABLE", "ALLOCATABLE", "STRANDED"), rows, len(_GAP))


def _summary_row(node: NodeUsage) -> tuple[str, ...]:
    totals, fragmentation = node.totals(), node.fragmentation
    return (
        node.name,
        *("".join(_bar(totals[name], _BAR)) if name in totals else "-" for name in ("cpu", "memory")),
        "?" if fragmentation is None else _briefly(fragmentation.largest) if fragmentation.largest else "none",
        "?" if fragmentation is None else _briefly(fragmentation.stranded),
        node.problem or "",
    )
