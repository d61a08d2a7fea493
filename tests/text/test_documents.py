import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.text import documents
from nrt_operator.text.documents import parse_documents
from tests.cli.made_up import cpu_zones, topology

WORDS = st.sampled_from(
    [
        "a",
        "b",
        "items",
        "f:zones",
        ".",
        "0-3",
        "1:30",
        "010",
        "1e9",
        "no",
        "null",
        "",
        "2026-01-01",
        "a: b",
        "#$'H",
        "<<",
    ]
)
SCALARS = WORDS | st.sampled_from(["x\ny\n\n", "word " * 30, "é", "- a", "a #b", "---", None, True, 0, 1.5])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3))
OBJECTS = st.lists(st.dictionaries(WORDS, VALUES, min_size=1, max_size=3), min_size=1, max_size=3)
ODD_LINES = [
    "",
    "# note",
    "---",
    "...",
    "- a",
    "  - a",
    "a:",
    "  a:",
    "  a: &x 1",
    "  b: *x",
    '  a: "',
    "  a: |+",
    "\ta: 1",
]
ODD_LINES += [
    "    b",
    "  a: [",
    "]",
    "- - a",
    "-",
    "items: 1",
    "  ? a",
    "  a: {b: 1}",
    "  a : 1",
    "%YAML 1.1",
    "  a: 1 # b:",
]


def outcome(text, long_from):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "LONG_FILE_BYTES", long_from)
        try:
            return repr(parse_documents(text.encode(), "file"))
        except InputError as error:
            return str(error)


def as_saved(objects, as_list):
    return (
        yaml.safe_dump({"apiVersion": "v1", "items": objects, "kind": "List"})
        if as_list
        else yaml.safe_dump_all(objects)
    )


@settings(max_examples=400)
@given(OBJECTS, st.booleans(), st.lists(st.tuples(st.integers(0, 30), st.sampled_from(ODD_LINES)), max_size=2))
def test_the_short_cut_gives_what_the_full_parser_gives(objects, as_list, edits):
    lines = as_saved(objects, as_list).split("\n")
    for position, line in edits:
        lines.insert(position % len(lines), line)
    text = "\n".join(lines)
    assert outcome(text, 0) == outcome(text, 2**30)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("as_list", [True, False])
def test_a_saved_cluster_takes_the_short_cut(monkeypatch, as_list, ending):
    objects = [topology(f"n{index}", cpu_zones(index % 17, 3)) for index in range(200)]
    objects[7]["metadata"]["annotations"] = {"note": "two\nlines"}
    parsed_in_full, shares, piece = [], [], documents._piece
    monkeypatch.setattr(documents, "_piece", lambda text: parsed_in_full.append(text) or piece(text))
    text = as_saved(objects, as_list).replace("\n", ending)
    found = parse_documents(text.encode(), "file", shares.append)
    assert (found[0]["items"] if as_list else found) == objects
    assert sum(map(len, parsed_in_full)) < len(text) / 20
    assert (len(shares), shares) == (200, sorted(shares))
    assert 0.9 < shares[-1] <= 1


def test_half_a_surrogate_pair_is_refused():
    assert parse_documents(b'["\\ud83d\\ude00"]', "file") == [["\U0001f600"]]
    with pytest.raises(InputError, match="surrogates not allowed"):
        parse_documents(b'["\\ud83d"]', "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_encodings(encoding, write):
    assert parse_documents(write({"a": ["é", 1]}).replace("\n", "\r\n").encode(encoding), "file") == [{"a": ["é", 1]}]


@pytest.mark.parametrize(
    "padding", ["", "".join(f"---\nkey: value{index}\n" for index in range(5000))], ids=["short", "long"]
)
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1\n", "does not allow a tab"),
        ("a: 1\na: 2\n", "the key 'a' is given twice"),
        ("a: " + "[" * 200 + "]" * 200, "nested more than 100 levels"),
        ("".join(f"{' ' * depth}a:\n" for depth in range(200)), "nested more than 100 levels"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "aliases expand"),
        ("a: *b\n", "needs a complete anchor"),
    ],
    ids=["tab", "repeated", "deep-flow", "deep-block", "aliases", "no-anchor"],
)
def test_bad_files_are_refused_whether_short_or_long(padding, text, words):
    with pytest.raises(InputError, match=words):
        parse_documents(f"{padding}---\n{text}".encode(), "file")
