"""Flags made from a settings model, so that flags, variables and the file cannot drift apart."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from nrt_operator.settings.base import Settings, flag_name

S = TypeVar("S", bound=Settings)


def add_settings(parser: argparse.ArgumentParser, model: type[Settings], names: Iterable[str] | None = None) -> None:
    parser.epilog = "Each setting is also a variable (--node-name is NRT_NODE_NAME) and a key of the --config file."
    group = parser.add_argument_group("settings")
    for name in model.options() if names is None else names:
        field = model.model_fields[name]
        group.add_argument(flag_name(name), help=help_text(field).replace("%", "%%"), **_shape(name, field))


def help_text(field: FieldInfo) -> str:
    """What a setting means, with its default."""
    if field.default_factory is None and field.default is not None and field.default is not False:
        return (
            f"{field.description} (default: {str(field.default).lower() if field.default is True else field.default})"
        )
    return str(field.description)


def _shape(name: str, field: FieldInfo) -> dict[str, Any]:
    types = (field.annotation, *get_args(field.annotation))
    if bool in types:
        return {"nargs": "?", "const": "true", "metavar": "true|false"}
    if choices := [choice for option in types if get_origin(option) is Literal for choice in get_args(option)]:
        return {"metavar": "|".join(choices)}
    return {"metavar": "PATH" if Path in types else "DURATION" if float in types else name.split("_")[-1].upper()}


def load_settings(model: type[S], arguments: argparse.Namespace) -> S:
    return model.load(vars(arguments), os.environ)
