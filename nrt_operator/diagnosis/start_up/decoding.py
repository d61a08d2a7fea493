"""What the kubelet makes of the text of its config files. It exits on a wrong type, and ignores an unknown key."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.start_up.faults import Fault
from nrt_operator.diagnosis.start_up.tables import KEYS
from nrt_operator.diagnosis.start_up.values import seconds
from nrt_operator.model.kubelet_config import ConfigFile
from nrt_operator.model.schema import Json
from nrt_operator.text.printable import quoted

HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
VERSIONED_DROP_INS = 32
"""From this version, drop-ins are merged into the settings in their v1beta1 form."""
_TYPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "text": (lambda value: isinstance(value, str), "text in quotes"),
    "boolean": (lambda value: isinstance(value, bool), "true or false, without quotes"),
    "integer": (lambda value: type(value) in (int, float) and value % 1 == 0, "a whole number, without quotes"),
    "number": (lambda value: type(value) in (int, float), "a number, without quotes"),
    "duration": (lambda value: seconds(value) is not None, "a duration such as 10s"),
    "list": (lambda value: isinstance(value, list), "a list"),
    "mapping": (lambda value: isinstance(value, dict), "a mapping of keys to values"),
}
_ELEMENTS = {"texts": "text", "booleans": "boolean"}
_INNER_KEYS = {"reservedMemory": {"numaNode": "integer", "limits": "mapping"}, "memorySwap": {"swapBehavior": "text"}}
_FLAG_NAMES = {"reservedcpus": "reservedSystemCPUs", "systemreservedcpus": "reservedSystemCPUs"}


def decoding_faults(files: Sequence[ConfigFile], merged: Json, minor: int) -> Iterator[Fault]:
    """The kubelet reads the types of its main file at once, and those of drop-ins only after merging them."""
    for file in files:
        if not file.is_first_document:
            yield f"{file.path} starts with another document than the settings", "put the KubeletConfiguration first"
        for key, value in HEADER.items():
            takes_any = file.is_drop_in and minor < VERSIONED_DROP_INS
            if (given := file.document.get(key)) != value and not (given and takes_any):
                yield f"{file.path} does not have `{key}: {value}`", "put that line in it"
        if not file.is_drop_in:
            yield from _type_faults(file.document, file.path, minor)
    for key in merged:
        if last := next((file for file in reversed(files) if key in file.settings), None):
            yield from _type_faults({key: merged[key]}, last.path, minor)


def _type_faults(document: Json, path: str, minor: int) -> Iterator[Fault]:
    for key, value in document.items():
        if key in KEYS and KEYS[key][1] <= minor:
            for name, each, kind in _typed_values(key, value):
                accepts, wanted = _TYPES[kind]
                if each is not None and not accepts(each):
                    yield f"{name} in {path} is {quoted(each)}, which is of the wrong type", f"write it as {wanted}"


def _typed_values(key: str, value: object) -> Iterator[tuple[str, object, str]]:
    """The key's value and those inside it, each with its name and the type that it must have."""
    kind = KEYS[key][0]
    yield key, value, "mapping" if kind in _ELEMENTS else kind
    if kind in _ELEMENTS and isinstance(value, dict):
        yield from ((f"{key}.{name}", each, _ELEMENTS[kind]) for name, each in value.items())
    for name, each in _inner_items(key, value):
        if name in _INNER_KEYS[key]:
            yield f"{key}.{name}", each, _INNER_KEYS[key][name]


def _inner_items(key: str, value: object) -> Iterator[tuple[str, object]]:
    for entry in (value if isinstance(value, list) else [value]) if key in _INNER_KEYS else ():
        yield from entry.items() if isinstance(entry, dict) else ()


def check_keys(files: Sequence[ConfigFile], checked: frozenset[str], minor: int | None) -> Iterator[Finding]:
    """Warns of each key that the kubelet ignores, if it is meant as one of the `checked` keys."""
    for file in files:
        for key, value in file.settings.items():
            ignored = f"the kubelet ignores the key {quoted(key)} in {file.path}"
            if key in checked and minor and minor < KEYS[key][1]:
                yield Finding("settings", "warning", ignored, f"remove it, or upgrade to 1.{KEYS[key][1]}")
            elif key not in KEYS and (meant := _meant(str(key), KEYS)) in checked:
                yield Finding("settings", "warning", ignored, f"did you mean {meant}?")
            elif key not in KEYS and isinstance(value, dict) and (inside := sorted(checked.intersection(value))):
                yield Finding("settings", "warning", ignored, f"move {', '.join(inside)} to the top level")
            for name, _ in _inner_items(key, value):
                if name not in _INNER_KEYS[key]:
                    message = f"{key} in {file.path} has the unknown key {quoted(name)}"
                    yield Finding("settings", "warning", message, f"use {' and '.join(_INNER_KEYS[key])}")


def _meant(key: str, known: Mapping[str, object]) -> str | None:
    spellings = {each.lower(): each for each in known} | _FLAG_NAMES
    close = difflib.get_close_matches(key[:100].lower().replace("-", "").replace("_", ""), spellings, n=1, cutoff=0.75)
    return spellings[close[0]] if close else None
