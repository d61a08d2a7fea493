import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.errors import InputError
from nrt_operator.model.pod import PodName
from nrt_operator.nrt import names
from nrt_operator.nrt.numaplacement import ContainerName, Placement, decode_vector, encode_vector
from nrt_operator.nrt.topology import Topology, Zone


def named(*pods):
    return [ContainerName(PodName(*pod.split("/")), "cnt1") for pod in pods]


def published(metadata, vectors):
    zones = [Zone(name=f"node-{zone}", attributes={names.PLACEMENT_VECTOR: text}) for zone, text in vectors.items()]
    return Topology(name="n1", attributes={names.PLACEMENT_METADATA: metadata}, zones=zones)


@pytest.mark.parametrize(
    ("offsets", "vector"),
    [
        # The first three are values from upstream's tests.
        ([1, 3, 7, 42], "#$'H"),
        ([100, 108, 116], "fI++"),
        ([2000, 2008], "gk3+"),
        ([0], "!"),
        ([63], "e"),
        ([64], "f!"),
        ([1663], "~e"),
        ([1664], "gf!"),
    ],
)
def test_vectors(offsets, vector):
    assert encode_vector(offsets) == vector
    assert decode_vector(vector) == offsets


@pytest.mark.parametrize(
    ("first", "second", "busiest", "vectors"),
    [
        (named("ns1/pod1", "ns1/pod2", "ns1/pod3"), named("ns2/pod1"), 0, {1: "#"}),
        (named("ns1/pod1", "ns1/pod2"), named("ns2/pod1", "ns2/pod2"), 0, {1: "!%"}),
        (named("ns1/pod1"), named("ns2/pod1", "ns2/pod2", "ns2/pod3"), 1, {0: "$"}),
    ],
)
def test_the_placements_of_upstreams_tests(first, second, busiest, vectors):
    placement = Placement.encode(dict.fromkeys(second, 1) | dict.fromkeys(first, 0), 2)
    assert placement.metadata == f"npv0v001::ve=leb89::cc=4::nn=2::bn={busiest}"
    assert placement.vectors == vectors


def test_no_containers():
    assert Placement.encode({}, 2).metadata == "npv0v001::ve=leb89::cc=0::nn=2::bn=0"


@given(st.lists(st.integers(0, 15), max_size=300))
def test_what_is_written_is_read(zones):
    placed = dict(zip(named(*(f"ns/p{index}" for index in range(len(zones)))), zones, strict=True))
    placement = Placement.encode(placed, 16)
    assert Placement.read(published(placement.metadata, placement.vectors)).decode(placed.keys()) == placed


@given(st.text(max_size=8))
def test_any_vector_is_read_or_refused(vector):
    try:
        offsets = decode_vector(vector)
    except InputError:
        return
    assert decode_vector(encode_vector(offsets)) == offsets


@pytest.mark.parametrize(
    ("metadata", "vectors", "words"),
    [
        ("npv0v002::ve=leb89::cc=2::nn=2::bn=0", {}, "not in the format"),
        ("npv0v001::ve=plain::cc=2::nn=2::bn=0", {}, "not in the format"),
        ("npv0v001::ve=leb89::cc=-2::nn=2::bn=0", {}, "not in the format"),
        ("npv0v001::ve=leb89::cc=2::nn=2::bn=2", {}, "does not agree"),
        ("npv0v001::ve=leb89::cc=2::nn=2::bn=0", {0: "!"}, "does not agree"),
        ("npv0v001::ve=leb89::cc=3::nn=2::bn=0", {}, "counts 3 containers"),
        ("npv0v001::ve=leb89::cc=2::nn=2::bn=0", {1: "$"}, "unknown or repeated"),
        ("npv0v001::ve=leb89::cc=2::nn=2::bn=0", {1: "!!"}, "unknown or repeated"),
        ("npv0v001::ve=leb89::cc=2::nn=2::bn=0", {1: "!f"}, "is not leb89"),
    ],
)
def test_a_damaged_placement_is_refused(metadata, vectors, words):
    with pytest.raises(InputError, match=words):
        Placement.read(published(metadata, vectors)).decode(named("a/b", "a/c"))
