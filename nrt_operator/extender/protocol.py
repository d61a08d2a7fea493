"""The requests and replies of kube-scheduler's extender protocol, `k8s.io/kube-scheduler/extender/v1`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_pascal

from nrt_operator.errors import InputError
from nrt_operator.extender.answers import Answer
from nrt_operator.model.schema import Json, explain, field_path
from nrt_operator.nrt import names
from nrt_operator.scheduling.victims import Preemption

MAX_REQUEST_BYTES = 8 * 2**20
"""Room for the largest pod, and for the names of 15,000 nodes."""
_MOST_REASONS = 20
"""The scheduler writes each distinct reason into the pod's status."""
_NEEDS_NAMES = "set nodeCacheCapable: true in the scheduler's entry for this extender"

Request = TypeVar("Request", bound=BaseModel)


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, strict=True)


class _AboutPod(_Message):
    pod: dict[str, Any]


class NodesRequest(_AboutPod):
    """The request of `filter` and of `prioritize`."""

    node_names: list[str] | None = None

    @model_validator(mode="after")
    def _has_names(self) -> Self:
        if self.node_names is None:
            raise InputError("NodeNames is missing", _NEEDS_NAMES)
        return self


class BindRequest(_Message):
    pod_name: str
    pod_namespace: str
    pod_uid: str = Field(alias="PodUID")
    node: str = Field(min_length=1, max_length=253)


class _Victim(_Message):
    uid: str = Field(alias="UID")


class Victims(_Message):
    pods: list[_Victim] | None = None
    violations: int = Field(0, alias="NumPDBViolations")


class PreemptRequest(_AboutPod):
    node_name_to_meta_victims: dict[str, Victims] | None = None

    @model_validator(mode="after")
    def _has_names(self) -> Self:
        if self.node_name_to_meta_victims is None:
            raise InputError("NodeNameToMetaVictims is missing", _NEEDS_NAMES)
        return self


def parse_request(kind: type[Request], body: bytes) -> Request:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"] if first["type"] == "json_invalid" else explain(first)
        raise InputError(": ".join(filter(None, (field_path(first["loc"]), cause)))) from None


def filter_reply(answers: Mapping[str, Answer], awaited: str | None = None) -> Json:
    """Refused nodes are unresolvable: before Kubernetes 1.38 a preemption there would end in an error.

    The node whose room the pod has `awaited` is not, or the scheduler would drop the nomination and preempt again.

    The scheduler writes and retries the pod for each new message, so the reasons must not depend on the nodes' order.
    """
    refused = {name: answer.refusal for name, answer in answers.items() if answer.refusal}
    counts = Counter(refused.values())
    if rare := sorted(counts, key=lambda reason: (-counts[reason], reason))[_MOST_REASONS:]:
        brief = {reason: f"{_start_of(reason)}: `kubectl nrt fit` says why" for reason in rare}
        refused = {name: brief.get(reason, reason) for name, reason in refused.items()}
    passed = [name for name in answers if name not in refused]
    resolvable = {awaited: refused.pop(awaited)} if awaited and awaited in refused else {}
    return {"NodeNames": passed, "FailedNodes": resolvable, "FailedAndUnresolvableNodes": refused, "Error": ""}


def preempt_reply(plan: Preemption | None) -> Json:
    if plan is None:
        return {"NodeNameToMetaVictims": {}}
    victims = {"Pods": [{"UID": each.uid} for each in plan.victims], "NumPDBViolations": plan.broken_budgets}
    return {"NodeNameToMetaVictims": {plan.node: victims}}


def _start_of(reason: str) -> str:
    return names.WOULD_REJECT if reason.startswith(names.WOULD_REJECT) else names.MIGHT_REJECT
