"""A publisher is a command. In it {node}, {kubeconfig} and {notify} stand for what they name."""

import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from sandbox import NRT_OPERATOR, Node, Process, SandboxError
from sandbox.peers import nfd_command, rte_command, start_publisher

USER_PREFIX = "publisher-"


class Publisher(NamedTuple):
    name: str
    command: str
    controller: bool = False
    """Whether our controller belongs with it."""
    file_server: bool = False
    """Whether it reads the kubelet's files through `nrt-operator kubelet-files`, as the chart's agent does."""

    def start(self, node: Node, env: Mapping[str, str], published: Callable[[], object]) -> list[Process]:
        """Returns all of its processes."""
        kubeconfig = node.cluster.kubeconfig_for_user(USER_PREFIX + node.name, ["system:masters"])
        servers = []
        try:
            if self.file_server:
                env = {**env, "NRT_KUBELET_FILES": str(socket := node.folder / "files.sock")}
                servers.append(node.spawn(NRT_OPERATOR, "kubelet-files", "--kubelet-files", socket))
                servers[0].wait_until(socket.exists, "listen")
            process = start_publisher(node, self.command, kubeconfig, env)
            process.wait_until(published, "publish")
        except (SandboxError, TimeoutError) as error:
            raise SandboxError(f"The publisher {self.name!r} did not start. {error}") from None
        return [process, *servers]


_AGENT = f"{shlex.quote(str(NRT_OPERATOR))} agent --http-port 0"
OURS = Publisher("nrt-operator", _AGENT, controller=True, file_server=True)
"""As the chart sets it up."""
EVERYTHING_ON = Publisher("all integrations", f"{_AGENT} --dra --hints --koordinator", file_server=True)


def located(program: str) -> Path:
    """An absolute path, since a node has its own working directory."""
    if (found := shutil.which(program)) is None:
        raise ValueError(f"{program!r} is not a program that can be run; check its path and its mode")
    return Path(found).absolute()


def peer(name: str, command: str) -> Publisher:
    program, *arguments = shlex.split(command) or [""]
    return Publisher(name, shlex.join([str(located(program)), *arguments]))


def rte(program: Path) -> list[Publisher]:
    return [
        Publisher("RTE, 1 s poll", rte_command(program, notified=False)),
        Publisher("RTE, notify file", rte_command(program, notified=True)),
    ]


def nfd(program: Path) -> list[Publisher]:
    return [Publisher("NFD", nfd_command(program))]
