import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.text.selector import parse_selector

LABELS = {"pool": "gpu", "example.com/rack": "12", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("pool=gpu", True),
        (" pool == gpu ", True),
        ("pool!=gpu", False),
        ("other!=gpu", True),
        ("pool in (cpu, gpu),example.com/rack", True),
        ("pool notin (gpu)", False),
        ("other notin (gpu)", True),
        ("!pool", False),
        ("!other,empty=", True),
        ("other=", False),
        ("example.com/rack>9", True),
        ("example.com/rack<9", False),
        ("pool>9", False),
    ],
)
def test_selectors_mean_what_they_mean_to_kubectl(text, matches):
    assert parse_selector(text).matches(LABELS) == matches


@pytest.mark.parametrize("text", ["=gpu", "pool=gpu,", "pool in gpu", "pool=a b", "pool>x", "a&b=c", "!pool=gpu"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(InputError, match="is not a label selector"):
        parse_selector(text)


@given(st.text("ab=!,() in<1", max_size=14))
def test_a_selector_and_itself_together_choose_the_same(text):
    try:
        once = parse_selector(text)
    except InputError:
        return
    for labels in ({}, {"a": "b"}, {"a": "1", "b": ""}):
        assert once.matches(labels) == parse_selector(f"{text},{text}" if text.strip() else "").matches(labels)
