"""A pod's shape: all that its admission by a kubelet depends on. Pods of one shape get the same verdicts."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakValueDictionary

from pydantic_core import from_json, to_json

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.specs import MAX_CONTAINERS, negative_amounts
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Shape:
    """There is one instance for each shape, however many pods have it."""

    essence: bytes
    """The fields of the pod that matter, as JSON."""
    pinning: Demand | None
    """Its demand, if some kubelet would pin something for it. Other demands are seldom needed, so they are not kept."""

    @property
    def demand(self) -> Demand:
        return self.pinning or _demand(self.essence)


_in_use: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()


def shape_of(spec: Json, qos_class: str | None = None, *, must_align: bool = False) -> Shape:
    """Raises InputError for requests that cannot be read."""
    lists = {key: spec.get(key) or () for key in ("initContainers", "containers")}
    # A reason names a container only if the pod has several.
    fields = ("resources", "restartPolicy", *(["name"] if sum(map(len, lists.values())) > 1 else ()))
    containers = {
        key: [{"name": ""} | {field: each[field] for field in fields if each.get(field)} for each in listed]
        for key, listed in lists.items()
    }
    whole = {key: spec.get(key) or {} for key in ("resources", "overhead")}
    status = {"qosClass": qos_class} if qos_class == "BestEffort" else {}  # the other classes follow from the spec
    essence = to_json({"spec": containers | whole, "status": status, "mustAlign": must_align}, fallback=str)
    if (shape := _in_use.get(essence)) is None:
        demand = _demand(essence)
        if demand.may_pin and len(demand.containers) > MAX_CONTAINERS:
            raise InputError(f"it has more than {MAX_CONTAINERS} containers, which is the limit")
        shape = _in_use[essence] = Shape(essence, demand if demand.may_pin else None)
    return shape


@lru_cache(maxsize=1024)
def _demand(essence: bytes) -> Demand:
    pod = Pod.parse(body := from_json(essence), "")
    for fault in negative_amounts(pod):
        raise InputError(f"spec.{fault}")
    return Demand.of(pod).aligned(body["mustAlign"])
