import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.text.documents import parse_documents
from tests.support.commands import cpu_zones, topology

WORDS = st.sampled_from(["a", "items", "0-3", "1:30", "010", "no", "null", "", "2026-01-01", "a: b", "#$'H", "<<"])
SCALARS = WORDS | st.sampled_from(["x\ny\n\n", "word " * 30, "é", "- a", "a #b", "---", None, True, 0, 1.5])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3))


@settings(max_examples=100)
@given(st.lists(st.dictionaries(WORDS, VALUES, max_size=3), max_size=3))
def test_what_is_saved_is_read_back(objects):
    assert parse_documents(yaml.safe_dump_all(objects).encode(), "file") == objects


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{a: 1, <<: {a: 2}}", 2),
        ("{<<: {a: 2}, a: 1}", 1),
        ("{<<: [{a: 2}, {a: 3}]}", 2),
        ("{<<: {a: 2}, <<: {a: 3}}", 3),
        ("{b: {c: &x {<<: {a: 2}, a: 3}}, <<: *x}", 3),
        ("a: 1:30", "1:30"),
        ("a: " + "1:" * 200 + "1.5", "1:" * 200 + "1.5"),
        ("a: 010", 8),
        ("a: 2026-01-01", "2026-01-01"),
    ],
)
def test_values_are_those_that_kubectl_reads(text, value):
    assert parse_documents(text.encode(), "file")[0]["a"] == value


def test_reading_yaml_reports_its_progress():
    saved = {"kind": "List", "items": [topology(f"n{index}", cpu_zones(index, 3)) for index in range(5)]}
    shares = []
    assert parse_documents(yaml.safe_dump(saved).encode(), "file", shares.append) == [saved]
    assert (shares, shares[0], shares[-1]) == (sorted(shares), 0, 1)


def test_half_a_surrogate_pair_is_refused():
    assert parse_documents(b'["\\ud83d\\ude00"]', "file") == [["\U0001f600"]]
    with pytest.raises(InputError, match="surrogates not allowed"):
        parse_documents(b'["\\ud83d"]', "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_encodings(encoding, write):
    assert parse_documents(write({"a": ["é", 1]}).replace("\n", "\r\n").encode(encoding), "file") == [{"a": ["é", 1]}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1\n", "does not allow a tab"),
        ("a: 1\na: 2\n", "the key 'a' is given twice"),
        ("a: " + "[" * 200 + "]" * 200, "nested more than 100 levels"),
        ("".join(f"{' ' * depth}a:\n" for depth in range(200)), "nested more than 100 levels"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "aliases expand"),
        ("a: *b\n", "needs a complete anchor"),
        (f"s: &s {'x' * 500_000}\na: [{','.join(['*s'] * 100)}]", "aliases expand"),
        ("<<: 1", "a mapping is needed"),
        ("a: !!set {b}", "not valid YAML"),
        ("a: !!timestamp [b]", "not valid YAML"),
    ],
    ids=["tab", "repeated", "deep-flow", "deep-block", "aliases", "no-anchor", "long", "merge", "set", "tag"],
)
def test_bad_files_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        parse_documents(text.encode(), "file")
