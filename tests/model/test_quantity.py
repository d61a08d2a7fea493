from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.model.quantity import format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("amount", "spellings"),
    [
        (2, [2, 2.0, "2", "2.", "+2", "02", " 2 ", "2000m", "2.0", "0.002k", "2e0", "20E-1", "2000000u"]),
        (10**9, [1e9, "1e9", "1E9", "1e+9", "1G", "1000M"]),
        (3 * 2**29, ["1.5Gi", "1536Mi", 1610612736]),
        (Fraction(1, 2), [0.5, ".5", "500m"]),
        (10**18, ["1E"]),
        (Fraction(1, 10**9), ["0.1n", "1e-20"]),
    ],
)
def test_spellings_of_one_amount(amount, spellings):
    assert {parse_quantity(spelling) for spelling in spellings} == {amount}


@pytest.mark.parametrize(
    "text", ["", "Gi", "1K", "1gi", "1 Gi", "1,5", "1e", "1e999", "0x10", "\u0663", "9" * 65, True, None, float("inf")]
)
def test_what_is_no_quantity(text):
    with pytest.raises(InputError, match="is not a quantity"):
        parse_quantity(text)


def test_a_unit_of_bytes_gets_both_readings():
    with pytest.raises(InputError, match=r"2Gi \(binary\) or 2G \(decimal\)"):
        parse_quantity("2GB")


@given(st.integers(-(10**20), 10**20), st.sampled_from([1, 1000, 10**9]), st.sampled_from(["cpu", "memory"]))
def test_formatting_loses_nothing(numerator, denominator, resource):
    amount = Fraction(numerator, denominator)
    assert parse_quantity(format_quantity(amount, resource)) == amount


@given(st.text("0123456789.+-eEKMGimnuk ", max_size=8))
def test_any_text_is_an_amount_or_an_input_error(text):
    with suppress(InputError):
        assert (parse_quantity(text) * 10**9).denominator == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_integers_are_bounded_like_text(sign):
    largest = sign * parse_quantity("9" * 61 + "e99")
    assert parse_quantity(largest) == largest
    with pytest.raises(InputError, match="is not a quantity"):
        parse_quantity(sign * 16**5000)
