"""The two settings that docs/guides/other-schedulers.md asks for, each beside KAI's default."""

import pytest

from sandbox import container, pod, run_pod
from tests.support.consumers.programs import documented
from tests.support.consumers.publishers import published_node
from tests.support.consumers.schedulers import Kai, KaiByDefault
from tests.support.consumers.workload import NO_ROOM, RAN, REJECTED, STRANDED, outcomes


class KaiIgnoringMemory(Kai):
    def arguments(self):
        return documented("reconstructAvailable", "ignoreList")["arguments"]


@pytest.fixture(autouse=True)
def _crd(cluster):
    cluster.install_crds()


@pytest.mark.parametrize(("kind", "outcome"), [(Kai, NO_ROOM), (KaiByDefault, REJECTED)])
def test_cpus_that_an_init_container_keeps(cluster, recorder, kind, outcome):
    node = published_node(cluster, recorder)
    for name in ("first", "second"):
        run_pod(node, pod(name, container(2), init=[container(10)]))
    recorder.wait_for(node, "cpu", [4, 6])
    assert outcomes(cluster, [kind(cluster).submit(pod("eight", container(8)))]) == {"eight": outcome}


@pytest.mark.parametrize(("kind", "outcome"), [(KaiIgnoringMemory, RAN), (Kai, STRANDED)])
def test_more_memory_than_a_zone_has_with_the_memory_manager_off(cluster, recorder, kind, outcome):
    published_node(cluster, recorder, memory_policy="None")
    assert outcomes(cluster, [kind(cluster).submit(pod("large", container(2, "40Gi")))]) == {"large": outcome}
