import asyncio
from functools import partial
from types import SimpleNamespace

import pytest

from nrt_operator.agent.informers import parse_pod
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES
from sandbox import container, pod


def version(number):
    return {"metadata": {"name": "n1", "resourceVersion": str(number)}}


def test_a_writes_late_answer_does_not_bring_a_deleted_object_back():
    informer = Informer(NODES, dict, lambda *_: None)
    informer.apply(version(10))
    informer.apply(version(11), deleted=True)
    informer.apply(version(10))
    assert informer.items == {}
    informer.apply(version(12))
    assert informer.items == {"n1": version(12)}


def test_a_pod_with_an_unreadable_request_is_kept(caplog):
    body = pod("odd", container(extra={"ephemeral-storage": "100e198"})) | {"status": {"phase": "Running"}}
    kept = parse_pod(body)
    assert (kept.name, kept.phase) == ("odd", "Running")
    assert "100e198" in caplog.text


def listing(number, *items, meanwhile=lambda: None):
    """A cluster whose list has that resource version."""

    async def pages(*_, **__):
        meanwhile()
        yield version(number) | {"items": items}

    return SimpleNamespace(pages=pages)


def in_phase(number, phase):
    return version(number) | {"phase": phase}


def phases():
    seen = []
    return Informer(NODES, lambda body: body["phase"], lambda _key, _old, new: seen.append(new)), seen


@pytest.mark.parametrize(("deleted", "last"), [(False, "Failed"), (True, None)])
def test_a_list_does_not_undo_an_event_that_came_during_it(deleted, last):
    informer, seen = phases()
    informer.apply(in_phase(10, "Pending"))
    event = partial(informer.apply, in_phase(12, "Failed"), deleted=deleted)
    asyncio.run(informer.relist(listing(11, in_phase(10, "Pending"), meanwhile=event)))
    informer.apply(in_phase(10, "Pending"))
    assert seen == ["Pending", last]


def test_a_list_does_not_drop_an_object_that_was_made_during_it():
    informer, seen = phases()
    asyncio.run(informer.relist(listing(11, meanwhile=partial(informer.apply, in_phase(12, "Pending")))))
    assert seen == ["Pending"]
