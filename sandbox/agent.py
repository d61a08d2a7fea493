"""Starting the product."""

import sysconfig
from pathlib import Path

from sandbox.namespace import Environment, Word
from sandbox.node import Node
from sandbox.process import Process

NRT_OPERATOR = Path(sysconfig.get_path("scripts"), "nrt-operator")


def start_agent(node: Node, *flags: Word, env: Environment | None = None) -> Process:
    """Runs as the admin unless the flags or `env` name another kubeconfig. Of a repeated flag the last one counts."""
    return node.spawn(NRT_OPERATOR, "agent", "--node-name", node.name, "--http-port", 0, *flags, env=env, name="agent")
