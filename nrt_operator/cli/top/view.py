"""Which nodes `top` shows, in which order and in which form."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from nrt_operator.cli.output import note, print_data
from nrt_operator.cli.top.limits import MOST_IN_DETAIL, SUMMARY_ROWS
from nrt_operator.cli.top.nodes import NodeUsage
from nrt_operator.cli.top.text import Page
from nrt_operator.errors import InputError
from nrt_operator.model.quantity import Amount
from nrt_operator.text.printable import quoted, suggestion

NO_OBJECTS = "No objects found; `doctor` lists the nodes without one."


def _most_first(amounts: dict[str, Amount]) -> tuple[Amount, Amount]:
    return -amounts.get("cpu", 0), -amounts.get("memory", 0)


_ORDERS: dict[str, Callable[[NodeUsage], Any]] = {
    "name": lambda node: node.name,
    "stranded": lambda node: _most_first(node.fragmentation.stranded if node.fragmentation else {}),
    "largest": lambda node: _most_first(node.fragmentation.largest if node.fragmentation else {}),
}


@dataclass(frozen=True)
class View:
    style: str
    sort_by: str | None
    limit: int | None
    named: bool
    """The nodes were asked for by name, so they are never summed up."""

    @property
    def is_text(self) -> bool:
        return self.style in ("table", "wide")

    def check_order(self, nodes: Collection[NodeUsage]) -> None:
        if nodes and self.sort_by not in (None, *_ORDERS) and not any(self.sort_by in node.totals() for node in nodes):
            known = {*_ORDERS, *(name for node in nodes for name in node.totals())}
            hint = suggestion(str(self.sort_by), known, otherwise=f"; give a resource, or one of {', '.join(_ORDERS)}")
            raise InputError(f"--sort-by: no node has {quoted(self.sort_by)}{hint}")

    def print(self, nodes: Collection[NodeUsage]) -> None:
        if not self.is_text:
            print_data([node.to_json() for node in self._first(nodes, 0)], self.style)
        elif nodes:
            print("\n".join(self.lines(nodes)))
        else:
            note(NO_OBJECTS)

    def lines(self, nodes: Collection[NodeUsage]) -> list[str]:
        page = Page(every_zone=self.style == "wide")
        if self.style == "wide" or self.named or len(nodes) <= MOST_IN_DETAIL:
            return page.details(self._first(nodes, 0))
        if self.sort_by is None:
            nodes = sorted(nodes, key=lambda node: (node.problem is None, _ORDERS["stranded"](node), node.name))
            return page.summary(nodes, nodes[: SUMMARY_ROWS if self.limit is None else self.limit or None])
        return page.summary(nodes, self._first(nodes, SUMMARY_ROWS))

    def _first(self, nodes: Collection[NodeUsage], default_limit: int) -> Sequence[NodeUsage]:
        order = _ORDERS.get(self.sort_by or "name", self._most_used)
        limit = default_limit if self.limit is None else self.limit
        return sorted(nodes, key=lambda node: (order(node), node.name))[: limit or None]

    def _most_used(self, node: NodeUsage) -> tuple[bool, float]:
        total = node.totals().get(str(self.sort_by))
        return total is None, float(total.available / total.allocatable) if total else 0
