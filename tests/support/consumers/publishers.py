"""Starting each publisher on a node."""

from sandbox import NRT_OPERATOR, container, pod, run_pod, start_agent
from sandbox.peers import nfd_command, rte_command, start_publisher
from tests.support.consumers.programs import supplied

OURS = "nrt-operator"


def start_nfd(node, **options):
    return start_publisher(node, nfd_command(*supplied("nfd-topology-updater")), **options)


def start_rte(node):
    return start_publisher(node, rte_command(*supplied("rte"), notified=True))


PUBLISHERS = {OURS: start_agent, "NFD": start_nfd, "RTE": start_rte}


def published_node(cluster, recorder, name="n1", start=start_agent, **settings):
    """A node with its object, and with a running pod in the place of the publisher's own."""
    node = cluster.add_node(name, **settings)
    run_pod(node, pod(f"daemon-{name}", container("100m", "64Mi", guaranteed=False)))
    start(node).wait_until(lambda: recorder.latest(node), "publish")
    return node


def start_controller(cluster):
    return cluster.spawn(NRT_OPERATOR, "controller", "--http-port=0", name="controller")
