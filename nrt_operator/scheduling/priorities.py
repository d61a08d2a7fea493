"""The priority that the API server gives a new pod."""

from collections.abc import Iterable

from pydantic import AliasPath, Field

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json, Value
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.text.printable import quoted


class _PriorityClass(Value):
    name: str = Field("", validation_alias=AliasPath("metadata", "name"))
    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


_BUILT_IN = {
    "system-cluster-critical": _PriorityClass(value=2_000_000_000),
    "system-node-critical": _PriorityClass(value=2_000_001_000),
}


class PriorityClasses:
    """All of a cluster's."""

    def __init__(self, bodies: Iterable[Json]) -> None:
        classes = [_PriorityClass.parse(body, "a PriorityClass") for body in bodies]
        self._by_name = _BUILT_IN | {each.name: each for each in classes}
        defaults = (each for each in classes if each.global_default)
        self._default = min(defaults, key=lambda each: each.value, default=_PriorityClass())

    def apply(self, pod: PodInfo) -> PodInfo:
        """The pod with its class's priority and preemption policy. Raises InputError if there is no such class."""
        if pod.details.pod.priority is not None:
            return pod
        name = pod.details.body["spec"].get("priorityClassName")
        if (chosen := self._by_name.get(str(name)) if name else self._default) is None:
            raise InputError(
                f"there is no PriorityClass {quoted(name)}", "check its name; saved files must hold priorityclasses too"
            )
        return pod._replace(priority=chosen.value, may_preempt=pod.may_preempt and chosen.preemption_policy != "Never")
