"""Loads the NodeResourceTopology objects of any publisher, from the cluster or from files that `kubectl get` saved.

`read_objects` does both. A command that needs the cluster for more opens the `Connection` itself and calls
`fetch_objects`, or calls `load_objects` for files.
"""

import asyncio
import gc
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nrt_operator.errors import InputError
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.reporter import SILENT, Reporter
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology
from nrt_operator.settings.files import MEBIBYTE, read_file
from nrt_operator.text.documents import parse_documents
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import Selector, parse_selector

if TYPE_CHECKING:
    from nrt_operator.cluster.client import Cluster

MAX_FILE_BYTES = 256 * MEBIBYTE
_MOST_WARNINGS = 10
_LARGE_YAML_BYTES = 4 * MEBIBYTE
_JSON_START = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{[]")
"""Allows for a byte order mark and for UTF-16."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One object. It has either a `topology` or an `error`."""

    name: str
    source: str
    """Such as `saved.yaml: n1`, or the name alone for an object in the cluster."""
    body: Json
    topology: Topology | None
    error: str | None


@dataclass(frozen=True, repr=False)  # `asyncio.run` formats its result, which took a second for 5,000 nodes
class Objects:
    """What was loaded, readable or not."""

    entries: Sequence[Entry]
    """Sorted by name."""
    others: Mapping[str, Sequence[Json]] = field(default_factory=dict)
    """By kind, what else the files held: Nodes, Pods and so on. Empty for a cluster."""
    passed_over: Collection[str] = ()
    """The nodes whose object was read and not selected."""

    @property
    def topologies(self) -> list[Topology]:
        return [entry.topology for entry in self.entries if entry.topology]

    @property
    def errors(self) -> list[str]:
        return [entry.error for entry in self.entries if entry.error]

    @property
    def warnings(self) -> list[str]:
        """Lines that name the first few objects that cannot be read."""
        errors = self.errors
        lines = [f"warning: skipping {error}" for error in errors[:_MOST_WARNINGS]]
        if len(errors) > _MOST_WARNINGS:
            lines.append(f"warning: skipping {len(errors) - _MOST_WARNINGS:,} more; `validate` lists them all")
        return lines


@dataclass(frozen=True, slots=True)
class Selection:
    """Which objects a command is about."""

    files: Sequence[str] = ()
    """Saved objects to read instead of the cluster; - is stdin."""
    selector: str | None = None
    nodes: Collection[str] = ()
    """Empty for all nodes. A named node without an object is an error."""


def read_objects(selection: Selection, connection: Connection, reporter: Reporter = SILENT) -> Objects:
    """The selected objects, from the selection's files if it has any, else from the cluster."""
    if selection.files:
        return load_objects(selection.files, selection.selector, selection.nodes, reporter=reporter)

    async def fetch() -> Objects:
        async with connection.open() as cluster:
            return await fetch_objects(cluster, selection.selector, selection.nodes, reporter=reporter)

    return asyncio.run(fetch())


def load_objects(
    files: Sequence[str], selector: str | None = None, nodes: Collection[str] = (), *, reporter: Reporter = SILENT
) -> Objects:
    """The selected objects in saved files, and whatever else the files hold."""
    wanted = parse_selector(selector)
    entries: list[Entry] = []
    others: dict[str, list[Json]] = {}
    with bulk_reading():
        for file in files:
            before = len(entries)
            for body in read_documents(file, reporter=reporter):
                if _is_topology(body):
                    entries.append(parse_entry(body, source_name(file), len(entries) - before + 1))
                else:
                    others.setdefault(str(body.get("kind")), []).append(body)
    if not entries:
        raise InputError(
            f"{', '.join(map(source_name, files))}: no {names.KIND} object found; "
            f"save them with `kubectl get {names.PLURAL} -o json`"
        )
    chosen = _chosen(entries, nodes, wanted, others.get("Node", ()))
    if not chosen and needs_nodes(wanted) and "Node" not in others:
        raise InputError(f"-l needs the Nodes' labels; save them too, with `kubectl get {names.PLURAL},nodes -o json`")
    return Objects(chosen, others, _names(entries) - _names(chosen))


async def fetch_objects(
    cluster: "Cluster", selector: str | None = None, nodes: Collection[str] = (), *, reporter: Reporter = SILENT
) -> Objects:
    """The selected objects in the cluster."""
    from nrt_operator.cluster.discovery import served_topologies
    from nrt_operator.cluster.kinds import NODES

    wanted = parse_selector(selector)
    kind = await served_topologies(cluster)
    entries: list[Entry] = []
    with bulk_reading(), reporter.progress("reading objects") as progress:
        if nodes:
            bodies = [*filter(None, await asyncio.gather(*(cluster.get(kind.path(name)) for name in set(nodes))))]
        else:
            bodies = await progress.until(cluster.cached_items(kind.path()))
        for body in bodies:
            entries.append(parse_entry(body))
            progress.count(len(entries), len(bodies))
        node_bodies = await cluster.items(NODES.path(), metadata_only=True) if needs_nodes(wanted) else []
    chosen = _chosen(entries, nodes, wanted, node_bodies)
    return Objects(chosen, passed_over=_names(entries) - _names(chosen))


def _names(entries: Iterable[Entry]) -> set[str]:
    return {entry.name for entry in entries}


def parse_entry(body: Json, file: str | None = None, position: int = 0) -> Entry:
    """Parses one object. An unreadable one gives an entry with an error, so that it stops no other."""
    name = str(metadata_of(body).get("name") or f"object {position}")
    source = f"{file}: {name}" if file else name
    try:
        return Entry(name, source, body, Topology.from_wire(body, source), None)
    except InputError as error:
        return Entry(name, source, body, None, str(error))


def source_name(file: str) -> str:
    return "stdin" if file == "-" else file


def read_bytes(file: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """Reads a file that the user named; - is stdin."""
    if file != "-":
        return read_file(Path(file), limit)
    data = sys.stdin.buffer.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"stdin is larger than {limit // MEBIBYTE} MiB, which is the limit")
    return data


def read_documents(file: str, limit: int = MAX_FILE_BYTES, *, reporter: Reporter = SILENT) -> list[Json]:
    """The objects of any kind in a file, with Lists unpacked."""
    data = read_bytes(file, limit)
    if len(data) > _LARGE_YAML_BYTES and not _JSON_START.match(data):
        reporter.note(
            f"note: {source_name(file)} is {len(data) // MEBIBYTE} MiB of YAML, which is slow to read; "
            "save it with `-o json` to read it many times faster"
        )
    with reporter.progress(f"reading {source_name(file)}") as progress:
        documents = parse_documents(data, source_name(file), progress.share)
    return list(_unpacked(documents, {}))


def _unpacked(documents: Iterable[Any], defaults: Json) -> Iterator[Json]:
    for document in documents:
        if isinstance(document, list):
            yield from _unpacked(document, defaults)
        elif isinstance(document, dict):
            kind = str(document.get("kind"))
            if kind.endswith("List") and isinstance(document.get("items"), list):
                # The items of the API server's own lists have no kind.
                implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
                yield from _unpacked(document["items"], implied if implied["kind"] else {})
            else:
                yield defaults | document if defaults else document


def _is_topology(body: Json) -> bool:
    """Crane has a kind of the same name in another group."""
    return body.get("kind") == names.KIND and str(body.get("apiVersion") or names.GROUP).startswith(names.GROUP)


def needs_nodes(selector: Selector) -> bool:
    """Whether the selector names a label that only the Nodes have."""
    return any(requirement.key != names.PROBLEM_LABEL for requirement in selector.requirements)


def _chosen(
    entries: list[Entry], nodes: Collection[str], selector: Selector, node_bodies: Iterable[Json]
) -> list[Entry]:
    if nodes:
        present = {entry.name for entry in entries}
        if missing := [name for name in nodes if name not in present]:
            others = present.difference(nodes)
            hint = suggestion(missing[0], others, otherwise="; `doctor` lists the nodes without one")
            raise InputError(f"the node {quoted(missing[0])} has no {names.KIND} object{hint}")
        entries = [entry for entry in entries if entry.name in nodes]
    if selector.requirements:
        labels = {str(metadata_of(body).get("name")): labels_of(body) for body in node_bodies}
        entries = [entry for entry in entries if selector.matches(labels.get(entry.name, {}) | labels_of(entry.body))]
    return sorted(entries, key=lambda entry: entry.name)


@contextmanager
def bulk_reading() -> Iterator[None]:
    """Pauses the garbage collector, which would take longer than the parsers do and find no cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
