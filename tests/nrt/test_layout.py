import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.nrt.layout import DeviceGroup, format_cores, format_device_groups, parse_cores, parse_device_groups


@pytest.mark.parametrize(
    ("cores", "text"),
    [
        ([(0, 4), (1, 5), (2, 6), (3, 7)], "0-3+4-7"),
        ([(0,), (1,), (2,)], "0-2"),
        ([(0, 1), (2, 3), (4,), (5,)], "0,2+1,3;4-5"),
    ],
)
def test_cores(cores, text):
    assert (format_cores(cores), parse_cores(text)) == (text, cores)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30))
def test_any_pairing_survives(core_of_cpu):
    cores = sorted(tuple(cpu for cpu, own in enumerate(core_of_cpu) if own == core) for core in set(core_of_cpu))
    assert parse_cores(format_cores(cores)) == cores


def test_device_groups():
    groups = [DeviceGroup("a.io/flat", (), 2, 2, 1), DeviceGroup("a.io/wide", (0, 1, 4), 3, 2, 0)]
    assert format_device_groups(groups) == "a.io/flat@=2/2/1;a.io/wide@0-1,4=3/2/0"
    assert parse_device_groups(format_device_groups(groups)) == groups


@pytest.mark.parametrize(("parse", "part"), [(parse_cores, "0-60000"), (parse_device_groups, "a@0-60000=1/1/1")])
def test_short_text_cannot_name_endless_ids(parse, part):
    with pytest.raises(InputError, match="which is the limit"):
        parse(";".join([part] * 10_000))


@given(st.text("0123456789+-,;@=/a", max_size=12))
def test_any_text_is_read_or_refused(text):
    for parse in (parse_cores, parse_device_groups):
        try:
            assert isinstance(parse(text), list)
        except InputError as error:
            assert any(words in str(error) for words in (" is not ", "does not pair", "the limit"))
