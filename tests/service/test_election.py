import asyncio
import copy

from nrt_operator.cluster.errors import ApiError
from nrt_operator.service.election import Election
from nrt_operator.service.health import Health
from nrt_operator.service.work_queue import WorkQueue
from tests.support.fake_clock import FakeClock, LoopClock, run_simulated


class LeaseClient:
    """One replica's calls on a shared Lease, with the API server's check of the resource version."""

    server, is_cut_off = "server", False

    def __init__(self, store):
        self.store = store

    async def service_account(self):
        return None

    async def get(self, path):
        if self.is_cut_off:
            raise ApiError("no answer")
        return copy.deepcopy(self.store) or None

    async def replace(self, path, body):
        version = (await self.get(path) or {"metadata": {}})["metadata"].get("resourceVersion")
        if body["metadata"].get("resourceVersion") != version:
            raise ApiError("conflict", 409)
        self.store.update(body, metadata=body["metadata"] | {"resourceVersion": str(int(version or 0) + 1)})
        return copy.deepcopy(self.store)

    create = replace


def test_a_leader_that_is_cut_off_stops_before_another_starts():
    async def leaders():
        clock, store, seen = LoopClock(), {}, []
        clients = [LeaseClient(store), LeaseClient(store)]
        elections = [Election(client, Health(60), "ns", lambda: None, clock) for client in clients]
        tasks = [asyncio.create_task(each.run()) for each in elections]
        for second in range(60):
            clients[0].is_cut_off = second >= 30
            await asyncio.sleep(1)
            seen.append([index for index, each in enumerate(elections) if each.leading])
        for task in tasks:
            task.cancel()
        return seen

    seen = run_simulated(leaders())
    assert seen[:30] == [[0]] * 30
    assert [] in seen and [0, 1] not in seen
    assert seen[48:] == [[1]] * 12


def test_the_work_queue_holds_a_name_once_and_retries_ever_later():
    clock = FakeClock()
    queue, delays = WorkQueue(clock), []
    for name in "aba":
        queue.add(name)
    assert [queue.take() for _ in range(3)] == ["a", "b", None]
    for _ in range(8):
        queue.failed("a")
        queue.add_those_due()
        assert queue.take() is None
        delays.append(queue.next_due - clock.time)
        clock.time = queue.next_due
        queue.add_those_due()
        assert queue.take() == "a"
    assert delays[0] < 1 < 10 < delays[-1] <= 90
    queue.succeeded("a")
    assert not queue.failing
