"""Kubernetes quantities, exactly: an int, or a Fraction where the amount is not whole."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

Amount: TypeAlias = int | Fraction

MAX_LENGTH = 64
_TOO_LARGE = 10**200
"""Above all that text of that length can spell."""
_NANO = 10**9
_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i)|[eE]([+-]?\d{1,2})|([numkMGTPE]?))", re.ASCII)
_BYTE_UNIT = re.compile(r"([\d.]+) ?([KMGTP])i?B?", re.ASCII | re.IGNORECASE)


def parse_quantity(value: object) -> Amount:
    if isinstance(value, bool) or not isinstance(value, str | int | float | Fraction):
        raise InputError(f"{quoted(value)} is not a quantity", "write it like 2, 500m or 4Gi")
    if isinstance(value, str | float):
        return _parse_text(str(value).strip())
    if not -_TOO_LARGE < value < _TOO_LARGE:  # Python refuses to print an integer of thousands of digits
        raise InputError("so large a number is not a quantity", "write it like 2, 500m or 4Gi")
    return _simplest(value)


@lru_cache(maxsize=4096)
def _parse_text(text: str) -> Amount:
    match = _QUANTITY.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if not match:
        raise InputError(f"{quoted(text)} is not a quantity", f"write it like {_suggestion(text)}")
    number, binary, exponent, decimal = match.groups()
    unit = _BINARY[binary] if binary else Fraction(10) ** (int(exponent) if exponent else _POWERS_OF_TEN[decimal])
    exact = Fraction(number) * unit
    # Kubernetes keeps nine decimal places and rounds away from zero.
    size = Fraction(math.ceil(abs(exact) * _NANO), _NANO)
    return _simplest(size if exact >= 0 else -size)


def _suggestion(text: str) -> str:
    if len(text) <= MAX_LENGTH and (match := _BYTE_UNIT.fullmatch(text)):
        number, unit = match[1], match[2].upper()
        return f"{number}{unit}i (binary) or {number}{unit.replace('K', 'k')} (decimal)"
    return "2, 500m or 4Gi"


def _simplest(amount: Amount) -> Amount:
    return amount.numerator if amount.denominator == 1 else amount


def counts_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")


def format_quantity(amount: Amount, resource: str) -> str:
    """The shortest exact spelling that is usual for the resource: 3Gi, 4, 1500m."""
    if amount.denominator != 1:
        milli = amount * 1000
        return f"{milli}m" if milli.denominator == 1 else f"{math.ceil(amount * _NANO)}n"
    if amount and counts_bytes(resource):
        for suffix, unit in _BINARY.items():
            if amount % unit == 0:
                return f"{amount // unit}{suffix}"
    return str(amount)


def readable(amount: Amount, resource: str, *, like: Amount = 0, round_up: bool = False) -> str:
    """An amount for people. Bytes are rounded down, so that what is shown as free is free.

    They are in the largest unit that suits them, or that suits `like`, to which they are to be compared.
    """
    if counts_bytes(resource) and amount:
        for suffix, unit in _BINARY.items():
            if (like or amount) >= unit:
                whole, tenths = divmod(-(-amount * 10 // unit) if round_up else amount * 10 // unit, 10)
                return f"{whole}.{tenths}{suffix}" if tenths else f"{whole}{suffix}"
    return format_quantity(amount, resource)


def hugepage_resource(page_bytes: int) -> str:
    return f"hugepages-{format_quantity(page_bytes, 'memory')}"
