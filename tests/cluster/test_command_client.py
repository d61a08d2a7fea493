"""Where a 403 names the chart's reader role."""

import asyncio
import re
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.credentials import NO_IMPERSONATION
from nrt_operator.cluster.direct import DirectEndpoint
from nrt_operator.cluster.errors import ApiError
from nrt_operator.inventory.command_client import CommandClient
from nrt_operator.inventory.reader_role import READER_ROLE
from nrt_operator.inventory.related import RelatedInCluster


def test_the_role_is_the_charts():
    template = (Path(__file__).parents[2] / "charts/nrt-operator/templates/reader-rbac.yaml").read_text()
    rules = yaml.safe_load(re.search(r"^rules:\n(  .*\n)+", template, re.MULTILINE)[0])["rules"]
    assert {
        (group, resource): tuple(rule["verbs"])
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    } == READER_ROLE


@pytest.mark.parametrize("call", ["request", "watch"])
@pytest.mark.parametrize(
    ("client", "verb", "resource", "is_named"),
    [
        (CommandClient, "list", "nodes", True),
        (CommandClient, "watch", "nodes", True),
        (CommandClient, "delete", "nodes", False),
        (CommandClient, "get", "nodes/proxy", False),
        (CommandClient, "list", "pods", False),
        (CommandClient, "impersonate", "users", False),
        (Cluster, "list", "nodes", False),
    ],
)
def test_it_is_named_only_to_a_user_whom_it_would_help(tmp_path, call, client, verb, resource, is_named):
    async def forbid(_):
        message = f'User "me" cannot {verb} resource "{resource}" in API group "" at the cluster scope'
        return web.json_response({"message": message}, status=403)

    async def ask():
        app = web.Application()
        app.router.add_get("/x", forbid)
        async with Server(app, host="127.0.0.1") as server:
            config = {
                "contexts": [{"name": "a", "context": {"cluster": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": str(server.make_url(""))}}],
            }
            (tmp_path / "config").write_text(yaml.safe_dump(config))
            endpoint = await DirectEndpoint.load(tmp_path / "config", "a", NO_IMPERSONATION)
            async with aclosing(client(endpoint, None, 10)) as cluster:
                await (cluster.request("GET", "/x") if call == "request" else anext(cluster.watch("/x", "1")))

    with pytest.raises(ApiError) as caught:
        asyncio.run(ask())
    assert (caught.value.status, "reader role" in str(caught.value)) == (403, is_named)


@pytest.mark.parametrize(("kind", "words"), [("Node", "reader.subjects grants"), ("Pod", "reader role leaves out")])
def test_a_kind_that_may_not_be_listed_says_whether_the_reader_role_has_it(kind, words):
    assert words in RelatedInCluster(None).lack(kind)
