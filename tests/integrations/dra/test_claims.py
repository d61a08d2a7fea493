import asyncio

from nrt_operator.accounting.dra.objects import Claim, ClaimName, DeviceId
from nrt_operator.accounting.dra.pods import claims_of, container_devices
from nrt_operator.integrations.dra import claims as module
from nrt_operator.integrations.dra.claims import Claims
from nrt_operator.model.pod import Pod
from tests.support.dra import DRIVER, allocated, result


def user(uid, phase="Pending", claim="shared"):
    spec = {"containers": [], "resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}
    return Pod.parse({"metadata": {"uid": uid}, "spec": spec, "status": {"phase": phase}}, uid)


class Server:
    def __init__(self, body):
        self.body, self.calls, self.polls = body, 0, asyncio.Queue()

    async def get(self, path):
        if path.endswith("/missing"):
            self.polls.put_nowait(path)
            return None
        assert path == "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/shared"
        self.calls += 1
        return self.body


def with_claims(server, scenario):
    async def main():
        woken = asyncio.Queue()
        claims = Claims(server, lambda: woken.put_nowait(None))
        task = asyncio.create_task(claims.run())

        async def devices(*pods):
            """After the wake-up that asking must cause."""
            claims.of(pods)
            await asyncio.wait_for(woken.get(), 60)
            return [allocation.device for claim in claims.of(pods) for allocation in claim.allocations]

        await scenario(claims, devices)
        task.cancel()

    asyncio.run(main())


def test_a_reserved_claim_is_fetched_once_and_again_only_for_a_new_pod(monkeypatch):
    monkeypatch.setattr(module, "FIRST_POLL", 0.001)
    server = Server(allocated(result("a"), users=["p", "q"]))

    async def scenario(claims, devices):
        assert claims.of([user("p")]) is None
        assert await devices(user("p")) == ["a"]
        assert len(claims.of([user("p", "Running"), user("q")])) == 1
        assert await devices(user("p", "Running"), user("q"), user("other", claim="missing")) == ["a"]
        for _ in range(5):  # the polls for another claim show that the loop keeps running
            await asyncio.wait_for(server.polls.get(), 60)
        assert server.calls == 1
        server.body = allocated(result("b"), users=["r"])
        assert await devices(user("p", "Succeeded"), user("r")) == ["b"]
        assert claims.of([user("r", "Failed")]) == []

    with_claims(server, scenario)


def test_a_claim_that_comes_after_its_pod_is_polled_for(monkeypatch):
    monkeypatch.setattr(module, "FIRST_POLL", 0.001)
    server = Server(None)

    async def scenario(claims, devices):
        assert await devices(user("p")) == []
        server.body = allocated(result("a"), users=["p"])
        assert await devices(user("p")) == ["a"]

    with_claims(server, scenario)


def test_a_malformed_claim_is_named():
    async def scenario(claims, devices):
        assert await devices(user("p", "Running")) == []
        assert "skipping ResourceClaim default/shared: status.allocation" in claims.skipped[0]

    with_claims(Server(allocated({"device": "a"})), scenario)


def test_each_container_gets_the_requests_that_it_names():
    containers = [
        {"name": "all", "resources": {"claims": [{"name": "made"}]}},
        {"name": "one", "resources": {"claims": [{"name": "made", "request": "nic"}]}},
        {"name": "extended"},
        {"name": "none"},
    ]
    mappings = [{"containerName": "extended", "resourceName": "example.com/gpu", "requestName": "r0"}]
    body = {
        "spec": {"containers": containers, "resourceClaims": [{"name": "made", "resourceClaimTemplateName": "t"}]},
        "status": {
            "resourceClaimStatuses": [{"name": "made", "resourceClaimName": "made-x7"}],
            "extendedResourceClaimStatus": {"resourceClaimName": "ext", "requestMappings": mappings},
        },
    }
    pod = Pod.parse(body, "")
    made = allocated(result("a"), result("b", "nic/fast"), result("c", adminAccess=True))
    claims = {
        ClaimName("default", "made-x7"): Claim.parse(made, ""),
        ClaimName("default", "ext"): Claim.parse(allocated(result("d", "r0"), result("e", "r1")), ""),
    }
    assert claims_of(pod) == claims.keys()
    held = container_devices(pod, claims, {DeviceId(DRIVER, "pool", "b"): 1})
    assert {name: [(each.id.name, each.zone) for each in devices] for name, devices in held.items()} == {
        "all": [("a", None), ("b", 1)],
        "one": [("b", 1)],
        "extended": [("d", None)],
    }
