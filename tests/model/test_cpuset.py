import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import format_cpu_list, parse_cpu_list, parse_cpu_mask

IDS = st.frozensets(st.integers(0, 200))


def test_runs_are_joined():
    assert format_cpu_list({8, 0, 1, 2, 3, 10, 11}) == "0-3,8,10-11"


@given(IDS)
def test_a_list_comes_back_whole(ids):
    assert parse_cpu_list(f"{format_cpu_list(ids)}\n") == ids


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9)), min_size=1))
def test_spans_may_overlap_and_come_in_any_order(spans):
    text = ", ".join(f"{first}-{first + more}" for first, more in spans)
    assert parse_cpu_list(text) == {cpu for first, more in spans for cpu in range(first, first + more + 1)}


@given(IDS)
def test_a_mask_comes_back_whole(ids):
    digits = f"{sum(1 << cpu for cpu in ids):056x}"
    assert parse_cpu_mask(",".join(digits[start : start + 8] for start in range(0, 56, 8))) == ids


@pytest.mark.parametrize("text", ["3-1", "1,,2", "1-", "-1", "a", "0-65536", "0-99999999999", "1 2", "\u0663"])
def test_what_is_no_list(text):
    with pytest.raises(InputError, match="is not a CPU list"):
        parse_cpu_list(text)


@pytest.mark.parametrize("text", ["", "0x1", "f_f", "-1", "f" * 20000])
def test_what_is_no_mask(text):
    with pytest.raises(InputError, match="is not a CPU mask"):
        parse_cpu_mask(text)
