"""The pydantic base and field types for data from outside, with errors that name the source and the field."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError
from pydantic.alias_generators import to_camel

from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.quantity import Amount, parse_quantity
from nrt_operator.text.printable import quoted

Json: TypeAlias = dict[str, Any]
Quantity = Annotated[Amount, PlainValidator(parse_quantity)]
CpuList = Annotated[
    frozenset[int], PlainValidator(lambda value: value if isinstance(value, frozenset) else parse_cpu_list(str(value)))
]

_PLAIN_WORDS = {
    "missing": "is missing",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "frozen_set_type": "must be a list",
}


class Value(BaseModel):
    """Frozen, spelled in camelCase outside, and blind to fields that it does not know."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def parse(cls, data: object, source: str) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(": ".join(filter(None, (source, field_path(first["loc"]), explain(first))))) from None


def field_path(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


def explain(detail: Mapping[str, Any]) -> str:
    """One of pydantic's error details, in words for the user."""
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    if detail["type"] in _PLAIN_WORDS:
        return _PLAIN_WORDS[detail["type"]]
    return f"{detail['msg'].removeprefix('Input ')}; got {quoted(detail['input'])}"


def metadata_of(body: Json) -> Json:
    metadata = body.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def labels_of(body: Json) -> dict[str, str]:
    labels = metadata_of(body).get("labels")
    return {key: str(value) for key, value in labels.items()} if isinstance(labels, dict) else {}
