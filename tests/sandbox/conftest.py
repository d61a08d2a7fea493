import pytest

from tests.support.clusters import started_cluster


@pytest.fixture(scope="session")
def own_cluster():
    """Apart from the end-to-end tests' cluster, since these tests stop its API server."""
    with started_cluster() as cluster:
        yield cluster
