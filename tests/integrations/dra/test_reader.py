import asyncio

import pytest

from nrt_operator.integrations.dra.reader import MOST_ASKED_SINGLY, read_pod_devices
from nrt_operator.model.pod import Pod
from tests.support.dra import allocated, device, resource_slice, result


class Server:
    """Each node has one device, which the claim of the node's name holds."""

    def __init__(self, nodes):
        self.calls = 0
        self.slices = [resource_slice(device("a", n % 2), node=node, pool=node) for n, node in enumerate(nodes)]
        self.claims = {
            node: allocated(result("a", pool=node)) | {"metadata": {"namespace": "default", "name": node}}
            for node in nodes
        }

    async def get(self, path):
        self.calls += 1
        return self.claims[path.rpartition("/")[2]]

    async def pages(self, path, fields=None):
        self.calls += 1
        slices = [each for each in self.slices if fields in (None, f"spec.nodeName={each['spec']['nodeName']}")]
        yield {"items": slices if path.endswith("resourceslices") else list(self.claims.values())}


def user(node):
    app = {"name": "app", "resources": {"claims": [{"name": "gpu"}]}}
    spec = {"nodeName": node, "containers": [app], "resourceClaims": [{"name": "gpu", "resourceClaimName": node}]}
    return Pod.parse({"metadata": {"name": node}, "spec": spec}, node)


@pytest.mark.parametrize(("count", "calls"), [(0, 0), (3, 6), (MOST_ASKED_SINGLY + 1, 2), (500, 2)])
def test_a_command_lists_where_there_are_many_nodes(count, calls):
    nodes = [f"n{n}" for n in range(count)]
    server, pods = Server([*nodes, "idle"]), list(map(user, nodes))
    held, skipped = asyncio.run(read_pod_devices(server, pods))
    assert [held[pod.key]["app"][0].zone for pod in pods] == [n % 2 for n in range(count)]
    assert (server.calls, skipped) == (calls, [])
