import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.accounting.koordinator.annotations import Binding
from nrt_operator.validation.rules import find_faults
from sandbox import amounts
from tests.support.koordinator_nodes import make_pod, node_with, publish
from tests.support.koordinator_peers import MID_CPU, RESERVATION, STATUS, SYSTEM, bound

WORDS = st.sampled_from(
    ["cpuset", "numaNodeResources", "node", "resources", "cpu", "reservedCPUs", MID_CPU, "1-3", "2"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{cpuset: 8-9}", "it is not JSON"),
        pytest.param("[" * 16000, "it is not JSON", id="deep"),
        pytest.param(" " * 17000, "longer than 16384", id="long"),
        ("[]", "must be a mapping"),
        ('{"cpuset": "9-8"}', "cpuset: '9-8' is not a CPU list"),
        ('{"cpuset": 8}', "write it as a string"),
        ('{"cpuset": "64-65"}', "no CPU that is online"),
        ('{"numaNodeResources": [{"node": "one"}]}', "numaNodeResources[0].node"),
        ('{"numaNodeResources": [{"resources": {"cpu": "-1"}}]}', "must not be negative"),
        ('{"numaNodeResources": [{"resources": {"\\u001b": "4GB"}}]}', "\\x1b: '4GB' is not a quantity"),
    ],
)
def test_a_malformed_binding_is_named_and_the_others_count(text, cause):
    messages = []
    pods = make_pod("bad", annotations={STATUS: text}), make_pod("good", annotations=bound("1-2"))
    assert amounts(publish(node_with(*pods), messages=messages), "cpu") == [12, 16]
    (message,) = messages
    assert message.startswith(f"skipping the annotation {STATUS} of pod default/bad: ")
    assert cause in message


def test_a_malformed_binding_is_not_parsed_again_at_each_reading(monkeypatch):
    pod, first, second = make_pod(annotations={STATUS: '{"numaNodeResources": [1, 1]}'}), [], []
    publish(node_with(pod), messages=first)
    monkeypatch.setattr(Binding, "parse", lambda *_: pytest.fail("parsed again"))
    publish(node_with(pod), messages=second)
    assert first == second != []


@pytest.mark.parametrize("key", [RESERVATION, SYSTEM])
def test_a_malformed_annotation_of_the_node_is_as_good_as_none(key):
    messages = []
    assert publish(node_with(annotations={key: "0-3"}), messages=messages) == publish(node_with())
    assert [message.split(":")[0] for message in messages] == [f"skipping the annotation {key} of the Node"]


@pytest.mark.parametrize(
    "text", ['{"reservedCpus": "8,9"}', '{\r\n "reservedCPUs": "8-9",\r\n "resources": null, "note": 1\r\n}\n']
)
def test_what_go_accepts_counts_here_too(text):
    clean = node_with(annotations={RESERVATION: '{"reservedCPUs":"8-9"}'})
    assert publish(node_with(annotations={RESERVATION: text})) == publish(clean)


@given(ANY_JSON)
def test_no_value_makes_the_object_unsound(value):
    text = json.dumps(value)
    pod = make_pod("p", {"limits": {MID_CPU: 500}}, annotations={STATUS: text})
    inputs = node_with(pod, annotations={RESERVATION: text, SYSTEM: text}, allocatable={MID_CPU: 4000})
    assert find_faults(publish(inputs)) == []
