"""The command lines of the other publishers at their best settings, for the benchmarks and tests/consumers.

In them {node}, {kubeconfig} and {notify} stand for what they name.
"""

import shlex
from collections.abc import Mapping
from pathlib import Path

from sandbox.node import Node
from sandbox.process import Process

_SOCKET = "/var/lib/kubelet/pod-resources/kubelet.sock"


def rte_command(program: Path, *, notified: bool) -> str:
    """RTE polls each second. If `notified`, it also scans whenever a container starts or ends."""
    return (
        f"{shlex.quote(str(program))} --hostname {{node}} --kubeconfig {{kubeconfig}} --podreadiness=false "
        f"--podresources-socket unix://{_SOCKET} "
        "--topology-manager-policy single-numa-node --topology-manager-scope container --sleep-interval 1s"
    ) + (" --notify-file {notify} --max-events-per-second 100" if notified else "")


def nfd_command(program: Path) -> str:
    """NFD's topology updater polls each second, and also scans whenever the kubelet writes a state file."""
    return (
        f"{shlex.quote(str(program))} -kubeconfig {{kubeconfig}} -port 0 -sleep-interval 1s "
        f"-podresources-socket {_SOCKET} -kubelet-state-dir /var/lib/kubelet "
        "-kubelet-config-uri file:///var/lib/kubelet/config.yaml"
    )


def start_publisher(
    node: Node, command: str, kubeconfig: Path | None = None, env: Mapping[str, str] | None = None
) -> Process:
    """Runs as the admin unless given a kubeconfig."""
    credentials = str(kubeconfig or node.cluster.kubeconfig)
    words = [
        word.replace("{node}", node.name)
        .replace("{kubeconfig}", credentials)
        .replace("{notify}", str(node.notify_file))
        for word in shlex.split(command)
    ]
    # NFD makes that Namespace the owner of its objects.
    base = {"KUBECONFIG": credentials, "NODE_NAME": node.name, "KUBERNETES_NAMESPACE": "default"}
    return node.spawn(*words, env={**base, **(env or {})})
