"""The cache of kubernetes-sigs/scheduler-plugins."""

import time

import psutil
import pytest

from sandbox import PODS, TOPOLOGIES, attributes, container, delete_pods, pod, run_pod, wait_for_phase, wait_until
from tests.support.consumers.publishers import published_node, start_controller
from tests.support.consumers.schedulers import Plugin, refusal
from tests.support.consumers.workload import NO_ROOM, REJECTED, finish_a_job_on_each_node, outcomes

THREE_RESYNCS = 15


class WatchingPlugin(Plugin):
    """With upstream's default scope, under which the cache watches the objects for a change of policy."""

    def launch(self):
        """With the sandbox's etcd, that watch opens only when an object is written after the request."""
        process = super().launch()
        process.wait_for_log("start watching NRT objects")
        for count in range(3):
            time.sleep(0.5)
            self.cluster.api.patch(f"{TOPOLOGIES}/n1", {"metadata": {"annotations": {"example.com/n": str(count)}}})
        return process

    def config(self):
        config = super().config()
        config["profiles"][0]["pluginConfig"][0]["args"]["cache"]["resyncScope"] = "All"
        return config


@pytest.fixture(autouse=True)
def _crd(cluster):
    cluster.install_crds()


def test_the_cache_accepts_our_fingerprint(cluster, recorder):
    """The cache subtracts the first pod from both zones, so the second can run only after a resync."""
    node = published_node(cluster, recorder, static_pods=[pod("static", container("100m", guaranteed=False))])
    start_controller(cluster)
    scheduler = Plugin(cluster)
    finish_a_job_on_each_node(cluster)
    run_pod(node, pod("rejected", container(20)), "Failed")
    for name in ("first", "second"):
        wait_for_phase(cluster, scheduler.submit(pod(name, container(2), init=[container(10)])), "Running")
    recorder.wait_for(node, "cpu", [4, 6])


def test_a_pod_that_fits_no_zone_waits_and_runs_once_one_is_free(cluster, recorder):
    node = published_node(cluster, recorder)
    holders = [run_pod(node, pod(f"holder{cpus}", container(cpus))) for cpus in (11, 13)]
    recorder.wait_for(node, "cpu", [3, 3])
    start_controller(cluster)
    waiting = Plugin(cluster).submit(pod("four", container(4)))
    assert "cannot align" in wait_until(lambda: refusal(cluster.api.get(f"{PODS}/four")), "a refusal")
    delete_pods(node, holders[0])
    wait_for_phase(cluster, waiting, "Running")


def test_the_cache_never_learns_of_a_new_object(cluster, recorder):
    scheduler = Plugin(cluster)
    published_node(cluster, recorder)
    time.sleep(THREE_RESYNCS)
    assert outcomes(cluster, [scheduler.submit(pod("wide", container(20)))]) == {"wide": REJECTED}


def end_all_watches(cluster):
    cluster.stop_api_server()
    cluster.start_api_server()


@pytest.mark.parametrize(("watch_ended", "outcome"), [(False, NO_ROOM), (True, REJECTED)])
def test_a_new_policy_is_seen_only_by_the_first_watch(cluster, recorder, watch_ended, outcome):
    node = published_node(cluster, recorder, topology_policy="best-effort")
    scheduler = WatchingPlugin(cluster)
    if watch_ended:
        end_all_watches(cluster)
    node.restart_kubelet(topology_policy="single-numa-node")
    wait_until(lambda: attributes(recorder.latest(node))["topologyManagerPolicy"] == "single-numa-node", timeout=90)
    time.sleep(THREE_RESYNCS)
    assert outcomes(cluster, [scheduler.submit(pod("wide", container(20)))]) == {"wide": outcome}


def test_the_documented_scope_avoids_a_busy_loop_once_the_watch_has_ended(cluster, recorder, report):
    published_node(cluster, recorder)
    millicores = {}
    for kind in (WatchingPlugin, Plugin):
        scheduler = kind(cluster).process
        end_all_watches(cluster)
        process = psutil.Process(scheduler.pid)
        process.cpu_percent()
        millicores[kind] = 10 * process.cpu_percent(5)
        scheduler.kill()
        report(f"{kind.__name__} after the end of its watch: {millicores[kind]:.0f} millicores")
    assert millicores[WatchingPlugin] > 5 * millicores[Plugin]
