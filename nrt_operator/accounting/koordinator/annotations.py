"""Reads the annotations that Koordinator and its users put on a Node, its object and its pods."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, Field, PlainValidator, StrictBool, StrictInt, model_validator

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.model.schema import Quantity, Value
from nrt_operator.nrt.topology import Topology
from nrt_operator.text.printable import printable, quoted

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
    numa_node_resources: tuple[ZoneGrant, ...] = Field((), fail_fast=True)

    def granted(self, resource: str) -> list[tuple[int, Amount]]:
        """Each zone with its amount."""
        return [(grant.node, amount) for grant in self.numa_node_resources if (amount := grant.resources.get(resource))]


class _ReportedCpu(Value):
    id: int = 0
    node: int = 0


class CpuTopology(Value):
    KEY: ClassVar[str] = "node.koordinator.sh/cpu-topology"
    detail: tuple[_ReportedCpu, ...] = ()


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
    of_node = inputs.node.annotations if inputs.node else {}
    skipped: list[str] = []
    reservation = _read(Reservation, of_node, "the Node", online, skipped)
    system = _read(SystemCpus, of_node, "the Node", online, skipped)
    return Declared(reservation, system, read_bindings(inputs.pods, online, skipped), tuple(skipped))


def read_bindings(pods: Iterable[Pod], online: frozenset[int], skipped: list[str]) -> dict[PodName, Binding]:
    """Of the pods that have not ended. `skipped` gains a message for each that is malformed."""
    return {
        pod.key: binding
        for pod in pods
        if Binding.KEY in pod.annotations
        and not pod.finished
        and (binding := _read(Binding, pod.annotations, f"pod {pod.key}", online, skipped))
    }


def read_cpu_zones(topology: Topology, skipped: list[str]) -> dict[int, int]:
    """By CPU id, from an object that was published for Koordinator. Any other has none."""
    try:
        reported = CpuTopology.parse(_json(topology.annotations.get(CpuTopology.KEY) or "{}"), "")
    except InputError as error:
        skipped.append(_skipping(CpuTopology.KEY, f"the object {topology.name}", error))
        return {}
    return {cpu.id: cpu.node for cpu in reported.detail}


def _read(
    kind: type[_A], annotations: Mapping[str, str], owner: str, online: frozenset[int], skipped: list[str]
) -> _A | None:
    if not (text := annotations.get(kind.KEY)):
        return None
    too_long = f"it is longer than {MAX_LENGTH} characters"
    parsed = _parse(kind, text, _interned(online)) if len(text) <= MAX_LENGTH else too_long
    if isinstance(parsed, kind):
        return parsed
    skipped.append(_skipping(kind.KEY, owner, parsed))
    return None


def _skipping(key: str, owner: str, cause: object) -> str:
    return printable(f"skipping the annotation {key} of {owner}: {cause}")


@lru_cache(maxsize=8)
def _interned(cpus: frozenset[int]) -> frozenset[int]:
    """Else each key in the cache below would keep a copy."""
    return cpus


@lru_cache(maxsize=1024)
def _parse(kind: type[_Annotation], text: str, online: frozenset[int]) -> _Annotation | str:
    """Or else what is wrong with it, which unlike an exception is cached: every reading comes here for every pod."""
    try:
        parsed = kind.parse(_json(text), "")
    except InputError as error:
        return str(error)
    if parsed.cpus and parsed.cpus.isdisjoint(online):
        return "it names no CPU that is online on this node"
    return parsed.model_copy(update={"cpus": parsed.cpus & online})


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON: {error}") from None
