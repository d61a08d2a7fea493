import asyncio
import inspect
import json
import signal
from types import SimpleNamespace

import kopf
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import topologies
from nrt_operator.service.health import Health
from nrt_operator.service.process import Shutdown
from nrt_operator.service.watches import Watches

KIND = topologies("v1alpha2")


def serving(plural):
    verbs = ["list", "watch", "patch"]
    return {"resources": [{"name": plural, "kind": "K", "singularName": "k", "namespaced": False, "verbs": verbs}]}


def connect(server, folder):
    config = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return Cluster.connect(folder / "config")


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
        return [Informer(KIND, dict, lambda *_: None)]

    async with RawTestServer(answer) as server, connect(server, folder) as cluster:
        watches = Watches(cluster, Health(60), Shutdown(), prepare, lambda: watches.live and live.set())
        running = asyncio.create_task(watches.run())
        await asyncio.wait_for(live.wait(), 30)
        running.cancel()
        await asyncio.wait([running])
    return asked.count("/apis")


def test_a_kind_that_discovery_left_out_is_looked_for_again(tmp_path):
    assert asyncio.run(watch_a_lagging_server(tmp_path)) == 2


async def lose_requests(folder, signalled):
    dropped, retried = [], asyncio.Event()

    async def drop(request):
        if signalled and not dropped:
            signal.raise_signal(signal.SIGTERM)
        while signalled and not shutdown.stopping:
            await asyncio.sleep(0.01)
        dropped.append(request.path)
        if dropped.count(request.path) > 2:  # aiohttp itself tries twice
            retried.set()
        request.transport.abort()
        return web.Response()

    async def prepare():
        return [Informer(KIND, dict, lambda *_: None)]

    shutdown = Shutdown()
    async with RawTestServer(drop) as server, connect(server, folder) as cluster:
        running = asyncio.create_task(Watches(cluster, Health(60), shutdown, prepare, lambda: None).run())
        await asyncio.wait_for(retried.wait(), 30)
        running.cancel()
        await asyncio.wait([running])


@pytest.mark.parametrize("signalled", [False, True])
def test_a_request_that_is_lost_while_stopping_is_no_outage(tmp_path, caplog, signalled):
    asyncio.run(lose_requests(tmp_path, signalled))
    assert ("cannot reach the API server" in caplog.text) != signalled


def watching(informer, pages):
    """Watches that kopf does not run, with the list of their restarts."""
    watches, restarts = Watches(SimpleNamespace(pages=pages), None, None, None, None), []
    watches._informers, watches.restart = [informer], lambda: restarts.append(1)
    return watches, restarts


def at_version(number, **fields):
    return {"metadata": {"name": "n1", "resourceVersion": str(number)}, **fields}


@pytest.mark.parametrize(
    ("disputed", "watch_speaks", "silent"), [("n1", False, True), ("n1", True, False), ("n2", False, False)]
)
def test_the_watches_restart_if_only_the_list_corrects_a_disputed_object(disputed, watch_speaks, silent):
    async def pages(*_, **__):
        if watch_speaks:
            informer.apply(at_version(10))
        yield at_version(10, items=[at_version(10)])

    informer = Informer(KIND, dict, lambda *_: None)
    watches, restarts = watching(informer, pages)
    watches.request_relist(informer, [disputed])
    asyncio.run(watches.refresh())
    assert (len(restarts), informer.items) == (silent, {"n1": at_version(10)})


def test_lists_are_made_only_on_request_and_restart_the_watches_but_not_without_end():
    falling = iter(range(100, 0, -1))

    async def pages(*_, **__):
        yield at_version(next(falling), items=[])

    informer = Informer(KIND, dict, lambda *_: None)
    watches, restarts = watching(informer, pages)
    for _ in range(6):
        watches.request_relist(informer)
        asyncio.run(watches.refresh())
        asyncio.run(watches.refresh())
    assert (len(restarts), next(falling)) == (3, 94)


def test_a_list_that_fails_is_made_again_and_then_trusts_no_version():
    async def pages(*_, **__):
        if failures:
            raise failures.pop()
        yield at_version(10, items=[at_version(10, state="restored")])

    informer, failures = Informer(KIND, lambda body: body["state"], lambda *_: None), [ApiError("no answer")]
    informer.apply(at_version(10, state="lost"))
    watches, _ = watching(informer, pages)
    with pytest.raises(ApiError):
        asyncio.run(watches.refresh())
    asyncio.run(watches.refresh())
    assert informer.items == {"n1": "restored"}


def test_kopf_still_starts_its_tasks_as_we_call_it():
    """`spawn_tasks` is exported but not documented. It must take what `operator` takes, and return the tasks."""
    spawn, documented = inspect.signature(kopf.spawn_tasks), inspect.signature(kopf.operator)
    assert spawn.parameters.keys() == documented.parameters.keys()
    assert "Task" in str(spawn.return_annotation)
