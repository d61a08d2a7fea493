import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError


def against(handle, tmp_path, check):
    async def run():
        async with RawTestServer(handle) as server:
            config = {
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": str(server.make_url("")).rstrip("/")}}],
            }
            (tmp_path / "config").write_text(json.dumps(config))
            async with Cluster.connect(tmp_path / "config", timeout=3) as cluster:
                await check(cluster)

    asyncio.run(run())


def test_connections_that_went_silent_together_cost_one_timeout(tmp_path):
    opened, silent, together = set(), set(), asyncio.Barrier(3)

    async def handle(request):
        opened.add(request.transport)
        if not silent:
            await together.wait()
        elif request.transport in silent:
            await asyncio.Future()
        return web.json_response({})

    async def check(cluster):
        await asyncio.gather(*(cluster.get("/") for _ in range(3)))
        silent.update(opened)
        with pytest.raises(ApiError, match="cannot reach"):
            await cluster.get("/")
        assert await cluster.get("/") == {}

    against(handle, tmp_path, check)


def test_a_cached_list_goes_on_in_pages_if_the_cache_is_not_ready(tmp_path):
    queries = []

    async def handle(request):
        queries.append(dict(request.query))
        return web.json_response({"items": [len(queries)], "metadata": {"continue": "on" * (len(queries) == 1)}})

    async def check(cluster):
        assert await cluster.cached_items("/") == [1, 2]

    against(handle, tmp_path, check)
    assert queries == [{"limit": "500", "resourceVersion": "0"}, {"limit": "500", "continue": "on"}]


def test_a_cached_list_may_take_longer_than_the_timeout_while_it_keeps_coming(tmp_path):
    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(35):
            await response.write(b" ")
            await asyncio.sleep(0.1)
        await response.write(b'{"items": [1], "metadata": {}}')
        return response

    async def check(cluster):
        assert await cluster.cached_items("/") == [1]

    against(handle, tmp_path, check)


@pytest.mark.parametrize("as_event", [False, True])
def test_a_throttled_watch_says_how_long_to_wait(tmp_path, as_event):
    status = {"code": 429, "message": "busy", "details": {"retryAfterSeconds": 7}}

    async def handle(_request):
        if as_event:
            return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")
        return web.Response(status=429, text="Too many requests", headers={"Retry-After": "7"})

    async def check(cluster):
        with pytest.raises(ApiError) as refused:
            await anext(cluster.watch("/", "1"))
        assert (refused.value.status, refused.value.retry_after) == (429, 7)

    against(handle, tmp_path, check)
