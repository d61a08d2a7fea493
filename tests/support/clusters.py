"""Starts a sandbox cluster, and gives its logs when a test fails."""

import contextlib
import os

import pytest

from sandbox import Cluster, NamespacesForbidden

QUIET = ("relay", "etcd", "kube-apiserver")


@contextlib.contextmanager
def started_cluster(**options):
    try:
        with Cluster(**options) as cluster:
            yield cluster
    except NamespacesForbidden as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def logs_of(cluster):
    for process in [process for process in cluster.processes if process.name not in QUIET][-3:]:
        yield process.name, process.tail(40)
    for node in cluster.nodes.values():
        for process in node.processes[-6:]:
            yield f"{process.name} on {node.name}", process.tail(15 if process.name == "kubelet" else 60)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the logs of agents, kubelets and the like to a failure's report."""
    report = yield
    if report.failed and report.when != "teardown":
        for cluster in {value for value in getattr(item, "funcargs", {}).values() if isinstance(value, Cluster)}:
            report.sections.extend(logs_of(cluster))
    return report
