"""The format of the attribute countedPods."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import WHOLE_POD, MemoryBlock
from nrt_operator.nrt.counted_pods import MAX_BYTES, CountedPod, CountedPods, HeldDevices, Holding, pod_hash

ZONES = st.frozensets(st.integers(0, 40), max_size=3).map(lambda zones: tuple(sorted(zones)))
BLOCKS = st.builds(MemoryBlock, st.sampled_from(["memory", "hugepages-1Gi"]), st.integers(0, 2**45), ZONES.filter(bool))
DEVICES = st.builds(
    lambda resource, zones, healthy, unhealthy, unknown: HeldDevices(
        resource, () if unknown else zones, healthy + unhealthy, unhealthy, unknown
    ),
    st.sampled_from(["example.com/nic", "nvidia.com/mig-1g.5gb"]),
    ZONES,
    st.integers(0, 9),
    st.integers(0, 2),
    st.booleans(),
)
HOLDINGS = st.builds(
    lambda name, long_running, *held: Holding(name, long_running or name == WHOLE_POD, *held),
    st.sampled_from([WHOLE_POD, "db", "a-1"]),
    st.booleans(),
    st.frozensets(st.integers(0, 400), max_size=9),
    st.lists(BLOCKS, max_size=2).map(tuple),
    st.lists(DEVICES, max_size=2).map(tuple),
)
PODS = st.dictionaries(
    st.text(max_size=4).map(pod_hash), st.builds(CountedPod, st.booleans(), st.lists(HOLDINGS, max_size=3).map(tuple))
).map(CountedPods)


@given(PODS)
def test_the_round_trip(pods):
    assert CountedPods.decode(pods.encode()) == pods


def test_the_stored_form():
    memory, nics = (MemoryBlock("memory", 2**32, (0,)),), (HeldDevices("example.com/nic", (0,), 2, 1),)
    holdings = (Holding("db", True, frozenset({1, 2, 3}), memory, nics), Holding("setup", False, frozenset({5})))
    text = CountedPods({pod_hash("a"): CountedPod(True, holdings), pod_hash("b"): CountedPod(False)}).encode()
    assert text == "v1;78452aa11a?;d24ec4f1a9|db cpu=1-3 memory@0=4Gi example.com/nic@0=2!1|^setup cpu=5"


def test_past_the_limit_the_holdings_go_first_and_then_the_attribute():
    def crowd(count):
        pod = CountedPod(True, (Holding("c" * 63, cpus=frozenset({1})),))
        return CountedPods({pod_hash(str(number)): pod for number in range(count)})

    assert CountedPods.decode(crowd(250).encode()) == crowd(250)
    brief = CountedPods.decode(text := crowd(1000).encode())
    assert len(text) <= MAX_BYTES
    assert (brief.has_holdings, brief.pods.keys()) == (False, crowd(1000).pods.keys())
    assert crowd(4000).encode() is None


def test_a_newer_format_counts_as_absent():
    assert CountedPods.decode("v2;whatever") is None


def test_a_short_text_cannot_name_millions_of_ids():
    with pytest.raises(InputError, match="limit"):
        CountedPods.decode("v1;0123456789" + "|c cpu=0-8000" * 2000)
