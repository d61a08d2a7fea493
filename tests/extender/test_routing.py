"""The webhook's certificates over time, and its answers to bad input. tests/e2e/test_routing.py has the API server."""

import asyncio
import base64
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

from cryptography import x509
from hypothesis import example, given
from hypothesis import strategies as st

from nrt_operator.cluster.errors import ApiError
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.extender.routing import trust
from nrt_operator.extender.routing.certificates import bundle_with, new_identity
from nrt_operator.extender.routing.review import Reviews
from nrt_operator.service.health import Health
from tests.support.fake_clock import LoopClock, run_simulated

START = datetime(2026, 1, 1, tzinfo=UTC)


class Configuration:
    """A MutatingWebhookConfiguration that remembers since when each certificate has been in its bundle."""

    def __init__(self):
        self.version, self.bundle, self.since = 1, "", {}

    async def get(self, _path):
        client = {"service": {"name": "a", "namespace": "b"}, "caBundle": self.bundle}
        body = {"metadata": {"resourceVersion": self.version}, "webhooks": [{"name": "w", "clientConfig": client}]}
        await asyncio.sleep(0.01)
        return body

    async def merge_by_key(self, _path, body):
        if body["metadata"]["resourceVersion"] != self.version:
            raise ApiError("the object has changed", 409)
        self.version, self.bundle = self.version + 1, body["webhooks"][0]["clientConfig"]["caBundle"]
        now = asyncio.get_running_loop().time()
        self.since = {each: self.since.get(each, now) for each in certificates_in(self.bundle)}


def certificates_in(bundle):
    return x509.load_pem_x509_certificates(base64.b64decode(bundle))


def test_two_replicas_renew_their_certificates_without_a_gap():
    async def a_hundred_days():
        configuration, loop, served = Configuration(), asyncio.get_running_loop(), set()

        def today():
            return START + timedelta(hours=loop.time())  # an hour for each second

        replicas = []
        for name in ("first", "second"):
            with patch("socket.gethostname", return_value=name):
                replicas.append(trust.Trust(configuration, "routing", Health(60), LoopClock(), today))
        tasks = [asyncio.create_task(each.run()) for each in replicas]
        await asyncio.sleep(70)
        for _ in range(2400):
            await asyncio.sleep(1)
            for certificate in (each.serving.certificate for each in replicas):
                assert loop.time() - configuration.since[certificate] >= 60
                assert certificate.not_valid_after_utc > today()
                served.add(certificate)
        assert not any(each.done() for each in tasks)
        return len(served), len(configuration.since)

    served, in_bundle = run_simulated(a_hundred_days())
    assert (served >= 10, in_bundle <= 4) == (True, True)


def test_the_bundle_stays_small_and_recovers_from_junk():
    bundle = "not a certificate"
    for index in range(40):
        bundle = bundle_with(bundle, [last := new_identity("a.b.svc", f"pod{index}", START).certificate], START)
    assert (len(certificates_in(bundle)), bundle_with(bundle, [last], START)) == (16, None)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["spec", "metadata", "containers", "resources", "limits", "cpu", "labels"]), inner
        )
    ),
)


@given(JUNK)
@example({"containers": []})
def test_any_pod_is_allowed(junk):
    reviews = Reviews("ours", lambda: True, ExtenderMetrics(list, bool).routed)
    body = json.dumps({"request": {"uid": "1", "object": junk}}).encode()
    reply = run_simulated(reviews.handle(SimpleNamespace(method="POST", path="/route"), body))
    assert json.loads(reply.body)["response"]["allowed"] if isinstance(junk, dict) else reply.status == 400
