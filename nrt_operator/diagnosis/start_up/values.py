"""Values of a kubelet's settings, read as strictly as Go reads them."""

import re
from contextlib import suppress
from fractions import Fraction

from nrt_operator.errors import InputError
from nrt_operator.model.quantity import Amount, parse_quantity

_SECONDS = {"ns": "1e-9", "us": "1e-6", "µs": "1e-6", "μs": "1e-6", "ms": "1e-3", "s": "1", "m": "60", "h": "3600"}
_NUMBER = r"(?:[0-9]{1,19}(?:\.[0-9]{0,19})?|\.[0-9]{1,19})"
_PART = f"({_NUMBER})({'|'.join(_SECONDS)})"


def seconds(value: object) -> Fraction | None:
    """The length of a duration such as `1m30s`, or None if it is none."""
    if not isinstance(value, str) or not re.fullmatch(f"[+-]?(0|({_PART})+)", value):
        return None
    total = sum((Fraction(number) * Fraction(_SECONDS[unit]) for number, unit in re.findall(_PART, value)), Fraction())
    return -total if value.startswith("-") else total


def quantity(value: object) -> Amount | None:
    """None if it is no quantity. The kubelet allows no space around one."""
    with suppress(InputError):
        return parse_quantity(value) if isinstance(value, str) and value == value.strip() else None
    return None


def percentage(value: object) -> Fraction | None:
    """5 for `5%`, and None if it is no percentage."""
    match = re.fullmatch(rf"([+-]?{_NUMBER}(?:[eE][+-]?[0-9]{{1,2}})?)%+", str(value))
    return Fraction(match[1]) if match else None
