"""An integration that misbehaves. tests/e2e/test_dra.py has those whose watches a real API server refuses."""

import asyncio
import subprocess
import sys
from functools import partial

import pytest
from prometheus_client import CollectorRegistry

from nrt_operator.agent import extensions
from nrt_operator.agent.extensions import Extension
from nrt_operator.cluster.errors import ApiError
from nrt_operator.integrations.base import Host, Integration, NotReadyError
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.settings.agent import AgentSettings


def extension(kind):
    health = Health(hang_after=600)
    host = partial(Host, AgentSettings(node_name="n1"), None, CollectorRegistry(), print, print)
    return Extension("odd", kind, host, health, None), health


def extend(extension):
    return extension.extend(None, None, {"zones": []}, "core")


async def run_until(extension, condition):
    task = asyncio.create_task(extension.run())
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)
    await asyncio.sleep(0.01)
    assert not task.done(), "the agent would stop"
    task.cancel()


@pytest.mark.parametrize("method", ["__init__", "extend", "run", "watches"])
def test_whatever_raises_is_one_message_and_the_core_object_stays(method, monkeypatch, caplog):
    monkeypatch.setattr(extensions, "Backoff", lambda *_: Backoff(0.001, 0.001))
    calls = []

    def broken(*_):
        calls.append(method)
        raise KeyError("zone")

    running, health = extension(type("Broken", (Integration,), {method: broken}))
    asyncio.run(run_until(running, lambda: extend(running) and len(calls) >= (1 if method == "__init__" else 3)))
    assert extend(running) == "core"
    assert caplog.messages == ["publishing without the odd integration: KeyError('zone')"]
    assert health.why_not_ready == []


class Slow(Integration):
    def extend(self, inputs, ledger, live, draft):
        raise NotReadyError

    def hold(self, live, draft):
        return "held"


def test_the_hold_is_bounded_and_an_outage_does_not_use_it_up(monkeypatch, caplog):
    running, _ = extension(Slow)
    for now, expected in [(1, "held"), (3600, "held"), *((3600 + n, "held") for n in range(25)), (3626, "core")]:
        monkeypatch.setattr(extensions.time, "monotonic", lambda now=now: now)
        assert extend(running) == expected
    assert extend(running) == "core"
    assert len(caplog.messages) == 1 and "within 30s" in caplog.text


@pytest.mark.parametrize(("status", "expected"), [(403, "core"), (429, "held"), (503, "held"), (0, "held")])
def test_a_refusal_ends_the_hold_and_a_passing_failure_does_not(status, expected, caplog):
    class Refused(Slow):
        async def run(self):
            raise ApiError("no", status)

    running, _ = extension(Refused)
    asyncio.run(run_until(running, lambda: caplog.messages))
    assert extend(running) == expected


def test_what_is_skipped_is_logged_when_it_first_appears(caplog):
    readings = iter([["a", "a"], ["a", "b"], ["b"], ["a", "b"]])

    class Skipping(Integration):
        def extend(self, inputs, ledger, live, draft):
            self.host.report(next(readings))
            return draft

    running, _ = extension(Skipping)
    for _ in range(4):
        extend(running)
    assert caplog.messages == ["a", "b", "a"]


def test_an_integration_that_is_off_is_not_imported():
    script = """
import sys
from nrt_operator.agent.main import AgentSettings
from nrt_operator.agent.extensions import switched_on
switched_on(AgentSettings(node_name="n1", hints=True))
print(*sorted({name.split(".")[2] for name in sys.modules if name.startswith("nrt_operator.integrations.")}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "base hints\n"


def test_a_refused_watch_leaves_time_for_one_more_try(monkeypatch, caplog):
    class Unwatched(Slow):
        async def watches(self):
            raise ApiError("no", 403)

    running, _ = extension(Unwatched)
    asyncio.run(run_until(running, lambda: caplog.messages))
    for now, expected in [(1, "held"), (5, "held"), (9, "held"), (13, "core")]:
        monkeypatch.setattr(extensions.time, "monotonic", lambda now=now: now)
        assert extend(running) == expected
    assert len(caplog.messages) == 1
