"""Reads the workloads in the files and folders that a user names."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from nrt_operator.errors import InputError
from nrt_operator.inventory.objects import read_documents, source_name
from nrt_operator.scheduling.injection import network_resources
from nrt_operator.scheduling.workloads import MAX_WORKLOADS, Manifest, find_workloads
from nrt_operator.settings.files import MEBIBYTE
from nrt_operator.text.printable import quoted, some

MAX_MANIFEST_BYTES = 16 * MEBIBYTE
_MOST_FILES = 10_000
_SUFFIXES = (".json", ".yaml", ".yml")


def read_manifests(names: Sequence[str], *, recursive: bool) -> Manifest:
    """Raises InputError if they hold no workload at all."""
    files = [file for name in names for file in _files(name, recursive=recursive)]
    documents = {file: read_documents(file, MAX_MANIFEST_BYTES) for file in files}
    networks, whole = network_resources(body for each in documents.values() for body in each), Manifest([], [])
    for file, bodies in documents.items():
        found = find_workloads(bodies, source_name(file), networks)
        whole = Manifest(whole.workloads + found.workloads, whole.skipped + found.skipped)
        if len(whole.workloads) > MAX_WORKLOADS:
            raise InputError(f"{some(names)}: more than {MAX_WORKLOADS:,} workloads, which is the limit")
    if not whole.workloads:
        seen = f" (found: {', '.join(map(quoted, whole.skipped[:5]))})" if whole.skipped else ""
        sources = some([source_name(name) for name in names])
        raise InputError(f"{sources}: no workload in it{seen}", "give a Pod, or an object that has a pod template")
    return whole


def _files(name: str, *, recursive: bool) -> Iterator[str]:
    """As in kubectl, a folder stands for its files with the suffix of a manifest."""
    if name == "-" or not (folder := Path(name)).is_dir():
        yield name
        return
    entries = folder.rglob("*") if recursive else folder.iterdir()
    files = list(islice((path for path in entries if path.suffix in _SUFFIXES and path.is_file()), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        raise InputError(f"{name} has more than {_MOST_FILES:,} manifests, which is the limit")
    if not files:
        raise InputError(f"{name} has no file that ends in .json, .yaml or .yml", None if recursive else "try -R")
    yield from map(str, sorted(files))
