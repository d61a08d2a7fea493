"""Reads the annotations that Koordinator and its users put on a Node and on pods."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, StrictBool, StrictInt, model_validator

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.errors import InputError
from nrt_operator.model.pod import PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.model.schema import Quantity, Value
from nrt_operator.model.text import printable, quoted

MAX_LENGTH = 16_384


def _cpu_list(text: object) -> frozenset[int]:
    if not isinstance(text, str):
        raise InputError(f'{quoted(text)} is not a CPU list; write it as a string like "0-3,8"')
    return parse_cpu_list(text)


def _not_negative(amount: Amount) -> Amount:
    if amount < 0:
        raise InputError("must not be negative")
    return amount


_Cpus = Annotated[frozenset[int], PlainValidator(_cpu_list)]
_Amounts = dict[str, Annotated[Quantity, AfterValidator(_not_negative)]]


class _GoStruct(Value):
    @model_validator(mode="before")
    @classmethod
    def _as_go_reads_it(cls, data: Any) -> Any:
        """Keys match in any case and null is absent. koordlet acts on such an annotation, so it must count here."""
        if not isinstance(data, dict):
            return {} if data is None else data
        keys = {(field.alias or name).lower(): field.alias for name, field in cls.model_fields.items()}
        return {keys[key.lower()]: value for key, value in data.items() if key.lower() in keys and value is not None}


class _Annotation(_GoStruct):
    KEY: ClassVar[str]
    cpus: _Cpus = Field(frozenset(), alias="cpuset")


class Reservation(_Annotation):
    KEY = "node.koordinator.sh/reservation"
    cpus: _Cpus = Field(frozenset(), alias="reservedCPUs")
    resources: _Amounts = {}
    apply_policy: str = ""


class SystemCpus(_Annotation):
    KEY = "node.koordinator.sh/system-qos-resource"
    cpuset_exclusive: StrictBool | None = None

    @property
    def exclusive(self) -> frozenset[int]:
        return frozenset() if self.cpuset_exclusive is False else self.cpus


class ZoneGrant(_GoStruct):
    node: StrictInt = 0
    resources: _Amounts = {}


class Binding(_Annotation):
    """What koord-scheduler gave to a pod."""

    KEY = "scheduling.koordinator.sh/resource-status"
    numa_node_resources: tuple[ZoneGrant, ...] = ()

    def granted(self, resource: str) -> list[tuple[int, Amount]]:
        """Each zone with its amount."""
        return [(grant.node, amount) for grant in self.numa_node_resources if (amount := grant.resources.get(resource))]


@dataclass(frozen=True)
class Declared:
    reservation: Reservation | None
    system: SystemCpus | None
    bindings: Mapping[PodName, Binding]
    """Of the pods that have not ended."""
    skipped: tuple[str, ...]


_A = TypeVar("_A", bound=_Annotation)


def read_annotations(inputs: Inputs) -> Declared:
    online = frozenset(inputs.machine.cpus)
    skipped = []

    def read(kind: type[_A], annotations: Mapping[str, str], owner: str) -> _A | None:
        if not (text := annotations.get(kind.KEY)):
            return None
        try:
            parsed = _parse(kind, text, online)
        except InputError as error:
            skipped.append(printable(f"skipping the annotation {kind.KEY} of {owner}: {error}"))
            return None
        assert isinstance(parsed, kind)
        return parsed

    of_node = inputs.node.annotations if inputs.node else {}
    reservation, system = read(Reservation, of_node, "the Node"), read(SystemCpus, of_node, "the Node")
    bindings = {
        pod.key: binding
        for pod in inputs.pods
        if Binding.KEY in pod.annotations
        and not pod.finished
        and (binding := read(Binding, pod.annotations, f"pod {pod.key}"))
    }
    return Declared(reservation, system, bindings, tuple(skipped))


@lru_cache(maxsize=512)
def _parse(kind: type[_Annotation], text: str, online: frozenset[int]) -> _Annotation:
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH} characters")
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON: {error}") from None
    parsed = kind.parse(data, "")
    if parsed.cpus and parsed.cpus.isdisjoint(online):
        raise InputError("it names no CPU that is online on this node")
    return parsed.model_copy(update={"cpus": parsed.cpus & online})
