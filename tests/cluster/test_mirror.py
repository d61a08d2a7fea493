import asyncio
from types import SimpleNamespace

import pytest

from nrt_operator.agent.mirrors import parse_pod
from nrt_operator.cluster.kinds import NODES
from nrt_operator.cluster.mirror import Mirror
from nrt_operator.service.watches import Watches
from sandbox import container, pod


def version(number):
    return {"metadata": {"name": "n1", "resourceVersion": str(number)}}


def test_a_writes_late_answer_does_not_bring_a_deleted_object_back():
    mirror = Mirror(NODES, dict, lambda *_: None)
    mirror.apply(version(10))
    mirror.apply(version(11), deleted=True)
    mirror.apply(version(10))
    assert mirror.items == {}
    mirror.apply(version(12))
    assert mirror.items == {"n1": version(12)}


def test_a_pod_with_an_unreadable_request_is_kept(caplog):
    body = pod("odd", container(extra={"ephemeral-storage": "100e198"})) | {"status": {"phase": "Running"}}
    kept = parse_pod(body)
    assert (kept.name, kept.phase) == ("odd", "Running")
    assert "100e198" in caplog.text


@pytest.mark.parametrize(
    ("doubted", "watch_speaks", "silent"), [("n1", False, True), ("n1", True, False), ("n2", False, False)]
)
def test_a_watch_is_silent_if_only_the_list_bears_out_a_doubt(doubted, watch_speaks, silent):
    mirror = Mirror(NODES, dict, lambda *_: None)

    async def pages(*_, **__):
        if watch_speaks:
            mirror.apply(version(10))
        yield version(10) | {"items": [version(10)]}

    mirror.doubt([doubted])
    assert asyncio.run(mirror.refresh(SimpleNamespace(pages=pages))) == silent
    assert mirror.items == {"n1": version(10)}


def test_silent_watches_are_started_again_but_not_without_end(monkeypatch):
    mirror, restarts = SimpleNamespace(kind=NODES, refresh=lambda _: asyncio.sleep(0, result=True)), []
    watches = Watches(None, None, None, None, None)
    monkeypatch.setattr(watches, "_mirrors", [mirror] * 5)
    monkeypatch.setattr(watches, "restart", lambda: restarts.append(1))
    asyncio.run(watches.refresh())
    assert len(restarts) == 3
