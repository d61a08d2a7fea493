"""A publisher is a command. In it {node}, {kubeconfig} and {notify} stand for what they name."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sandbox import NRT_OPERATOR, Node, Process

USER_PREFIX = "publisher-"


class Publisher(NamedTuple):
    name: str
    command: str
    controller: bool = False
    """Whether our controller belongs with it."""

    def start(self, node: Node, env: Mapping[str, str]) -> Process:
        kubeconfig = node.cluster.kubeconfig_for_user(USER_PREFIX + node.name, ["system:masters"])
        words = [
            word.replace("{node}", node.name)
            .replace("{kubeconfig}", str(kubeconfig))
            .replace("{notify}", str(node.notify_file))
            for word in shlex.split(self.command)
        ]
        return node.spawn(*words, env={"KUBECONFIG": str(kubeconfig), "NODE_NAME": node.name, **env})


OURS = Publisher("nrt-operator", f"{shlex.quote(str(NRT_OPERATOR))} agent --http-port 0", controller=True)
EVERYTHING_ON = Publisher("all integrations", f"{OURS.command} --dra --hints --koordinator")


def rte(program: Path) -> list[Publisher]:
    """At its best settings."""
    common = (
        f"{shlex.quote(str(program.absolute()))} --hostname {{node}} --kubeconfig {{kubeconfig}} --podreadiness=false "
        "--podresources-socket unix:///var/lib/kubelet/pod-resources/kubelet.sock "
        "--topology-manager-policy single-numa-node --topology-manager-scope container --sleep-interval 1s"
    )
    return [
        Publisher("RTE, 1 s poll", common),
        Publisher("RTE, notify file", f"{common} --notify-file {{notify}} --max-events-per-second 100"),
    ]
