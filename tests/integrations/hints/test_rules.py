import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.hints.glob import Glob
from nrt_operator.accounting.hints.rules import ANNOTATION as KEY
from nrt_operator.accounting.hints.rules import container_hints
from nrt_operator.diagnosis.alignment import is_away
from nrt_operator.hints import NrtError, get_hints
from nrt_operator.model.pod import PodName

DENY, ALLOW = f"deny.{KEY}", f"allow.{KEY}"
DEVICES = {"a.io/gpu": {"g0": {1}, "g1": {0}}, "b.io/nic": {"n0": {1}}, "c.io/flat": {"f0": set()}}
ALL = "paths: ['podresourceapi:']"


def surviving(annotations):
    hints, skipped = container_hints(PodName("ns", "p"), "app", DEVICES, annotations)
    return " ".join(name.rpartition("/")[2] for name in hints), skipped


def test_a_hint_names_the_zones_of_all_devices_of_its_resource():
    hints, _ = container_hints(PodName("ns", "p"), "app", DEVICES, {})
    assert hints == {"podresourceapi:a.io/gpu": (0, 1), "podresourceapi:b.io/nic": (1,)}


@pytest.mark.parametrize(
    ("annotations", "left"),
    [
        ({KEY: "false"}, ""),
        ({KEY: "T"}, "gpu nic"),
        ({KEY: "mounts,devices"}, ""),
        ({KEY: "mounts,pod-resources"}, "gpu nic"),
        ({KEY: "all,none"}, ""),
        ({KEY: "false", f"{KEY}/pod": "all"}, "gpu nic"),
        ({f"{KEY}/pod": "true", f"{KEY}/container.app": "0"}, ""),
        ({f"{KEY}/container.other": "false"}, "gpu nic"),
        ({DENY: "type: prefix\npaths:\n- podresourceapi:a.io"}, "nic"),
        ({DENY: '\ufeff# no GPUs\r\nType: prefix\r\nPaths: ["podresourceapi:a.io"]\r\n'}, "nic"),
        ({DENY: '{"paths": ["podresourceapi:b"]}'}, "gpu"),
        ({DENY: "paths: [a.io/gpu]"}, "gpu nic"),
        ({DENY: "{type: glob, paths: ['podresourceapi:*']}"}, "gpu nic"),
        ({DENY: "{type: glob, paths: ['podresourceapi:*/*']}"}, ""),
        ({DENY: "paths:"}, "gpu nic"),
        ({ALLOW: "paths: ['podresourceapi:a']"}, "gpu nic"),
        ({DENY: ALL, f"{ALLOW}/container.app": "{type: glob, paths: ['*/gpu']}"}, "gpu"),
        ({f"{DENY}/pod": ALL, f"{DENY}/container.app": ""}, "gpu nic"),
    ],
)
def test_annotations(annotations, left):
    assert surviving(annotations) == (left, [])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("paths: [", "not valid YAML"),
        ("type: regex", "'prefix' or 'glob'"),
        ("paths: podresourceapi", "must be a list"),
        ("- podresourceapi", "must be a mapping"),
        ("{type: glob, paths: ['[a']}", "is not a glob"),
        pytest.param("[" * 1000, "nested more than", id="deep"),
        pytest.param("#" * 20000, "the limit", id="long"),
    ],
)
def test_a_malformed_list_is_skipped_and_named(value, cause):
    left, [message] = surviving({f"{DENY}/container.app": value, DENY: ALL})
    assert left == "gpu nic"
    assert f"annotation {DENY}/container.app of pod ns/p" in message and cause in message


def test_an_unknown_source_is_skipped_and_named():
    left, [message] = surviving({KEY: "pod-resources,disks"})
    assert left == "gpu nic" and "'disks'" in message


@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [
        ("a*", "ab/c", False),
        ("a?b", "a/b", False),
        ("a[^x]b", "a/b", True),
        ("[^a-c]", "b", False),
        ("[!a]", "!", True),
        (r"a\*", "a*", True),
        (r"[\]\-]", "-", True),
        ("*a" * 200 + "b", "a" * 300, False),
    ],
    ids=lambda value: str(value)[:10],
)
def test_globs_follow_go(pattern, text, matches):
    assert Glob(pattern).matches(text) == matches


@pytest.mark.parametrize("pattern", ["[", "[]", "[^]", "[]a]", "[a-]", "[-a]", "[a-b-c]", "a\\"])
def test_what_go_calls_a_bad_pattern(pattern):
    with pytest.raises(NrtError, match="is not a glob"):
        Glob(pattern)


@given(st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[b-c]"]), max_size=6), st.text("abc", max_size=6))
def test_without_slashes_a_glob_is_fnmatch(parts, text):
    assert Glob("".join(parts)).matches(text) == fnmatch.fnmatchcase(text, "".join(parts))


@given(st.text("pathsype:[]{}*&!- \n,'\\", max_size=30))
def test_any_annotation_gives_at_most_one_message(value):
    assert len(surviving({DENY: value})[1]) <= 1


@pytest.mark.parametrize(
    ("zones", "devices", "away"),
    [
        ({0}, [(0,)], False),
        ({0}, [(1,)], True),
        ({0}, [(0, 1)], False),
        ({0}, [(0,), (1,)], True),
        ({0, 1}, [(0,)], True),
        ({0, 1}, [(0,), (1,)], False),
        (set(), [(1,)], False),
        ({0}, [], False),
    ],
)
def test_what_is_away(zones, devices, away):
    assert is_away(zones, devices) == away


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"pod": "web"}, "NAMESPACE/POD"),
        ({"wait": -1}, "from 0 up"),
        ({"annotations": {}}, "name it"),
        ({"wait": "1s"}, "number of seconds"),
        ({"wait": None}, "number of seconds"),
        ({"wait": 10**400}, "number of seconds"),
        ({"pod": ("a", "b")}, "NAMESPACE/POD"),
        ({"pod": "a/b", "annotations": ["a"]}, "text to text"),
        ({"pod": "a/b", "annotations": {"a": True}}, "text to text"),
        ({"kubeconfig": 3}, "kubeconfig"),
    ],
)
def test_the_api_names_a_wrong_argument(arguments, words, tmp_path):
    with pytest.raises(NrtError, match=words):
        get_hints(kubelet_dir=tmp_path, **arguments)
