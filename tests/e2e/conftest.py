"""Fixtures for tests against a real API server and real kubelets. `sandbox/__init__.py` describes what they give."""

import contextlib
import itertools
import os

import pytest

from sandbox import PODS, Cluster, NamespacesForbidden, Recorder
from tests.support.controllers import Scene

SERIAL = itertools.count(1)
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


@pytest.fixture(scope="session")
def cluster():
    """Shared by all tests of one worker, with the CRD installed. Leave it as you found it."""
    with started_cluster() as cluster:
        cluster.install_crds()
        yield cluster


@pytest.fixture
def fresh_cluster():
    """A test's own, without the CRD, and free to be broken. Its nodes come from its own `add_node`."""
    with started_cluster() as cluster:
        yield cluster


@pytest.fixture
def add_node(cluster):
    """`Cluster.add_node` with a name made up. Afterwards the nodes go, with all that ran on them and unbound pods."""
    nodes = []

    def add(hardware=None, *, name=None, **options):
        nodes.append(cluster.add_node(name or f"n{next(SERIAL)}", hardware, **options))
        return nodes[-1]

    yield add
    for node in nodes:
        node.remove()
    cluster.api.delete(f"{PODS}?fieldSelector=spec.nodeName=")


@pytest.fixture
def recorder(cluster):
    with Recorder(cluster) as recorder:
        yield recorder


@pytest.fixture
def scene(cluster):
    """Controllers, with made-up Nodes, objects and Leases for them to judge."""
    with Scene(cluster) as scene:
        yield scene


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the logs of agents, kubelets and the like to a failure's report."""
    report = yield
    if report.failed and report.when != "teardown":
        for cluster in {value for value in getattr(item, "funcargs", {}).values() if isinstance(value, Cluster)}:
            report.sections.extend(logs_of(cluster))
    return report


def logs_of(cluster):
    for process in [process for process in cluster.processes if process.name not in QUIET][-3:]:
        yield process.name, process.tail(40)
    for node in cluster.nodes.values():
        for process in node.processes[-6:]:
            yield f"{process.name} on {node.name}", process.tail(15 if process.name == "kubelet" else 60)
