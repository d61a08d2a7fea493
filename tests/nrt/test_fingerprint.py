import pytest

from nrt_operator.model.pod import PodName
from nrt_operator.nrt.fingerprint import fingerprint


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([], "pfp0v001ef46db3751d8e999"),
        (["namespace1/pod1"], "pfp0v0019e0420efb37746c6"),
        (["ns1/pod1", "ns1/pod2", "ns2/pod1"], "pfp0v001cd9587ac3ed84c3d"),
        (["ns2/pod1", "ns1/pod2", "ns1/pod1"], "pfp0v001cd9587ac3ed84c3d"),
    ],
)
def test_it_equals_the_schedulers(pods, expected):
    assert fingerprint(PodName(*pod.split("/")) for pod in pods) == expected
