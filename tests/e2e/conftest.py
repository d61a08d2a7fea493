"""Fixtures for tests against a real API server and real kubelets. `sandbox/__init__.py` describes what they give."""

import itertools

import pytest

from sandbox import PODS, Recorder
from tests.support.clusters import (
    pytest_runtest_makereport,  # noqa: F401 - adds the logs to a failure's report
    started_cluster,
)
from tests.support.controllers import Scene

SERIAL = itertools.count(1)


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
