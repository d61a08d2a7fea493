"""Durations as Kubernetes tools write them: `90s`, `5m`, `1h30m`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h)", re.ASCII)
_DURATION = re.compile(f"0|(?:{_PART.pattern}){{1,4}}", re.ASCII)


def parse_duration(value: object) -> float:
    """In seconds. A bare number other than 0 is refused, since its unit would be a guess."""
    text = str(value).strip()
    if not _DURATION.fullmatch(text):
        raise InputError(f"{quoted(value)} is not a duration; write it with a unit, like 90s, 5m or 1h30m")
    return sum((float(number) * _SECONDS[unit] for number, unit in _PART.findall(text)), 0.0)


Duration = Annotated[float, BeforeValidator(parse_duration)]


def duration_field(default: str, description: str, *, least: float = 0.1) -> Any:
    """The default stays text, so that --help shows it as a user would write it."""
    return Field(default, ge=least, description=description)
