"""Merges the three sources of settings, and names the source of a wrong one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from nrt_operator.errors import InputError
from nrt_operator.model.schema import explain, field_path
from nrt_operator.settings.files import read_file
from nrt_operator.text.documents import parse_documents, without_nulls
from nrt_operator.text.printable import quoted, suggestion

_Given = dict[str, tuple[str, Any]]
"""Field name, to where it was set and its value."""


def flag_name(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def variable_name(field: str) -> str:
    return f"NRT_{field.upper()}"


def _spelling(key: object) -> str:
    return str(key).replace("-", "").replace("_", "").lower()


def _unknown_key(where: str, key: object, known: list[str]) -> InputError:
    hint = suggestion(str(key), known, "{!r}", "; remove it, or see --help for the settings")
    return InputError(f"{where}: unknown key {quoted(key)}{hint}")


class Section(BaseModel):
    """A mapping inside the settings file."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True, extra="forbid")


class Settings(BaseModel):
    """Each field with a description is also a flag and a variable. The others are set in the file alone."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, coerce_numbers_to_str=True, defer_build=True
    )

    config: Path | None = Field(None, description="YAML or JSON file with any of these settings")

    @classmethod
    def options(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if field.description]

    @classmethod
    def load(cls, flags: Mapping[str, Any], environment: Mapping[str, str]) -> Self:
        """Flags win over variables, and variables over the file."""
        given: _Given = {}
        for name in cls.options():
            if flags.get(name) is not None:
                given[name] = flag_name(name), flags[name]
            elif environment.get(variable_name(name)):
                given[name] = variable_name(name), environment[variable_name(name)]
        if "config" in given:
            given = cls._from_file(Path(given["config"][1])) | given
        try:
            return cls.model_validate({name: value for name, (_, value) in given.items()})
        except ValidationError as error:
            raise cls._explained(error, given) from None

    @classmethod
    def _from_file(cls, path: Path) -> _Given:
        fields = {_spelling(name): name for name in cls.model_fields if name != "config"}
        given: _Given = {}
        for document in parse_documents(read_file(path), str(path)):
            if not isinstance(document, dict):
                raise InputError(f"{path}: must be a mapping of settings, such as `logLevel: debug`")
            for key, value in document.items():
                name = fields.get(_spelling(key))
                if name is None:
                    raise _unknown_key(str(path), key, [to_camel(name) for name in fields.values()])
                value = without_nulls(value)
                if value is not None and given.setdefault(name, (f"{path}: {key}", value))[1] != value:
                    raise InputError(f"{path}: {key} is set twice, to different values; remove one")
        return given

    @classmethod
    def _explained(cls, error: ValidationError, given: _Given) -> InputError:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        if not detail["loc"]:
            return InputError(explain(detail))
        name = str(detail["loc"][0])
        where = given[name][0] if name in given else flag_name(name)
        if detail["type"] == "extra_forbidden":
            known = [to_camel(key) for section in Section.__subclasses__() for key in section.model_fields]
            return _unknown_key(where, detail["loc"][-1], known)
        return InputError(f"{field_path((where, *detail['loc'][1:]))}: {explain(detail)}")


class ServiceSettings(Settings):
    """What the three long-running programs share."""

    kubeconfig: Path | None = Field(None, description="kubeconfig file (default: $KUBECONFIG, else the pod's account)")
    namespace: str | None = Field(
        None,
        pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        description="namespace of the Leases (default: the pod's, else default)",
    )
    http_port: int = Field(8080, ge=0, le=65535, description="port of /metrics, /healthz and /readyz; 0 turns it off")
    http_address: str | None = Field(None, description="address to serve them on (default: all)")
    log_format: Literal["text", "json"] = Field("text", description="how log lines are written")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="lowest level that is logged")
