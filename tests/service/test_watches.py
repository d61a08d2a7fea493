import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import topologies
from nrt_operator.cluster.mirror import Mirror
from nrt_operator.service.health import Health
from nrt_operator.service.process import Lifetime
from nrt_operator.service.watches import Watches

KIND = topologies("v1alpha2")


def serving(plural):
    verbs = ["list", "watch", "patch"]
    return {"resources": [{"name": plural, "kind": "K", "singularName": "k", "namespaced": False, "verbs": verbs}]}


async def watch_a_lagging_server(folder):
    """Returns how often the list of groups was asked for. Its first answer lacks ours."""
    asked, live = [], asyncio.Event()
    version = {"version": KIND.version}
    group = {"name": KIND.group, "versions": [version], "preferredVersion": version}

    async def answer(request):
        asked.append(request.path)
        answers = {
            "/api": {"versions": ["v1"]},
            "/api/v1": serving("namespaces"),
            "/apis": {"groups": [group] if asked.count("/apis") > 1 else []},
            KIND.root: serving(KIND.plural),
        }
        return web.json_response(answers.get(request.path, {"items": [], "metadata": {"resourceVersion": "1"}}))

    async def prepare():
        return [Mirror(KIND, dict, lambda *_: None)]

    async with RawTestServer(answer) as server:
        config = {
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        }
        (folder / "config").write_text(json.dumps(config))
        async with Cluster.connect(folder / "config") as cluster:
            watches = Watches(cluster, Health(60), Lifetime(), prepare, lambda: watches.live and live.set())
            running = asyncio.create_task(watches.run())
            await asyncio.wait_for(live.wait(), 30)
            running.cancel()
            await asyncio.wait([running])
    return asked.count("/apis")


def test_a_kind_that_discovery_left_out_is_looked_for_again(tmp_path):
    assert asyncio.run(watch_a_lagging_server(tmp_path)) == 2
