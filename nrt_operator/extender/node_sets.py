"""Sets of nodes as bits. As names, the sets of 10,000 waiting pods on 5,000 nodes would take gigabytes."""

from collections.abc import Collection, Iterator
from typing import TypeAlias

NodeSet: TypeAlias = int
ALL_NODES: NodeSet = -1


class NodeIndex:
    """Gives each node a bit."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._positions: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._names)

    def clear(self) -> None:
        """Makes all of its sets meaningless."""
        self._names, self._positions = [], {}

    def set_of(self, names: Collection[str]) -> NodeSet:
        for name in sorted(set(names) - self._positions.keys()):
            self._positions[name] = len(self._names)
            self._names.append(name)
        digits = bytearray(b"0" * (len(self._names) + 1))
        for name in names:
            digits[~self._positions[name]] = ord("1")
        return int(digits, 2)

    def members(self, nodes: NodeSet) -> Iterator[tuple[str, NodeSet]]:
        """Each node's name, with the set of that node alone."""
        nodes &= (1 << len(self._names)) - 1
        while nodes:
            lowest = nodes & -nodes
            yield self._names[lowest.bit_length() - 1], lowest
            nodes ^= lowest
