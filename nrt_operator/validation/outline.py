"""An object as it was written. Unlike `Topology` it keeps repeated entries and reads on past a bad one."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from nrt_operator.errors import InputError
from nrt_operator.model.quantity import Amount, parse_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.text.printable import quoted
from nrt_operator.validation.faults import Fault, Rule

FIGURES = ("capacity", "allocatable", "available")


class WrittenResource(NamedTuple):
    name: str
    figures: dict[str, Amount]
    """Those that can be read."""


class WrittenZone(NamedTuple):
    name: str
    type: str
    parent: str
    cost_targets: list[str]
    resources: list[WrittenResource]


def place(zone: str, resource: str | None = None) -> str:
    return f"zone {quoted(zone)}" + ("" if resource is None else f", resource {quoted(resource)}")


class Outline:
    """`faults` holds what could not be read."""

    def __init__(self, body: Json) -> None:
        self.faults: list[Fault] = []
        metadata = self._mapping(body, "metadata")
        self._text(metadata, "name", "metadata")
        self.annotations = self._mapping(metadata, "annotations")
        self.attributes = self._attributes(body, "") or self._carried_attributes()
        self.policies = self._list(body, "topologyPolicies", "")
        if body.get("zones") is None:
            self._malformed("", "zones is missing")
        self.zones = [self._zone(name, zone) for name, zone in self._named(body, "zones", "")]

    def _zone(self, name: str, zone: Json) -> WrittenZone:
        where = place(name)
        kind = self._text(zone, "type", where)
        parent = self._text(zone, "parent", where) if zone.get("parent") else ""
        self._attributes(zone, where)
        costs = list(self._named(zone, "costs", where))
        for target, cost in costs:
            if type(cost.get("value")) is not int:
                self._malformed(where, f"the cost to {quoted(target)} needs a whole number as its value")
        resources = [self._resource(name, *named) for named in self._named(zone, "resources", where)]
        return WrittenZone(name, kind, parent, [target for target, _ in costs], resources)

    def _resource(self, zone: str, name: str, entry: Json) -> WrittenResource:
        figures = {}
        for figure in FIGURES:
            try:
                figures[figure] = parse_quantity(entry.get(figure))
            except InputError as error:
                cause = "is missing" if entry.get(figure) is None else f"{error.cause}, so {error.fix}"
                self.faults.append(Fault(Rule.UNREADABLE_QUANTITY, f"{place(zone, name)}: {figure} {cause}"))
        return WrittenResource(name, figures)

    def _attributes(self, owner: Json, where: str) -> Json:
        attributes = {name: entry.get("value") for name, entry in self._named(owner, "attributes", where)}
        for name, value in attributes.items():
            if type(value) not in (str, int, float):
                self._malformed(where, f"the attribute {quoted(name)} needs text as its value")
        return attributes

    def _carried_attributes(self) -> Json:
        try:
            return dict(json.loads(self.annotations.get(names.ATTRIBUTES_ANNOTATION, "{}")))
        except (ValueError, TypeError, RecursionError):
            self._malformed("", f"the annotation {names.ATTRIBUTES_ANNOTATION} is not a JSON object")
            return {}

    def _named(self, owner: Json, key: str, where: str) -> Iterator[tuple[str, Json]]:
        for index, entry in enumerate(self._list(owner, key, where)):
            name = entry.get("name") if isinstance(entry, dict) else None
            if name and isinstance(name, str):
                yield name, entry
            else:
                self._malformed(where, f"{key}[{index}] needs a name")

    def _list(self, owner: Json, key: str, where: str) -> list[Any]:
        value = owner.get(key)
        if isinstance(value, list):
            return value
        if value is not None:
            self._malformed(where, f"{key} must be a list")
        return []

    def _mapping(self, owner: Json, key: str) -> Json:
        value = owner.get(key)
        if isinstance(value, dict):
            return value
        if value is not None:
            self._malformed("", f"{key} must be a mapping of keys to values")
        return {}

    def _text(self, owner: Json, key: str, where: str) -> str:
        value = owner.get(key)
        if isinstance(value, str):
            return value
        self._malformed(where, f"{key} {'is missing' if value is None else 'must be text'}")
        return ""

    def _malformed(self, where: str, message: str) -> None:
        self.faults.append(Fault(Rule.MALFORMED, f"{where}: {message}" if where else message))
