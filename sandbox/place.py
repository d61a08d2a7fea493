"""What a cluster and a node have in common: commands can run there."""

import subprocess

from sandbox.namespace import Environment, Namespace, Page, Word
from sandbox.process import Process


class Place:
    """Commands get PATH, HOME and the admin's KUBECONFIG, plus `env`, and nothing of the caller's environment."""

    _namespace: Namespace

    @property
    def processes(self) -> list[Process]:
        """All that was spawned here, ended or not."""
        return list(self._namespace.processes)

    def spawn(self, *command: Word, env: Environment | None = None, name: str | None = None) -> Process:
        """Starts a command, which lives at most as long as this place."""
        return self._namespace.spawn(command, env, name=name)

    def run(
        self, *command: Word, env: Environment | None = None, stdin: str = "", timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, whatever its exit status."""
        return self._namespace.run(command, env, stdin, timeout)

    def http_get(self, port: int, path: str) -> Page:
        """GETs from a port inside the cluster's network. The status is 0 while nothing listens."""
        return self._namespace.http_get(port, path)
