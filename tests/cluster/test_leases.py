import asyncio

import pytest

from nrt_operator.cluster.errors import refusal
from nrt_operator.cluster.leases import release_lease


class Overtaken:
    """Another write of the Lease lands between the first reading and the release."""

    def __init__(self, by):
        self.lease, self._by = {"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": "me"}}, by

    async def get(self, path):
        read, self.lease = self.lease, {"metadata": {"resourceVersion": "2"}, "spec": {"holderIdentity": self._by}}
        return read

    async def replace(self, path, body):
        if body["metadata"] != self.lease["metadata"]:
            raise refusal(409, b"{}", {})
        self.lease = body


@pytest.mark.parametrize(("writer", "holder"), [("me", None), ("successor", "successor")])
def test_a_lease_is_released_past_a_late_renewal_but_not_from_a_successor(writer, holder):
    server = Overtaken(writer)
    asyncio.run(release_lease(server, "lease", "me"))
    assert server.lease["spec"]["holderIdentity"] == holder
