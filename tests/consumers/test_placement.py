"""Each scheduler places the same pods on two real kubelets, from our objects and from its usual publisher's."""

from functools import partial

import pytest

from sandbox import start_agent
from tests.support.consumers import schedulers
from tests.support.consumers.publishers import OURS, PUBLISHERS, published_node, start_controller
from tests.support.consumers.workload import NO_ROOM, RAN, REJECTED, STRANDED, finish_a_job_on_each_node, place

STREAMS = {"single": {"rounds": 24, "at_once": 1}, "burst": {"rounds": 4, "at_once": 6}}
BOTH, SINGLE = ("single", "burst"), ("single",)
CASES = [
    # The scheduler, its publisher, and the streams in which the docs promise that no pod is lost.
    (schedulers.Scheduler, OURS, ()),
    (schedulers.Ours, OURS, BOTH),
    (schedulers.Plugin, OURS, BOTH),
    (schedulers.Plugin, "RTE", ()),
    (schedulers.Plugin, "NFD", ()),
    (schedulers.PluginWithoutCache, OURS, SINGLE),
    (schedulers.PluginWithoutCache, "RTE", ()),
    (schedulers.PluginWithoutCache, "NFD", ()),
    (schedulers.Kai, OURS, SINGLE),
    (schedulers.KaiByDefault, "NFD", ()),
    (schedulers.Koordinator, OURS, ()),
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("kind", "publisher", "lossless"), CASES, ids=[f"{kind.__name__}-{publisher}" for kind, publisher, _ in CASES]
)
def test_pods_one_at_a_time_and_in_bursts(cluster, recorder, report, kind, publisher, lossless):
    cluster.install_crds()
    start = PUBLISHERS[publisher]
    if kind is schedulers.Koordinator:
        start = partial(start_agent, env={"NRT_KOORDINATOR": "true"})
    for name in ("n1", "n2"):
        published_node(cluster, recorder, name, start)
    if publisher == OURS:
        start_controller(cluster)
    scheduler = kind(cluster)
    finish_a_job_on_each_node(cluster)
    counts = {stream: place(scheduler, stream, **shape) for stream, shape in STREAMS.items()}
    for stream, seen in counts.items():
        figures = ", ".join(f"{seen[outcome]} {outcome}" for outcome in (RAN, REJECTED, STRANDED, NO_ROOM))
        report(f"{kind.__name__:<20}{publisher:<14}{stream:<8}{figures}")
    assert scheduler.process.returncode is None
    lost = {stream: seen[REJECTED] + seen[STRANDED] for stream, seen in counts.items()}
    assert [stream for stream in lossless if lost[stream]] == []
    if not lossless:
        assert any(lost.values()), "the docs say that this pair loses pods"
