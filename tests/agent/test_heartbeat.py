import asyncio
import contextlib
import logging

from nrt_operator.agent.heartbeat import Heartbeat
from nrt_operator.cluster.errors import ApiError
from nrt_operator.model.node import Node
from nrt_operator.service.health import Health
from tests.support.fake_clock import LoopClock, run_simulated

NODE = Node(name="n1", uid="u1")
PERIOD = 60


class Leases:
    """An API server with room for one Lease."""

    def __init__(self):
        self.lease, self.writes, self.has_namespace = None, 0, True

    async def service_account(self):
        return None

    async def get(self, path):
        return self.lease

    async def create(self, path, body):
        if not self.has_namespace:
            raise ApiError('the API server answers 404: namespaces "ours" not found', 404)
        if self.lease:
            raise ApiError("exists", 409)
        return self.store(body)

    async def replace(self, path, body):
        if not self.lease or body["metadata"]["resourceVersion"] != self.lease["metadata"]["resourceVersion"]:
            raise ApiError("changed", 409 if self.lease else 404)
        return self.store(body)

    def store(self, body):
        self.writes += 1
        self.lease = body | {"metadata": body["metadata"] | {"resourceVersion": str(self.writes)}}
        return self.lease


class Scene:
    def __init__(self):
        self.clock, self.leases = LoopClock(), Leases()
        self.health = Health(1e9, self.clock)
        self.heartbeat = Heartbeat(self.leases, self.health, "ours", "n1", PERIOD, self.clock)

    @contextlib.asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.heartbeat.run())
        yield self
        assert not task.done()
        task.cancel()

    async def confirm_for(self, seconds, node=NODE):
        for _ in range(seconds // 5):
            self.heartbeat.confirm(node)
            await asyncio.sleep(5)


def test_the_lease_is_renewed_once_a_period_and_only_while_the_object_is_up_to_date():
    async def check():
        async with Scene().running() as scene:
            await scene.confirm_for(2 * PERIOD, None)
            assert scene.leases.writes == 0
            await scene.confirm_for(5 * PERIOD)
            assert (writes := scene.leases.writes) in (5, 6)
            await scene.confirm_for(2 * PERIOD, None)
            assert scene.leases.writes == writes

    run_simulated(check())


def test_one_confirmation_renews_the_lease_once():
    async def check():
        async with Scene().running() as scene:
            scene.heartbeat.confirm(NODE)
            await asyncio.sleep(10 * PERIOD)
            assert scene.leases.writes == 1
            await scene.confirm_for(5)
            assert scene.leases.writes == 2

    run_simulated(check())


def test_a_confirmation_does_not_outlast_a_long_failure_to_renew():
    async def check():
        async with Scene().running() as scene:
            scene.leases.has_namespace = False
            scene.heartbeat.confirm(NODE)
            await asyncio.sleep(2 * PERIOD)
            scene.leases.has_namespace = True
            await asyncio.sleep(2 * PERIOD)
            assert scene.leases.writes == 0

    run_simulated(check())


def test_a_missing_namespace_is_the_cause_until_a_renewal_succeeds(caplog):
    async def check():
        async with Scene().running() as scene:
            scene.leases.has_namespace = False
            for node in (NODE, None, NODE, None):
                await scene.confirm_for(30, node)
                assert "the namespace ours does not exist" in scene.health.why_not_ready[0]
            assert len(caplog.messages) == 1
            scene.leases.has_namespace = True
            await scene.confirm_for(30)
            assert (scene.health.why_not_ready, caplog.messages[1:]) == ([], ["recovered: Lease"])

    caplog.set_level(logging.INFO, "nrt_operator")
    run_simulated(check())


def test_an_agent_stands_by_until_its_successors_lease_runs_out():
    async def check():
        async with Scene().running() as scene:
            await scene.confirm_for(5)
            ours = scene.leases.lease
            scene.leases.store(ours | {"spec": ours["spec"] | {"holderIdentity": "newer"}})
            await scene.confirm_for(2 * PERIOD)
            assert (scene.heartbeat.successor, scene.leases.writes) == ("newer", 2)
            await scene.confirm_for(2 * PERIOD)
            assert scene.leases.lease["spec"]["holderIdentity"] == ours["spec"]["holderIdentity"]

    run_simulated(check())
