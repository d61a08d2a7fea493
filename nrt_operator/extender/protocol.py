"""The requests and replies of kube-scheduler's extender protocol, `k8s.io/kube-scheduler/extender/v1`."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_pascal

from nrt_operator.errors import InputError
from nrt_operator.extender.answers import Answer
from nrt_operator.extender.records import REFUSAL, UNKNOWN, PodRecord, pod_record
from nrt_operator.model.schema import Json, explain, field_path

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

    def record(self) -> PodRecord:
        try:
            record = pod_record(self.pod)
            if all(isinstance(text, str) for text in (record.name, record.uid, record.nominated_node or "")):
                return record
        except InputError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            pass
        raise InputError("Pod is not a pod as the API server gives it")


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


def filter_reply(nodes: Sequence[str], answers: Sequence[Answer]) -> Json:
    """Refused nodes are unresolvable: before Kubernetes 1.38 a preemption there would end in an error."""
    refused = {name: answer.refusal for name, answer in zip(nodes, answers, strict=True) if answer.refusal}
    if rare := [*dict.fromkeys(refused.values())][_MOST_REASONS:]:
        brief = {
            each: f"{REFUSAL if each.startswith(REFUSAL) else UNKNOWN}: `kubectl nrt fit` says why" for each in rare
        }
        refused = {name: brief.get(reason, reason) for name, reason in refused.items()}
    passed = [name for name in nodes if name not in refused]
    return {"NodeNames": passed, "FailedNodes": {}, "FailedAndUnresolvableNodes": refused, "Error": ""}
