"""Starting the product."""

import sysconfig
from pathlib import Path

from sandbox.confined import in_container
from sandbox.namespace import Environment, Word
from sandbox.node import Node
from sandbox.process import Process

NRT_OPERATOR = Path(sysconfig.get_path("scripts"), "nrt-operator")


def start_agent(node: Node, *flags: Word, env: Environment | None = None, only: str | None = None) -> Process:
    """Runs as the admin unless the flags or `env` name another kubeconfig. Of a repeated flag the last one counts.

    With `only` it runs as in a container that has this one folder of the node mounted.
    """
    command = NRT_OPERATOR, "agent", "--node-name", node.name, "--http-port", 0, *flags
    return node.spawn(*(in_container({only: only}) if only else ()), *command, env=env, name="agent")
